"""Exits while daemon threads launch, or are held up inside a launch. See tests/plugins/launch_loop.cpp."""

import sys
import threading
from ctypes import CDLL, PyDLL

import gpu

THREADS = 8

gpu.use_device(0)
kernel = gpu.load_kernel(gpu.CUSTOM_ALL_REDUCE)
loop = CDLL(sys.argv[1])


def descend(depth):
    return descend(depth - 1) if depth else loop.launch_forever(kernel)


class AtShutdown:
    """Deleted after Python has freed the other threads' states, while it still hands out pointers to them."""

    def __del__(self, wait=PyDLL(sys.argv[1]).await_other_threads):  # noqa: B008
        wait()


sys.at_shutdown = AtShutdown()
for _ in range(THREADS):
    threading.Thread(target=descend, args=(200,), daemon=True).start()
loop.await_threads(THREADS)
PyDLL(sys.argv[1]).hold_threads()
