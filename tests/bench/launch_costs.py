"""The medians of five runs of launch_cost, in a session of LTTng's own daemons where those are installed.

usage: launch_costs.py FOLDER COMMAND...    with an empty FOLDER, LTTng is left out
"""

import os
import signal
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from pathlib import Path

RUNS = 5
LTTNG = Path(".deps/lttng/usr").resolve()
folder, command = sys.argv[1], sys.argv[2:]
has_lttng = folder and LTTNG.exists()
# As root the daemon would serve the whole machine. In this namespace it is an ordinary user's.
AS_A_USER = ["unshare", "--map-user=65534", "--map-group=65534"] if has_lttng and os.geteuid() == 0 else []


@contextmanager
def lttng_session():
    os.mkdir(folder)
    os.environ["LTTNG_HOME"] = folder
    consumer = next(LTTNG.glob("lib/*/lttng/libexec/lttng-consumerd"))
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    daemon = [LTTNG / "bin/lttng-sessiond", "--sig-parent", "--quiet", "--no-kernel", f"--consumerd64-path={consumer}"]
    with subprocess.Popen([*AS_A_USER, *daemon]) as running:
        try:
            if not signal.sigtimedwait({signal.SIGUSR1}, 30):
                raise SystemExit("lttng-sessiond did not start")
            # A snapshot session keeps its events in memory, which is LTTng's cheapest way.
            for step in (["create", "bench", "--snapshot"], ["enable-event", "--userspace", "bench:launch"], ["start"]):
                subprocess.run(
                    [*AS_A_USER, LTTNG / "bin/lttng", "--no-sessiond", *step], check=True, stdout=subprocess.DEVNULL
                )
            yield
        finally:
            running.terminate()


samples = defaultdict(list)
with lttng_session() if has_lttng else nullcontext():
    for _ in range(RUNS):
        rows = [line.split(" ", 1) for line in subprocess.check_output([*AS_A_USER, *command], text=True).splitlines()]
        for ns, name in rows:
            samples[name].append((float(ns), float(ns) / float(rows[0][0])))
for name, runs in samples.items():
    nanoseconds, ratios = zip(*runs)
    spread = f"({min(ratios):.2f} to {max(ratios):.2f})"
    print(f"  {name:36} {statistics.median(nanoseconds):6.1f} ns  {statistics.median(ratios):5.2f}x the floor {spread}")
