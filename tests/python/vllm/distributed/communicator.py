"""Stands where vLLM keeps its communication wrappers, and like them reaches NCCL or RCCL through ctypes."""

from ctypes import CDLL, Structure, byref, c_char, c_size_t, c_void_p

import gpu

INT32 = 2
BFLOAT16 = 9
SUM = 0

nccl = CDLL("librccl.so.1" if gpu.IS_AMD else "libnccl.so.2")


class UniqueId(Structure):
    _fields_ = [("internal", c_char * 128)]


def call(name, *arguments):
    result = getattr(nccl, f"nccl{name}")(*arguments)
    if result != 0:
        raise gpu.GpuError(f"nccl{name} failed with {result}")


def new_unique_id():
    unique_id = UniqueId()
    call("GetUniqueId", byref(unique_id))
    return bytes(unique_id)


class Communicator:
    def __init__(self, rank, nranks, unique_id):
        self.rank = rank
        self.nranks = nranks
        self.handle = c_void_p()
        self.custom_kernel = gpu.load_kernel(gpu.CUSTOM_ALL_REDUCE)
        call("CommInitRank", byref(self.handle), nranks, UniqueId.from_buffer_copy(unique_id), rank)

    def broadcast(self, buffer, count, stream):
        call("Broadcast", buffer, buffer, c_size_t(count), INT32, 0, self.handle, stream)

    def all_reduce(self, buffer, count, stream):
        call("AllReduce", buffer, buffer, c_size_t(count), BFLOAT16, SUM, self.handle, stream)

    def all_gather(self, part, whole, count, stream):
        call("AllGather", part, whole, c_size_t(count), BFLOAT16, self.handle, stream)

    def custom_all_reduce(self, stream):
        gpu.launcher(self.custom_kernel, stream)()
