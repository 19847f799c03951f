"""Each way to install gputap, and then a job traced and reported with the checkout out of sight."""

import os
import re
import shutil
import sys
from pathlib import Path

from bed import ALICE, BUILD, DEPS, DRIVER_LIBRARIES, ROOT, SYSTEM_PATH, Bed, call, need, package

PIP = f"{sys.executable} -m pip --quiet"


class Packages(Bed):
    def as_developer(self, script, **variables):
        """With this machine's own settings, which pip and the compilers may need."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        return call(
            "bash", "-ec", script, cwd=self.folder, env={**environment, "PIP_ROOT_USER_ACTION": "ignore", **variables}
        )

    def hide_checkout(self):
        for folder in dict.fromkeys((DEPS, ROOT)):
            call("mount", "-t", "tmpfs", "none", folder)
            self.addCleanup(call, "umount", folder)

    def assert_traces(self, gputap):
        """In each of the three ways, as a user who is not root."""
        two_ranks = f"sh -c 'export WORLD_SIZE=2; RANK=0 {self.job} $0 reduce=5 & RANK=1 {self.job} $0 reduce=5; wait'"
        _, summary = self.finish(self.start(f"{gputap} run -o run -- {two_ranks} a", ALICE))
        self.assertIn("all_reduce", summary)
        self.shell(f'eval "$({gputap} env)"; GPUTAP_OUT=env {two_ranks} b', ALICE)
        self.shell(f'eval "$({gputap} env --no-preload)"; GPUTAP_OUT=bare LD_PRELOAD=libgputap.so {two_ranks} c', ALICE)
        for trace in ("run", "env", "bare"):
            self.assertRegex(
                self.shell(f"{gputap} report --by site {trace}", ALICE),
                r"all_reduce.*job\.py:\d+|job\.py:\d+.*all_reduce",
            )
            self.assert_whole(self.report(trace, ALICE), 2, 10)
        self.shell(f"{gputap} export --format sqlite -o calls.db run", ALICE)
        self.assertEqual((self.folder / "calls.db").read_bytes()[:6], b"SQLite")

    def assert_has_scripts(self, gputap):
        exports = self.shell(f'"$({gputap} env --scripts)/slurm/task-prolog"', ALICE, SLURM_JOB_ID=5)
        shim = re.search("^export LD_PRELOAD=(.*)", exports, re.MULTILINE)[1]
        self.assertTrue(Path(shim).is_relative_to(self.folder), shim)

    def test_the_wheel(self):
        self.as_developer(
            f"{sys.executable} -m venv venv; venv/bin/pip install --quiet --no-index '{package('*.whl')}'"
        )
        self.hide_checkout()
        self.assert_traces("venv/bin/gputap")
        self.assert_has_scripts("venv/bin/gputap")
        self.as_developer("venv/bin/pip uninstall --quiet --yes gputap")
        self.assertEqual([path for path in (self.folder / "venv").rglob("*gputap*") if not path.is_dir()], [])

    def test_the_wheel_in_a_folder(self):
        self.as_developer(f"{PIP} install --no-index --target site '{package('*.whl')}'")
        self.hide_checkout()
        self.assert_traces("site/bin/gputap")

    def test_the_tarball_moved_to_a_path_with_a_space(self):
        self.shell(f"tar -xf '{package('*.tar.gz')}'; mv gputap-* \"it's here\"")
        self.hide_checkout()
        self.assert_traces('"it\'s here/bin/gputap"')

    def test_a_git_url_with_no_conda_or_compiler(self):
        for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
            if (ROOT / name).is_file():
                (self.folder / "source" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.folder / "source" / name)
        (self.folder / "programs").mkdir()
        for folder in SYSTEM_PATH.split(":"):
            for program in Path(folder).iterdir():
                link = self.folder / "programs" / program.name
                if not re.search(r"conda|mamba|sudo|apt|ccache|\+\+|cc$", program.name) and not link.is_symlink():
                    link.symlink_to(program)
        self.as_developer(
            "git init -q source; git -C source add .; git -C source -c user.name=- -c user.email=- commit -qm all\n"
            f"{sys.executable} -m venv venv; PATH=$PWD/programs venv/bin/pip install --quiet git+file://$PWD/source\n"
            "rm -rf source"
        )
        self.hide_checkout()
        self.assert_traces("venv/bin/gputap")
        self.assert_has_scripts("venv/bin/gputap")

    def test_make_install_lets_a_bare_preload_resolve(self):
        Path("/run/local").mkdir()
        Path("/run/local.work").mkdir()
        layers = "lowerdir=/usr/local,upperdir=/run/local,workdir=/run/local.work"
        self.mount("-t", "overlay", "-o", layers, "none", "/usr/local")
        self.mount("-t", "tmpfs", "none", "/var/cache/ldconfig")
        for number, prefix in enumerate(["/usr/local", self.folder / "opt"]):
            with self.subTest(prefix=prefix):
                make = f"make -C '{ROOT}' PREFIX={prefix}"
                self.as_developer(f"{make} install")
                self.shell(f"GPUTAP_OUT=trace{number} LD_PRELOAD=libgputap.so {self.job} a{number} reduce=3", ALICE)
                self.assertIn("all_reduce", self.shell(f"{prefix}/bin/gputap report trace{number}", ALICE))
                self.as_developer(f"{make} uninstall")
                self.assertIn("cannot be preloaded", self.finish(self.start("LD_PRELOAD=libgputap.so /bin/true"))[1])
        self.assertFalse(Path("/etc/ld.so.conf.d/gputap.conf").exists())

    def test_the_tarball_on_a_system_that_has_only_glibc_2_28(self):
        root = self.folder / "root"
        shutil.copytree(DEPS / "toolchain/x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True)
        shutil.copytree(self.prefix, root / "gputap", symlinks=True)
        # The job's own libraries, which gputap's programs are not given.
        job = root / "job"
        job.mkdir()
        for file in (
            *(BUILD / "portable/sim" / library for library in DRIVER_LIBRARIES),
            BUILD / "portable/programs/train_job",
            self.simulator / "topology.xml",
        ):
            shutil.copy(file, job)
        for library in ("libstdc++.so.6", "libgcc_s.so.1"):
            shutil.copy(DEPS / "toolchain/lib" / library, job)
        (job / "libnccl.so.2").touch()
        self.mount("--bind", self.simulator / "libnccl.so.2", job / "libnccl.so.2")
        for folder in ("proc", "dev"):
            (root / folder).mkdir()
            self.mount("--rbind", f"/{folder}", root / folder)

        gputap = "env -u LD_LIBRARY_PATH chroot root /gputap/bin/gputap"
        train = "/lib64/ld-2.28.so --library-path /job /job/train_job 2"
        self.finish(self.start(f"{gputap} run -o /trace -- {train}", NCCL_TOPO_FILE="/job/topology.xml"))
        self.assertRegex(self.shell(f"{gputap} report --by site /trace"), "all_reduce")
        self.shell(f"{gputap} export --format sqlite -o /calls.db /trace")
        self.assert_whole(self.report(root / "trace"), 2, 900)

    def test_the_manual_the_module_and_zsh(self):
        need("man", "zsh", "tclsh")
        manual = self.shell("man gputap-collector", MANPATH=self.prefix / "share/man", MANOPT="--warnings")
        self.assertIn("gputap entrypoint", manual)

        (self.folder / "modules/gputap").mkdir(parents=True)
        (version,) = (self.prefix / "share/modulefiles/gputap").iterdir()
        (self.folder / "modules/gputap" / version.name).symlink_to(version)
        (program,) = DEPS.glob("testbed/usr/lib/*/modulecmd.tcl")
        for number, modules in enumerate((self.prefix / "share/modulefiles", self.folder / "modules")):
            load = f'eval "$(tclsh {program} bash load gputap)"'
            job = f"GPUTAP_OUT=trace{number} LD_PRELOAD=libgputap.so {self.job} a{number} reduce=3"
            self.assertIn("all_reduce", self.shell(f"{load}; {job}; gputap report trace{number}", MODULEPATH=modules))

        complete = 'words=(gputap "$@"); CURRENT=$#words; PREFIX=$words[-1]; autoload _gputap; _gputap'
        complete = "compadd() { print -l -- $@ }; " + complete
        zsh = f"PATH+=:{self.prefix}/bin FPATH={self.prefix}/share/zsh/site-functions zsh -fc '{complete}' zsh"
        self.assertIn("\nreport\n", self.shell(f"{zsh} re"))
        self.assertIn("\n--json\n", self.shell(f"{zsh} report --"))

    def test_the_notices_hold_each_licence(self):
        notices = (self.prefix / "share/doc/gputap/THIRD-PARTY-NOTICES").read_text()
        for words in (
            "GNU LESSER GENERAL PUBLIC",
            "Boost Software License",
            "RUNTIME LIBRARY EXCEPTION",
            "Intel Corporation",
        ):
            self.assertIn(words, notices)
