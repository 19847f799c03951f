"""Makes the NCCL calls that a script lists, through ctypes as vLLM does. See nccl_script.cpp."""

import os
import sys
import time
from ctypes import Structure, byref, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import gpu
from vllm.distributed.communicator import UniqueId, nccl

IN_PROGRESS = 7

comms = {}


class Config(Structure):
    """The first version of ncclConfig_t, which every later release accepts."""

    _fields_ = [("size", c_size_t), ("magic", c_uint), ("version", c_uint), ("blocking", c_int)]


def await_id(number):
    path = Path(f"id{number}")
    while not path.exists():
        time.sleep(0.001)
    return UniqueId.from_buffer_copy(path.read_bytes())


def new_comm(number):
    return byref(comms.setdefault(number, c_void_p()))


def make_id(number):
    unique = UniqueId()
    result = nccl.ncclGetUniqueId(byref(unique))
    draft = Path(f"id{number}.draft")
    draft.write_bytes(bytes(unique))
    draft.rename(f"id{number}")
    return result


def init_nonblocking(comm, nranks, rank):
    config = Config(24, 0xCAFEBEEF, 21400, 0)
    return nccl.ncclCommInitRankConfig(new_comm(comm), nranks, await_id(comm), rank, byref(config))


def settle(comm):
    state = c_int(IN_PROGRESS)
    while state.value == IN_PROGRESS:
        nccl.ncclCommGetAsyncError(comms[comm], byref(state))
        os.sched_yield()
    return state.value


def operation(call, comm, stream, count, dtype, reduction, peer, mark):
    source, target = (gpu.marked_buffer(mark, offset) for offset in (0, 32 << 20))
    plain = call.removesuffix("Config")
    buffers = {"ncclBcast": [source], "ncclSend": [source], "ncclRecv": [target]}.get(plain, [source, target])
    has_peer = plain not in ("ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclAlltoAll", "ncclAllToAll")
    details = [reduction] * ("Reduce" in plain) + [peer] * has_peer
    config = [None] * (plain != call)
    return getattr(nccl, call)(*buffers, c_size_t(count), dtype, *details, comms[comm], c_void_p(stream), *config)


COMMANDS = {
    "device": gpu.use_device,
    "kernel": lambda stream: gpu.launch(gpu.load_kernel("compute"), c_void_p(stream)),
    "id": make_id,
    "init": lambda comm, nranks, rank: nccl.ncclCommInitRank(new_comm(comm), nranks, await_id(comm), rank),
    "init_nonblocking": init_nonblocking,
    "split": lambda comm, parent, color, key: nccl.ncclCommSplit(comms[parent], color, key, new_comm(comm), None),
    "settle": settle,
    "destroy": lambda comm: nccl.ncclCommDestroy(comms[comm]),
    "group_start": lambda: nccl.ncclGroupStart(),
    "group_end": lambda: nccl.ncclGroupEnd(),
}

for line in Path(sys.argv[1]).read_text().splitlines():
    name, *words = line.split()
    numbers = map(int, words)
    outcome = operation(name, *numbers) if name.startswith("nccl") else COMMANDS[name](*numbers)
    if outcome not in (None, 0, IN_PROGRESS):
        sys.exit(f"{line}: failed with {outcome}")
os._exit(0)
