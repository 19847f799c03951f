"""The CUDA driver or the HIP runtime through ctypes, under one set of names. SIM_ROCM picks HIP."""

import os
from contextlib import contextmanager
from ctypes import CDLL, Structure, byref, c_size_t, c_uint, c_uint64, c_void_p
from functools import partial

IS_AMD = "SIM_ROCM" in os.environ
library = CDLL("libamdhip64.so" if IS_AMD else "libcuda.so.1")

HIP_NAMES = {"StreamCreate": "StreamCreateWithFlags", "EventCreate": "EventCreateWithFlags", "MemAlloc": "Malloc"}
HAVE_SECOND_VERSIONS = {
    "MemAlloc",
    "StreamBeginCapture",
    "GraphExecUpdate",
    "GraphAddNode",
    "GraphAddKernelNode",
    "GraphKernelNodeSetParams",
    "GraphExecKernelNodeSetParams",
}
CUSTOM_ALL_REDUCE = "_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEvPNS_8RankDataEPT_ii"
EMPTY_KERNEL = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry {}() {{ ret; }}"


class GpuError(Exception):
    pass


class Dim3(Structure):
    _fields_ = [("x", c_uint), ("y", c_uint), ("z", c_uint)]


def check(result, function, _arguments):
    if result != 0:
        raise GpuError(f"{function.__name__} failed with {result}")


def function(name):
    symbol = f"hip{HIP_NAMES.get(name, name)}" if IS_AMD else f"cu{name}" + "_v2" * (name in HAVE_SECOND_VERSIONS)
    found = library[symbol]
    found.errcheck = check
    return found


def call(name, *arguments):
    function(name)(*arguments)


def make(name, *arguments):
    """For a call whose first argument receives a handle."""
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def use_device(device):
    call("Init", 0)
    if IS_AMD:
        call("SetDevice", device)
    else:
        call("CtxSetCurrent", make("DevicePrimaryCtxRetain", device))


def new_stream():
    return make("StreamCreate", 1)


def allocate(size):
    return make("MemAlloc", c_size_t(size))


def marked_buffer(mark, offset=0):
    """As in tests/sim/marks.h."""
    return c_void_p(0x1357_0000_5400_0000 + (mark << 32) + offset)


def load_kernel(name):
    """One that does nothing. On HIP it is the address of a host function, as a compiled extension has."""
    if not IS_AMD:
        return make("ModuleGetFunction", make("ModuleLoadData", EMPTY_KERNEL.format(name).encode()), name.encode())
    stub = allocate(1)
    library["__hipRegisterFunction"](None, stub, name.encode(), name.encode())
    return stub


def launcher(kernel, stream=None):
    """Launches the kernel when it is called, with no Python frame of its own."""
    if IS_AMD:
        return partial(function("LaunchKernel"), kernel, Dim3(1, 1, 1), Dim3(32, 1, 1), None, c_size_t(0), stream)
    return partial(function("LaunchKernel"), kernel, 1, 1, 1, 32, 1, 1, 0, stream, None, None)


def launch(kernel, stream=None):
    launcher(kernel, stream)()


@contextmanager
def capture(stream):
    """The graph is whole when the block ends."""
    graph = c_void_p()
    call("StreamBeginCapture", stream, 0)
    try:
        yield graph
    finally:
        call("StreamEndCapture", stream, byref(graph))


def instantiate(graph):
    return make("GraphInstantiateWithFlags", graph, c_uint64(0))


@contextmanager
def marked(name):
    """A range, as torch.cuda.nvtx makes one."""
    if IS_AMD:
        roctx = CDLL("libroctx64.so")
        roctx.roctxRangePushA(name.encode())
        yield
        roctx.roctxRangePop()
    else:
        import nvtx

        with nvtx.annotate(name):
            yield
