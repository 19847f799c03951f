"""The suite's own tests, on the packaged build with glibc 2.28, and on an aarch64 build under qemu."""

import os
import shutil
import subprocess
import unittest

from bed import BUILD, DEPS, ROOT, Bed

LOADER = "--source-file=*/loader_test.cpp"
# The kernel's pattern for an ELF file of aarch64, and its mask.
AARCH64 = (
    r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00",
    r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff",
)


class Foreign(Bed):
    def checkout_with(self, build):
        """One in which this machine's test program finds that build's products and programs."""
        checkout = self.folder / "checkout"
        shutil.copytree(ROOT / "tests", checkout / "tests")
        for name in ("scripts", ".deps"):
            (checkout / name).symlink_to(ROOT / name)
        for name in ("bin", "lib", "sim", "programs", "plugins"):
            shutil.copytree(build / name, checkout / "build" / name)
        shutil.copy(BUILD / "tests", checkout / "build")
        return checkout

    def assert_pass(self, *command, least, **variables):
        done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=600)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        totals = done.stdout.splitlines()[-1]
        print(totals, end=" ... ", flush=True)
        self.assertGreaterEqual(int(totals.split()[0]), least)

    def test_glibc_2_28(self):
        checkout = self.checkout_with(BUILD / "portable")
        shutil.copytree(self.prefix / "libexec/gputap/bundled", checkout / "build/libexec/gputap/bundled")
        libraries = self.shell(f"LD_TRACE_LOADED_OBJECTS=1 {checkout}/build/programs/loader")
        self.assertRegex(libraries, r"libc\.so\.6 => \S*/sysroot/lib64/")
        tests = checkout / "build/tests"
        self.assert_pass(tests, LOADER, least=10)
        self.assert_pass(tests, "--source-file=*/guest_test.cpp", least=10)
        self.assert_pass(tests, "-tc=*NVTX*,a native stack has*,*signal's frame,after SIGKILL*", least=8)
        # Python runs on this machine's own glibc.
        self.assert_pass(tests, "-tc=a new stack is taken with the GIL held*", least=1)

    def test_aarch64(self):
        if not (BUILD / "aarch64/unit-tests").exists():
            raise unittest.SkipTest("there is no cross compiler")
        # From Linux 6.7, a user namespace can have handlers of its own.
        private = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-ec"]
        handlers = self.folder / "handlers"
        handlers.mkdir()
        mount = f"mount -t binfmt_misc none {handlers}"
        if subprocess.run([*private, mount], capture_output=True).returncode != 0:
            raise unittest.SkipTest("this kernel would register qemu for the whole machine")
        rule = ":aarch64:M::{}:{}:{}:F".format(*AARCH64, DEPS / "testbed/usr/bin/qemu-aarch64-static")
        qemu = [*private, f'{mount}; printf %s "$0" >{handlers}/register; exec "$@"', rule]

        system = self.folder / "system"
        shutil.copytree("/usr/aarch64-linux-gnu/lib", system / "lib", symlinks=True)
        for folder in ("lib", "usr/lib"):
            shutil.copytree(
                DEPS / "arm64" / folder / "aarch64-linux-gnu",
                system / "lib",
                dirs_exist_ok=True,
                ignore=shutil.ignore_patterns("*.so"),
            )
        tests = self.checkout_with(BUILD / "aarch64") / "build/tests"
        self.assert_pass(*qemu, BUILD / "aarch64/unit-tests", least=7, QEMU_LD_PREFIX=str(system))
        # qemu refuses the hidden child that starts a collector, so each reader starts one.
        external = "GPUTAP_COLLECTOR=external"
        self.assert_pass(*qemu, tests, LOADER, least=10, QEMU_LD_PREFIX=str(system), QEMU_SET_ENV=external)
