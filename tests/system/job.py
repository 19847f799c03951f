"""One rank of a job on the released libnccl, as Slurm or a launcher starts it.

usage: job.py NAME STEP...    Files in the working directory that start with NAME are how the ranks and the test talk.
"""

import mmap
import os
import signal
import struct
import sys
import time
from ctypes import c_uint64
from pathlib import Path

import gpu
from vllm.distributed.communicator import Communicator, new_unique_id

name, *steps = sys.argv[1:]
rank = int(os.environ.get("RANK", os.environ.get("SLURM_PROCID", 0)))
nranks = int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_STEP_NUM_TASKS", 1)))


def wait_for(suffix):
    path = Path(f"{name}.{suffix}")
    while not path.exists():
        time.sleep(0.005)
    return path


def tell(suffix):
    Path(f"{name}.{suffix}.{rank}").touch()


def reduce(count):
    for _ in range(int(count)):
        communicator.all_reduce(buffer, 1024, stream)


def disagree():
    """Rank 1 broadcasts where the others reduce, so no kernel ends."""
    gpu.library.simNextKernelMeets(c_uint64(1 + (rank == 1)), nranks)
    (communicator.broadcast if rank == 1 else communicator.all_reduce)(buffer, 1024, stream)
    tell("stuck")
    gpu.call("StreamSynchronize", stream)


def launch_until_killed():
    """The file always holds the number of launches that have returned."""
    launch = gpu.launcher(gpu.load_kernel("busy"), stream)
    with open(f"{name}.count.{rank}", "w+b") as file:
        file.truncate(8)
        count = memoryview(mmap.mmap(file.fileno(), struct.calcsize("Q"))).cast("Q")
    while True:
        launch()
        count[0] += 1
        if count[0] == 100:
            tell("busy")
        time.sleep(0.001)


def finish_on_sigterm():
    signal.signal(signal.SIGTERM, lambda *_: (tell("terminated"), reduce(5), os._exit(0)))


STEPS = {
    "reduce": reduce,
    "tell": tell,
    "wait": wait_for,
    "disagree": disagree,
    "busy": launch_until_killed,
    "finish_on_sigterm": finish_on_sigterm,
    "ignore_sigterm": lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN),
}

gpu.use_device(rank)
if rank == 0:
    Path(f"{name}.draft").write_bytes(new_unique_id())
    Path(f"{name}.draft").rename(f"{name}.id")
communicator = Communicator(rank, nranks, wait_for("id").read_bytes())
stream = gpu.new_stream()
buffer = gpu.allocate(1 << 20)
for step in steps:
    action, *arguments = step.split("=")
    STEPS[action](*arguments)
