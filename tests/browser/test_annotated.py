"""An annotated profile, loaded by HolisticTraceAnalysis."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/python"))


class HolisticTraceAnalysis(unittest.TestCase):
    def test_reads_the_labels(self):
        from profiles import training

        with tempfile.TemporaryDirectory() as folder:
            training(4).save(f"{folder}/plain/rank0.json")
            annotate = [
                ROOT / "build/bin/gputap",
                "annotate",
                f"{folder}/plain/rank0.json",
                "-o",
                f"{folder}/0.json.gz",
            ]
            subprocess.run(annotate, check=True, capture_output=True)
            done = subprocess.run(
                [sys.executable, ROOT / "tests/bench/hta_report.py", folder, "--labels"],
                env={**os.environ, "PYTHONPATH": f"{ROOT}/.deps/hta:{ROOT}/.deps/hta-needs"},
                capture_output=True,
                text=True,
                check=False,
            )
        self.assertEqual(done.returncode, 0, done.stderr)
        # It leaves out the last step.
        self.assertEqual(json.loads(done.stdout), {"allreduce 1024 Float 2": 3, "_allgather_base 16 Float 2": 3})
