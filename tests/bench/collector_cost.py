"""The collector's share of a core, and its memory.

usage: collector_cost.py TRACE TRACED...    TRACED runs a command under the shim
"""

import json
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

SECONDS = 20
trace, traced = Path(sys.argv[1]), sys.argv[2:]


def cpu_seconds(proc):
    return sum(int(path.read_text().split()[0]) for path in proc.glob("task/*/schedstat")) / 1e9


def mebibytes(proc):
    """All but the rings."""
    sizes = dict(re.findall(r"(Rss\w+):\s*(\d+) kB", (proc / "status").read_text()))
    return (int(sizes["RssAnon"]) + int(sizes["RssFile"])) / 1024


def measure(title, processes, *command):
    with ExitStack() as stack:
        for _ in range(processes):
            stack.callback(
                stack.enter_context(
                    subprocess.Popen([*traced, *command], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
                ).kill
            )
        time.sleep(4)
        proc = Path(f"/proc/{json.loads(next(trace.glob('*.state')).read_text())['pid']}")
        before, peak = cpu_seconds(proc), 0
        for _ in range(SECONDS):
            time.sleep(1)
            peak = max(peak, mebibytes(proc))
        print(f"  {title:52} {(cpu_seconds(proc) - before) / SECONDS:7.2%} of a core  {peak:5.1f} MiB at most")
    while proc.joinpath("exe").exists():
        time.sleep(0.05)


measure("one process, idle", 1, "build/programs/steps", "launch=1", "sync", "wait")
measure("one process, at 50,000 launches a second", 1, "build/bench/sustained", "50000", "60")
measure("eight ranks, each at that rate and with stacks", 8, "build/bench/sustained", "50000", "60", "sync")
