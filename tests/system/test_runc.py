"""The entrypoint as PID 1 under runc, with a read-only root and Docker's 64 MB of /dev/shm; and the Dockerfile."""

import json
import os
import shlex
from pathlib import Path

from bed import ALICE, DEPS, Bed, collectors, need, wait_until

ENTRYPOINT = "/opt/gputap/share/gputap/container/entrypoint"


def bind(source, destination, *options):
    return {"destination": str(destination), "type": "bind", "source": str(source), "options": ["rbind", *options]}


class Runc(Bed):
    # This takes 4 MiB of /dev/shm for each rank. 2.28 takes 33, so two ranks of it do not fit even untraced.
    nccl_folder = DEPS / "nccl-2.13.4/nvidia/nccl/lib"

    @classmethod
    def setUpClass(cls):
        need("runc")
        super().setUpClass()
        cls.runc = f"runc --root {cls.bed}/state"

    def container(self, name, command, user=0, shm=None, root=None, **variables):
        """The test's folder is the working directory, and all that it can write but /dev/shm."""
        bundle = self.bed / f"{self.folder.name}-{name}"
        (bundle / "rootfs").mkdir(parents=True)
        mounts = [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            bind(shm, "/dev/shm")
            if shm
            else {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["mode=1777", "size=65536k"]},
            bind("/usr", "/usr", "ro"),
            bind(self.simulator, self.simulator, "ro"),
            bind(self.folder, self.folder),
        ]
        if root is None:
            root = bundle / "rootfs"
            mounts.append(bind(self.prefix, "/opt/gputap", "ro"))
        for folder in ("bin", "sbin", "lib", "lib64"):
            (root / folder).symlink_to(f"usr/{folder}")
        environment = [f"{name}={value}" for name, value in {**self.environment, **variables}.items()]
        rights = ["CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_DAC_OVERRIDE"] if user == 0 else []
        configuration = {
            "ociVersion": "1.0.2",
            "root": {"path": str(root), "readonly": True},
            "process": {
                "cwd": str(self.folder),
                "user": {"uid": user, "gid": user},
                "env": environment,
                "args": command,
                "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), rights),
            },
            "mounts": mounts,
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "network")]},
        }
        (bundle / "config.json").write_text(json.dumps(configuration))
        self.addCleanup(self.shell, f"{self.runc} delete --force {bundle.name}")
        return self.start(f"exec {self.runc} run -b {bundle} {bundle.name}")

    def signal(self, name, signal):
        self.shell(f"{self.runc} kill {self.folder.name}-{name} {signal}")

    def eight_ranks(self, steps, on_sigterm=""):
        start = f"for rank in 0 1 2 3 4 5 6 7; do RANK=$rank WORLD_SIZE=8 {self.job} a {steps} & done"
        return [ENTRYPOINT, "sh", "-c", f"{on_sigterm}\n{start}; wait"]

    def only_trace(self):
        (trace,) = self.folder.glob("gputap.*")
        return trace

    def test_eight_ranks_get_sigterm_and_the_trace_is_whole(self):
        relay = "trap 'trap \"\" TERM; kill 0; wait; exit 7' TERM"
        job = self.container("job", self.eight_ranks("finish_on_sigterm reduce=20 tell=up wait=never", relay))
        self.await_ranks("a.up", 8)
        self.signal("job", "TERM")
        self.assertEqual(self.finish(job, status=7), ("", ""))
        self.assertEqual(len(list(self.folder.glob("a.terminated.*"))), 8)
        self.assertEqual(collectors(), [])
        self.assert_whole(self.report(self.only_trace()), 8, 200)

    def test_ranks_that_outlive_their_launcher_lose_nothing(self):
        job = self.container("job", self.eight_ranks("reduce=20 busy"), user=ALICE)
        self.await_ranks("a.busy", 8)
        self.signal("job", "TERM")
        self.assertEqual(self.finish(job, status=143), ("", ""))
        report = self.report(self.only_trace())
        self.assert_whole(report, 8, 160)
        self.assert_has_every_launch(report, "a", 160)

    def test_orphans_are_reaped_and_the_status_is_the_commands(self):
        script = (
            "orphan=$(sh -c 'sleep infinity >/dev/null & echo $!'); kill $orphan\n"
            "while [ -e /proc/$orphan ]; do sleep 0.01; done; exit 3"
        )
        self.assertEqual(self.finish(self.container("a", [ENTRYPOINT, "sh", "-c", script]), status=3), ("", ""))
        _, err = self.finish(self.container("b", [ENTRYPOINT, "absent"]), status=127)
        self.assertEqual(err, "gputap: cannot run absent: No such file or directory\n")
        self.assertEqual(os.listdir(self.folder), [])

    def test_the_images_entrypoint_may_change_the_user_and_the_directory(self):
        own = self.folder / "own-entrypoint"
        own.write_text(
            '#!/bin/sh\necho "$LD_PRELOAD"; export GPUTAP_OUT=${GPUTAP_OUT:-chosen}\n'
            f'exec setpriv --reuid {ALICE} --regid {ALICE} --clear-groups "$@"\n'
        )
        own.chmod(0o755)
        job = self.container(
            "job", [ENTRYPOINT, str(own), *shlex.split(self.job), "a", "reduce=9"], LD_PRELOAD="libm.so.6"
        )
        self.assertEqual(self.finish(job), ("libm.so.6:/opt/gputap/libexec/gputap/libgputap.so\n", ""))
        self.assert_whole(self.report("chosen"), 1, 9)

    def test_a_job_with_nowhere_to_write_runs_untraced(self):
        job = self.container("job", [ENTRYPOINT, *shlex.split(self.job), "a", "reduce=1"], GPUTAP_OUT="/traces")
        self.assertIn("/traces: Read-only file system; this process runs untraced", self.finish(job)[1])

    def test_a_sidecar_stores_a_container_that_is_killed(self):
        shm = self.bed / "shared-shm"
        shm.mkdir()
        self.mount("-t", "tmpfs", "-o", "size=64m", "none", shm)
        trace = self.folder / "trace"
        sidecar = self.container("sidecar", ["/opt/gputap/bin/gputap-collector", "-o", str(trace)], shm=shm)
        job = self.container(
            "job", self.eight_ranks("reduce=20 busy"), shm=shm, GPUTAP_COLLECTOR="external", GPUTAP_OUT=trace
        )
        self.await_ranks("a.busy", 8)
        self.signal("job", "KILL")
        self.finish(job, status=137)
        wait_until("the rings are stored", lambda: not list(shm.glob("*.ring")))
        self.signal("sidecar", "TERM")
        self.assertEqual(self.finish(sidecar), ("", ""))
        report = self.report(trace)
        self.assert_whole(report, 8, 160)
        self.assert_has_every_launch(report, "a", 160)

    def test_add_to_image_keeps_the_images_entrypoint_and_command(self):
        need("buildah")
        storage = self.bed / "storage.conf"
        storage.write_text(f'[storage]\ndriver = "vfs"\ngraphroot = "{self.bed}/images"\nrunroot = "/run/images"\n')
        self.environment = {**self.environment, "CONTAINERS_STORAGE_CONF": str(storage)}
        entrypoint = ["sh", "-c", 'echo "the image\'s own, ]"; exec "$@"', "-"]
        command = [*shlex.split(self.job), "a", "reduce=6"]
        (self.folder / "base").mkdir()
        (self.folder / "base/Dockerfile").write_text(
            f"FROM scratch\nENTRYPOINT {json.dumps(entrypoint)}\nCMD {json.dumps(command)}\n"
        )
        add = f"BUILDER=buildah {self.prefix}/share/gputap/container/add-to-image localhost/base traced"
        self.finish(self.start(f"buildah build -t base base; {add}"))

        image = json.loads(self.shell("buildah inspect --type image traced"))["OCIv1"]["config"]
        self.assertEqual(image["Entrypoint"], ["/opt/gputap/bin/gputap", "entrypoint", "--", *entrypoint])
        self.assertEqual(image["Cmd"], command)
        root = Path(self.shell("buildah mount $(buildah from --pull-never traced)").strip())
        job = self.container("job", image["Entrypoint"] + image["Cmd"], user=ALICE, root=root)
        self.assertEqual(self.finish(job), ("the image's own, ]\n", ""))
        self.assert_whole(self.report(self.only_trace()), 1, 6)
