"""Jobs that hang or lag, most after public reports. A diagnosis should point at the line marked `# blamed`.

usage: SIM_MEETINGS=FILE hang_stories.py STORY [RANK...]    with ranks, only those are started
"""

import atexit
import ctypes
import os
import signal
import sys
import threading
import time

import gpu
from vllm.distributed.meeting import FLOAT16, INT64, Comm, group, meet, poll

STORIES = {}


def story(nranks):
    return lambda function: STORIES.setdefault(function.__name__, (function, nranks))


def join(rank, nranks, name="world"):
    """NCCL connects ranks at their first collective, and blocks in that."""
    gpu.use_device(rank)
    comm = Comm(name, rank, nranks)
    comm.barrier()
    return comm


def connect_pair(comm):
    with group():
        comm.send(1 - comm.rank)
        comm.recv(1 - comm.rank)
    comm.wait()


def side_by_side(*works):
    threads = [threading.Thread(target=work) for work in works]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)


@story(4)
def different_arguments(rank, nranks):
    gpu.use_device(rank)
    comm = Comm("world", rank, nranks)
    if rank == 0:
        comm.broadcast(25_503_912, FLOAT16)  # blamed
    else:
        comm.broadcast(53, INT64)
    comm.wait()


@story(2)
def different_transfer(rank, nranks):
    comm = join(rank, nranks)
    connect_pair(comm)
    if rank == 0:
        comm.send(1, 4096)  # blamed
    else:
        comm.recv(0, 2048)
    comm.wait()


@story(3)
def extra_barrier(rank, nranks):
    comm = join(rank, nranks)
    if rank == 0:
        comm.barrier()  # blamed
    comm.barrier()
    signal.pause()


@story(2)
def both_send_first(rank, nranks):
    comm = join(rank, nranks)
    connect_pair(comm)
    comm.send(1 - rank)  # blamed
    comm.recv(1 - rank)
    comm.wait()


@story(2)
def both_send_unconnected(rank, nranks):
    comm = join(rank, nranks)
    comm.send(1 - rank)  # blamed
    comm.recv(1 - rank)
    comm.wait()


@story(2)
def opposite_order(rank, nranks):
    """Needs CUDA_LAUNCH_BLOCKING=1. On each rank another thread comes first."""
    one, other = join(rank, nranks, "one"), join(rank, nranks, "other")
    connect_pair(other)

    def reduce():
        gpu.use_device(rank)
        time.sleep(0.1 * rank)
        one.all_reduce()  # blamed

    def transfer():
        gpu.use_device(rank)
        time.sleep(0.1 * (1 - rank))
        other.send(1) if rank == 0 else other.recv(0)  # blamed

    side_by_side(reduce, transfer)


@story(1)
def free_before_collective(_rank, _nranks):
    """A thread for each GPU."""
    issued = threading.Barrier(3)

    def work(rank):
        comm = join(rank, 3)
        memory = gpu.allocate(64)
        issued.wait()
        if rank == 2:
            issued.wait()
            gpu.function("MemFreeHost")(memory)  # blamed
        comm.all_reduce()
        issued.wait()
        comm.wait()

    gpu.use_device(0)
    side_by_side(*(lambda rank=rank: work(rank) for rank in range(3)))


@story(3)
def nothing_moves(rank, nranks):
    comm = join(rank, nranks)
    comm.absentees = 1
    comm.all_reduce(8_652_160)  # blamed
    for _ in range(40 * rank):
        comm.all_reduce()
    poll(comm.stream)


@story(3)
def slow_rank(rank, nranks):
    comm = join(rank, nranks)
    for _ in range(12):
        time.sleep(0.06 if rank == 1 else 0)
        comm.all_gather()  # blamed
        comm.wait()
    signal.pause()


@story(3)
def illegal_access(rank, nranks):
    comm = join(rank, nranks)
    if rank == 1:
        gpu.launcher(gpu.load_kernel("paged_attention_faults_700_after_1"), comm.stream)()
        try:
            poll(comm.stream)
        except gpu.GpuError:
            signal.pause()
    comm.all_reduce()  # blamed
    comm.wait()


@story(2)
def graph_holds_communicator(rank, nranks):
    comm = join(rank, nranks)
    replay, _destroy_graph = comm.captured_all_reduce()
    replay()
    comm.wait()
    comm.destroy()  # blamed


@story(3)
def peer_has_gone(rank, nranks):
    comm = join(rank, nranks)
    replay, _destroy_graph = comm.captured_all_reduce()
    replay()
    comm.wait()
    if rank != 2:
        comm.destroy()  # blamed


@story(1)
def stays_after_exit(_rank, _nranks):
    gpu.use_device(0)
    gpu.launch(gpu.load_kernel("last_kernel"))
    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc.pause, None, None)


@story(1)
def stays_after_python(_rank, _nranks):
    atexit.register(signal.pause)
    gpu.use_device(0)
    gpu.call("CtxSynchronize")


@story(1)
def main_thread_ends(_rank, _nranks):
    gpu.use_device(0)
    gpu.launch(gpu.load_kernel("last_kernel"))
    libc = ctypes.CDLL(None)
    libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
    libc.syscall(60, 0)  # exit, for this thread alone


@story(1)
def endless_kernel(_rank, _nranks):
    gpu.use_device(0)
    meet(2, "nobody")
    gpu.launch(gpu.load_kernel("spin"))
    gpu.function("CtxSynchronize")()  # blamed


@story(3)
def late_rank(rank, nranks):
    """It goes on once there is a file named `go`, and ends once there is one named `end`."""
    comm = join(rank, nranks)
    if rank == 2:
        await_file("go")
    comm.all_reduce()  # blamed
    comm.wait()
    await_file("end")


@story(3)
def killed_rank(rank, nranks):
    comm = join(rank, nranks)
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    comm.all_reduce()  # blamed
    comm.wait()


@story(3)
def never_joins(rank, nranks):
    gpu.use_device(rank)
    gpu.launch(gpu.load_kernel("load_weights"))
    if rank == 1:
        signal.pause()
    Comm("world", rank, nranks)  # blamed


@story(2)
def floods_the_ring(rank, nranks):
    """With a small ring and no collector, rank 1's newest operation is lost."""
    comm = join(rank, nranks)
    if rank == 1:
        launch = gpu.launcher(gpu.load_kernel("filler"))
        for _ in range(20_000):
            launch()
    comm.absentees = 1
    comm.all_reduce()
    os.write(1, b"issued\n")
    comm.wait()


def main():
    function, nranks = STORIES[sys.argv[1]]
    if nranks == 1:
        return function(0, 1)
    for rank in map(int, sys.argv[2:]) if sys.argv[2:] else range(nranks):
        if os.fork() == 0:
            os.environ.update(RANK=str(rank), WORLD_SIZE=str(nranks))
            return function(rank, nranks)
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return None


main()
