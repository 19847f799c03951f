"""Two Slurm nodes on loopback, each with a host name and a /dev/shm of its own, and with gputap's four hooks."""

import os
import subprocess
import unittest
from pathlib import Path

from bed import DEPS, Bed, call, collectors, wait_until

NODES = ("n1", "n2")
FREEZER = Path("/sys/fs/cgroup/freezer")
CONFIGURATION = """
ClusterName=bed
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/{tracking}
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
KillWait=1
NodeName=n[1-2] NodeHostname=n[1-2] NodeAddr=127.0.0.1 Port=[17001-17002] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class Cluster(Bed):
    # With cgroup v2, Slurm would use the machine's systemd.
    tracking = "cgroup" if os.access(FREEZER / "tasks", os.W_OK) else "pgid"
    has_hooks = True

    @classmethod
    def setUpClass(cls):
        if not (DEPS / "testbed").exists():
            raise unittest.SkipTest("Debian's Slurm could not be unpacked here")
        super().setUpClass()
        cls.hooks = cls.prefix / "share/gputap/slurm"
        cls.home = cls.bed / "slurm"
        for folder in ("state", "links", "shm", *NODES):
            (cls.home / folder).mkdir(parents=True)
        cls.put_slurm_in_usr()
        cls.configure()
        # With no address but 127.0.0.1, getaddrinfo finds nothing.
        call("ip", "address", "replace", "127.0.0.2/8", "dev", "lo")
        call("hostname", "localhost")
        Path("/etc/hosts").write_text("127.0.0.1 localhost n1 n2\n")

        home = cls.home
        call("/usr/sbin/mungekey", "-c", "-k", home / "key")
        cls.serve(
            f"exec munged -F -f -S {home}/munge --key-file {home}/key --pid-file {home}/pid --seed-file {home}/seed"
        )
        wait_until("munged listens", (home / "munge").exists)
        cls.serve("exec slurmctld-wlm -D -c -i")
        wait_until("slurmctld listens", lambda: ":6817" in call("ss", "-ltn"))
        # One tmpfs for both, since NCCL connects peer to peer only where /dev/shm is the same device.
        cls.mount("-t", "tmpfs", "none", home / "shm")
        cls.nodes = {}
        for node in NODES:
            cls.shm(node).mkdir()
            cls.shm(node).chmod(0o1777)
            boot = f"hostname {node} && mount --bind {cls.shm(node)} /dev/shm && exec slurmd-wlm -D -N {node}"
            cls.nodes[node] = cls.serve(f"exec unshare --mount --uts sh -c '{boot}'")
        wait_until("both nodes are idle", cls.is_idle)

    @classmethod
    def put_slurm_in_usr(cls):
        (cls.home / "links/slurmstepd").symlink_to("slurmstepd-wlm")
        for folder in ("bin", "sbin", "lib/x86_64-linux-gnu"):
            layers = f"{cls.home}/links:{DEPS}/testbed/usr/{folder}:/usr/{folder}"
            cls.mount("-t", "overlay", "none", "-o", f"lowerdir={layers}", f"/usr/{folder}")

    @classmethod
    def configure(cls):
        text = CONFIGURATION.format(home=cls.home, tracking=cls.tracking)
        if cls.has_hooks:
            names = {"Prolog": "prolog", "Epilog": "epilog", "TaskProlog": "task-prolog", "TaskEpilog": "task-epilog"}
            text += "".join(f"{key}={cls.hooks / name}\n" for key, name in names.items())
        (cls.home / "slurm.conf").write_text(text)
        cls.environment["SLURM_CONF"] = str(cls.home / "slurm.conf")
        if cls.tracking != "cgroup":
            return
        # Slurm takes a cgroup of the test's own for the root.
        own = FREEZER / cls.bed.name
        own.mkdir()
        cls.addClassCleanup(call, "find", own, "-depth", "-type", "d", "-delete")
        (cls.home / "cgroup/freezer").mkdir(parents=True)
        cls.mount("--bind", own, cls.home / "cgroup/freezer")
        (cls.home / "cgroup.conf").write_text(f"CgroupPlugin=cgroup/v1\nCgroupMountpoint={cls.home}/cgroup\n")

    @classmethod
    def serve(cls, script):
        quiet = subprocess.DEVNULL
        server = subprocess.Popen(["sh", "-c", script], env=cls.environment, stdin=quiet, stdout=quiet, stderr=quiet)
        cls.addClassCleanup(server.wait)
        cls.addClassCleanup(server.terminate)
        return server

    @classmethod
    def slurm(cls, *command):
        return call(*command, env=cls.environment).strip()

    @classmethod
    def is_idle(cls):
        return cls.slurm("sinfo", "-h", "-o", "%D %t") == "2 idle"

    @classmethod
    def shm(cls, node):
        return cls.home / "shm" / node

    def shm_files(self):
        return sorted(path for node in NODES for path in self.shm(node).glob("gputap.*"))

    def on_node(self, node, script):
        call("nsenter", "--mount", "--uts", "--target", str(self.nodes[node].pid), "sh", "-e", "-c", script)

    def submit(self, script, user=0, options="-N2", **variables):
        """The job's id."""
        (self.folder / "batch").write_text(f"#!/bin/bash\nset -e\n{script}\n")
        return self.shell(f"sbatch --parsable {options} batch", user, **variables).strip()

    def await_job(self, job, state="COMPLETED"):
        """What it printed, once its Epilog has run."""
        wait_until(f"job {job} has ended", lambda: job not in self.slurm("squeue", "-h", "-o", "%i").split())
        output = (self.folder / f"slurm-{job}.out").read_text()
        self.assertEqual(self.slurm("squeue", "-h", "-t", "all", "-j", job, "-o", "%T"), state, output)
        return output

    def tearDown(self):
        self.slurm("scancel", "--partition", "all")
        wait_until("the queue is empty", lambda: self.slurm("squeue", "-h") == "")
        self.assertEqual(self.slurm("sinfo", "-h", "--list-reasons"), "", "a node was drained")
        wait_until("the collectors have left", lambda: not collectors())
        for path in self.shm_files():
            path.unlink()
