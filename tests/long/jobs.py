"""Simulated jobs under a bare preload, each in a folder and a process group of its own."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
GPUTAP = BUILD / "bin/gputap"
PYTHON = ROOT / "tests/python"


def wait_for(what, condition, seconds=90, pause=0.05):
    """Returns the condition's value once it is true. `what` may be a function, to say how things last stood."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause)
    return value


def is_of_a_live_collector(state):
    with suppress(FileNotFoundError):
        return Path(f"/proc/{json.loads(state.read_text())['pid']}/exe").exists()
    return False


class Job:
    def __init__(self, *command, **variables):
        self.temporary = tempfile.TemporaryDirectory(prefix="gputap-long-")
        self.folder = Path(self.temporary.name)
        self.trace = self.folder / "trace"
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("GPUTAP_", "SIM_"))}
        environment |= {
            "GPUTAP_OUT": str(self.trace),
            "SIM_MEETINGS": "meetings",
            "GPUTAP_HANG_TIMEOUT": "0.4",
            **variables,
        }
        traced = [ROOT / "tests/sim/run", "env", f"LD_PRELOAD={ROOT}/build/lib/libgputap.so", *command]
        with open(self.folder / "errors", "w") as errors:
            self.process = subprocess.Popen(
                traced,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.stdin.close()
        self.process.stdout.close()
        wait_for("the judge to stop writing", self.remove_folder)

    def remove_folder(self):
        with suppress(OSError):
            self.temporary.cleanup()
        return not self.folder.exists()

    def kill(self):
        """Returns once its collector has gone too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.read()
        subprocess.run([ROOT / "build/bin/gputap-collector", "--once", "-o", self.trace], check=True)
        wait_for("the collector's end", lambda: not any(map(is_of_a_live_collector, self.trace.glob("*.state"))))

    def errors(self):
        return (self.folder / "errors").read_text()

    def gputap(self, *arguments):
        return subprocess.run([GPUTAP, *arguments, self.trace], capture_output=True, text=True, check=False)

    def state(self):
        return f"{self.gputap('diagnose').stdout}{self.gputap('top').stdout}{self.errors()}"

    def findings(self):
        """Empty until there is a trace."""
        return json.loads(self.gputap("diagnose", "--json").stdout or '{"findings": []}')["findings"]


def culprits_of(finding):
    return [culprit["global_rank"] for culprit in finding["culprits"]]
