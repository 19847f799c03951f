"""Runs a function in a process for each rank."""

import multiprocessing
import signal
import sys

import gpu
from vllm.distributed.communicator import Communicator, new_unique_id

# So that one rank's failure does not leave the others waiting.
MOST_SECONDS = 120


def run_ranks(nranks, work):
    """Calls `work(communicator)` on each."""
    context = multiprocessing.get_context("fork")
    ids = context.SimpleQueue()

    def run(rank):
        signal.alarm(MOST_SECONDS)
        gpu.use_device(rank)
        unique_id = new_unique_id() if rank == 0 else ids.get()
        for _ in range(nranks - 1 if rank == 0 else 0):
            ids.put(unique_id)
        work(Communicator(rank, nranks, unique_id))

    processes = [context.Process(target=run, args=(rank,)) for rank in range(nranks)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode != 0 for process in processes))
