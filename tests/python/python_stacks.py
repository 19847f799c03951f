"""Launches a communication kernel from many kinds of frame, printing each time what sys._getframe sees."""

import asyncio
import contextlib
import os
import sys
import threading

import gpu

gpu.use_device(0)
launch = gpu.launcher(gpu.load_kernel(gpu.CUSTOM_ALL_REDUCE))


def print_frames():
    frames, frame = [], sys._getframe(1)
    while frame is not None:
        frames.append(f" {frame.f_code.co_name}@{frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    os.write(1, f"{threading.get_native_id()}{''.join(frames)}\n".encode())


def probe(*_):
    return print_frames(), launch(), 0


class Layer:
    def __init__(self):
        probe()

    @property
    def weight(self):
        return probe()

    def __getitem__(self, index):
        return probe()


def recurse(depth):
    return recurse(depth - 1) if depth else probe()


def generate():
    yield probe()
    yield from (probe() for _ in range(2))


@contextlib.contextmanager
def guard():
    try:
        yield probe()
    finally:
        probe()


async def wait():
    await asyncio.sleep(0)
    probe()


def größe_数():
    probe(
        1,
        probe(),
    )


def tour():
    recurse(40)
    list(generate())
    sorted([1], key=probe)
    [probe() for _ in range(2)]
    größe_数()
    with contextlib.suppress(ZeroDivisionError), guard():
        probe(1 / 0)
    asyncio.run(wait())
    # Often enough for the interpreter to specialise each of these calls.
    for _ in range(20):
        layer = Layer()
        layer[layer.weight]
    # Each code object is freed before the next is made, and so has its address.
    for number in range(20):
        exec(compile("\n" * (number % 3) + "probe()", f"<made {number // 6} é>", "exec"))


threads = [threading.Thread(target=tour) for _ in range(3)]
for thread in threads:
    thread.start()
tour()
for thread in threads:
    thread.join()
