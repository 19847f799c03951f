"""What each system test starts from: the simulator and the unpacked tarball, outside the checkout and open to all."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
DEPS = (ROOT / ".deps").resolve()
DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
MOST_SECONDS = 120
# Every Debian has these two.
ALICE, BOB = 1, 2


def wait_until(what, condition):
    deadline = time.monotonic() + MOST_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.02)
    return result


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            raise unittest.SkipTest(f"{program} is not installed")


def package(pattern):
    (path,) = (BUILD / "dist").glob(pattern)
    return path


def collectors():
    """The pids of all in this test's namespace."""
    return [int(pid) for pid in subprocess.run(["pidof", "gputap-collector"], capture_output=True).stdout.split()]


class Bed(unittest.TestCase):
    nccl_folder = None  # the release that the build found

    @classmethod
    def setUpClass(cls):
        if Path("/proc/1/cmdline").read_bytes().split(b"\0")[2:3] != [b"--inside"]:
            raise unittest.SkipTest("these mount file systems and start servers, so only tests/system/run may run them")
        os.umask(0o022)
        cls.bed = Path(tempfile.mkdtemp(prefix="gputap-system-")).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.bed)
        cls.bed.chmod(0o755)
        need("ip", "/usr/bin/python3")
        if "<LOOPBACK>" in call("ip", "link", "show", "lo"):
            call("ip", "link", "set", "lo", "up")

        cls.prefix = cls.bed / "gputap"
        cls.prefix.mkdir()
        call("tar", "-xf", package("*.tar.gz"), "--strip-components=1", "-C", cls.prefix)
        cls.simulator = cls.bed / "simulator"
        shutil.copytree(ROOT / "tests/python", cls.simulator)
        for file in ("tests/system/job.py", "tests/sim/run", "tests/sim/topology.xml"):
            shutil.copy(ROOT / file, cls.simulator)
        for library in DRIVER_LIBRARIES:
            shutil.copy(BUILD / "sim" / library, cls.simulator)
        nccl = cls.nccl_folder or call(ROOT / "scripts/find-nvidia", "nccl-lib").strip()
        (cls.simulator / "libnccl.so.2").touch()
        cls.mount("--bind", "-o", "ro", f"{nccl}/libnccl.so.2", cls.simulator / "libnccl.so.2")
        # tests/sim/run knows what NCCL needs there.
        settings = {"PATH": SYSTEM_PATH, "SIM_NCCL": str(cls.simulator), "SIM_DRIVER": str(cls.simulator)}
        lines = call(cls.simulator / "run", "env", env=settings).splitlines()
        cls.environment = dict(line.split("=", 1) for line in lines if line.startswith(("NCCL_", "PATH=")))
        cls.environment |= {"LD_LIBRARY_PATH": str(cls.simulator), "NCCL_HOSTID": "one", "SIM_MEETINGS": "meetings"}
        cls.job = f"/usr/bin/python3 -B {cls.simulator}/job.py"

    @classmethod
    def mount(cls, *arguments):
        call("mount", *arguments)
        cls.addClassCleanup(call, "umount", "--lazy", arguments[-1])

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="test-", dir=self.bed))
        self.folder.chmod(0o777)

    def start(self, script, user=0, **variables):
        """Types a command in the test's folder, with only the system's programs on PATH."""
        process = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=self.folder,
            env={
                **self.environment,
                "HOME": str(self.folder),
                **{name: str(value) for name, value in variables.items()},
            },
            user=user,
            group=user,
            extra_groups=[],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(self.abandon, process)
        return process

    def abandon(self, process):
        """What a command said may be why its test gave up."""
        if process.stderr.closed:
            return
        process.kill()
        process.wait()
        with process.stdout, process.stderr:
            os.set_blocking(process.stderr.fileno(), False)
            sys.stderr.buffer.write(process.stderr.buffer.read() or b"")

    def finish(self, process, status=0, seconds=MOST_SECONDS):
        """Its stdout and its stderr."""
        out, err = process.communicate(timeout=seconds)
        self.assertEqual(process.returncode, status, f"{process.args[-1]}\n{out}{err}")
        return out, err

    def shell(self, script, user=0, **variables):
        """Its stdout. It must succeed, with nothing on stderr."""
        out, err = self.finish(self.start(script, user, **variables))
        self.assertEqual(err, "", script)
        return out

    def await_ranks(self, name, nranks):
        wait_until(name, lambda: len(list(self.folder.glob(f"{name}.*"))) == nranks)

    def report(self, trace, user=0):
        return json.loads(self.shell(f"{self.prefix}/bin/gputap report --json '{trace}'", user))

    def assert_whole(self, report, processes, all_reduces):
        self.assertEqual([process["status"] for process in report["processes"]], ["ended"] * processes)
        self.assertEqual(sum(row["calls"] for row in report["collectives"] if row["op"] == "all_reduce"), all_reduces)
        self.assertEqual([report["lost"][kind] for kind in ("launches", "ops", "other")], [0, 0, 0])

    def assert_has_every_launch(self, report, name, others):
        """Of `job.py NAME busy`. A rank may have been killed between a launch and its count."""
        counts = [int.from_bytes(path.read_bytes(), "little") for path in self.folder.glob(f"{name}.count.*")]
        self.assertIn(report["launches"] - others - sum(counts), range(len(counts) + 1))
