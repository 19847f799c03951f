"""Small files like those of PyTorch's profiler, and the checks that tests make of annotated ones."""

import gzip
import json
import random
from pathlib import Path

BASE_NS = 1_767_189_312 * 10**9
GENERIC = "ncclDevKernel_Generic(ncclDevKernelArgsStorage<4096ul>)"
KEYS = ("Collective name", "In msg nelems", "Out msg nelems", "dtype", "Group size")


class Profile:
    def __init__(self, rank=0, world_size=2, groups=None):
        self.events = []
        self.pid = 100 + rank
        self.correlation = 0
        self.info = {"backend": "nccl", "rank": rank, "world_size": world_size}
        if groups:
            self.info["pg_config"] = [{"pg_name": str(name), "pg_size": size} for name, size in enumerate(groups)]

    def scope(self, category, name, start, length, tid=None, args=None):
        event = {"ph": "X", "cat": category, "name": name, "pid": self.pid, "tid": tid or self.pid}
        self.events.append({**event, "ts": start, "dur": length, "args": {"External id": 1, **(args or {})}})

    def call(self, name, start, tid=None):
        self.correlation += 1
        self.scope("cuda_runtime", name, start, 5, tid, {"correlation": self.correlation})

    def kernel(self, name, start, length, stream=7, args=None):
        event = {"ph": "X", "cat": "kernel", "name": name, "pid": 2, "tid": stream, "ts": start, "dur": length}
        where = {"device": 2, "stream": stream, "correlation": self.correlation}
        self.events.append({**event, "args": {**where, **(args or {})}})

    def launch(self, name, at, start, length, tid=None, **more):
        self.call("cudaLaunchKernel", at, tid)
        self.kernel(name, start, length, **more)

    def collective(self, scope, count, at, start, length, stream=20, tid=None):
        self.scope("user_annotation", scope, at - 2, 10, tid, {"Input Dims": [[count]], "Input type": ["float"]})
        self.launch(GENERIC, at, start, length, tid, stream=stream)

    def whole(self):
        return {
            "schemaVersion": 1,
            "distributedInfo": self.info,
            "baseTimeNanoseconds": BASE_NS,
            "traceEvents": self.events,
        }

    def save(self, path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(json.dumps(self.whole(), indent=2))


def training(steps=2):
    """The GPU is a whole step behind, and the all-reduce comes from the backward thread."""
    profile = Profile()
    for step in range(steps):
        at = 1000 * step + 1000.25
        profile.scope("user_annotation", f"ProfilerStep#{step}", at, 1000)
        profile.scope("python_function", "train.py(7): NAME", at + 1, 900)
        profile.scope("cpu_op", "aten::mm", at + 5, 20, args={"note": "VALUE"})
        profile.launch("gemm", at + 10, at + 1100, 200)
        profile.collective("nccl:all_reduce", 1024, at + 100, at + 1200, 300, tid=555)
        profile.collective("nccl:_all_gather_base", 16, at + 200, at + 1600, 50)
    return profile


def all_reduces(rank, ranks, group=None, lost=(), seed=0, clock=0, count=40, jitter=900):
    """Each takes a time of its own, and rank 1 comes 100 us late to all. Times are in microseconds."""
    profile = Profile(rank, ranks)
    chance = random.Random(seed)
    label = {"Collective name": "allreduce", "In msg nelems": 8, "dtype": "Float", "Group size": ranks}
    end = clock + 10_000
    for index in range(count):
        end += 1000 + chance.randint(0, jitter)
        length = chance.randint(10, 400) + (0 if rank == 1 else 100)
        if index not in lost:
            args = {**label, "Process Group Name": group} if group else label
            profile.launch(GENERIC, end - 600, end - length, length, args=args)
    return profile


def forms():
    """Each is the same recording as clean.json."""
    whole = training().whole()
    text = json.dumps(whole, indent=2)
    line = json.dumps(whole)
    shuffled = [dict(reversed(event.items())) for event in whole["traceEvents"]]
    random.Random(1).shuffle(shuffled)
    old = (
        text.replace('"kernel"', '"Kernel"')
        .replace('"cuda_runtime"', '"Runtime"')
        .replace('"tid": 555', '"tid": "555"')
    )
    old = (
        old.replace('"user_annotation"', '"Operator"')
        .replace('"cpu_op"', '"Operator"')
        .replace("Input Dims", "Input dims")
    )
    yield "clean", text.encode()
    yield "gzip", gzip.compress(text.encode())
    yield "two-gzips", gzip.compress(text[:999].encode()) + gzip.compress(text[999:].encode())
    yield "reordered", json.dumps(dict(reversed({**whole, "traceEvents": shuffled}.items()))).encode()
    yield "old-names", old.replace('"tid": 7,', '"tid": "stream 7",').encode()
    yield "bom", text.encode("utf-8-sig")
    yield "crlf", text.replace("\n", "\r\n").encode()
    yield "utf-16", text.encode("utf-16")
    yield "utf-32", text.encode("utf-32")
    yield "utf-16-be", text.encode("utf-16-be")
    yield "utf-16-gzip", gzip.compress(text.encode("utf-16"))
    yield "quoted-time", text.replace('"ts": 2100.25', '"ts": "2100.25"').replace('"dur": 200', '"dur": 2e2').encode()
    yield "float-dims", line.replace("[[1024]]", "[[1024.0]]").replace("[[16]]", '[["16"]]').encode()
    yield "text-dims", line.replace("[[1024]]", '"[[32, 32]]"').replace("[[16]]", '["[16]"]').encode()
    yield "all-floats", json.dumps(json.loads(line, parse_int=float)).encode()
    yield "all-text", json.dumps(json.loads(line, parse_int=str, parse_float=str)).encode()
    last = line.replace('"correlation": 6}', '"correlation": 6, "note": "say ""}')
    yield "last-quote-of-all", last.encode()
    yield "last-quote-of-events", (last[:-1] + ', "displayTimeUnit": "ms"}').encode()
    log = '"INFO": ["config "a","b" is 5" wide","path C:\\logs\\"],\n"schemaVersion"'
    for layout, source in (("lines", text), ("line", line)):
        for name, clean, invalid in (
            ("bare-quotes", "NAME", '<lambda> {"device": "cpu", "dtype": "f32"}'),
            ("one-quote", "NAME", 'say "'),
            ("quote-and-brace", "NAME", 'f"}'),
            ("last-quote", "VALUE", 'say "'),
            ("no-comma", '"schemaVersion"', '"note": "a" "more": "b"\n"schemaVersion"'),
            ("no-comma-before-events", '"traceEvents"', '"note": "a" "traceEvents"'),
            ("newline", "NAME", "two\nlines\x1b\x00"),
            ("windows", "train.py(7): NAME", "C:\\users\\new\\train.py(7): f\\"),
            ("blank", '"VALUE"', ""),
            ("unquoted", '"VALUE"', "N/A"),
            ("doubled-quotes", '"VALUE"', '""default_pg""'),
            ("last-comma", '"VALUE"', '"VALUE",\n'),
            ("first-comma", '"External id"', ',\n"External id"'),
            ("log", '"schemaVersion"', log),
        ):
            yield f"{name}-{layout}", source.replace(clean, invalid).encode()
        yield f"latin-1-{layout}", source.replace("NAME", "caf\xe9").encode("latin-1")


def load(path):
    """Strictly."""
    data = Path(path).read_bytes()
    return json.loads((gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode())


def labels(path, category="kernel"):
    events = sorted(
        (event for event in load(path)["traceEvents"] if event.get("cat") == category), key=lambda e: float(e["ts"])
    )
    return [" ".join(str(event["args"].get(key, "-")) for key in KEYS) for event in events if KEYS[0] in event["args"]]


def only_gained_labels(before, after):
    before, after = load(before), load(after)
    for old, new in zip(before.pop("traceEvents"), after.pop("traceEvents"), strict=True):
        gained = new.get("args", {}).keys() - old.get("args", {}).keys()
        assert not gained or KEYS[0] in new["args"], new
        assert old == {**new, "args": {key: new["args"][key] for key in old["args"]}} if gained else old == new, new
    return list(before.items()) == list(after.items())


def without_labels(path, out, categories):
    whole = load(path)
    for event in whole["traceEvents"]:
        if event.get("cat") in categories:
            event["args"] = {
                key: value for key, value in event["args"].items() if key not in KEYS and "Group" not in key
            }
    Path(out).write_text(json.dumps(whole))
