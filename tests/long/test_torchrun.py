import json
import unittest

from jobs import PYTHON, ROOT, Job, culprits_of


class Torchrun(unittest.TestCase):
    def test_a_restart_gives_two_runs_and_only_the_first_has_the_finding(self):
        torchrun = [
            ROOT / ".deps/torch/bin/python",
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=3",
            "--max-restarts=1",
        ]
        rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        with Job(*torchrun, *rendezvous, PYTHON / "torchrun_worker.py") as job:
            self.assertEqual(0, job.process.wait(300), job.errors())
            processes = json.loads(job.gputap("report", "--json").stdout)["processes"]
            self.assertEqual(
                [(run, rank) for run in (1, 2) for rank in range(3)],
                [(each["run"], each["global_rank"]) for each in processes],
            )
            found = [
                (each["run"], each["kind"], culprits_of(each), each["seq"])
                for each in job.findings()
                if each["kind"] != "straggler"
            ]
            self.assertEqual([(1, "mismatch", [1], 2)], found)
            self.assertEqual(
                [0, 1, 0], [job.gputap("diagnose", *run).returncode for run in ([], ["--run=1"], ["--run=2"])]
            )
            self.assertIn("run 1 of this job", (job.trace / "diagnosis.txt").read_text())
