"""A job shaped like vLLM with tensor parallelism: an eager prefill, then decode steps replayed from graphs.

usage: serve.py RANKS [--unmarked]
"""

import sys
from contextlib import nullcontext

import gpu
from ranks import run_ranks

LAYERS = 4
HIDDEN = 4096
VOCABULARY = 32_000
PROMPT_TOKENS = 512
REQUESTS = 8
DECODE_STEPS = 100


class Model:
    def __init__(self, group):
        self.group = group
        self.stream = gpu.new_stream()
        self.activations = gpu.allocate(2 * PROMPT_TOKENS * HIDDEN)
        self.logits = gpu.allocate(2 * REQUESTS * VOCABULARY)
        self.kernels = {name: gpu.load_kernel(name) for name in ("paged_attention", "gemm", "rms_norm")}

    def compute(self, name):
        gpu.launch(self.kernels[name], self.stream)

    def after_attention(self, tokens):
        self.compute("gemm")
        self.group.all_reduce(self.activations, tokens * HIDDEN, self.stream)
        self.compute("rms_norm")
        self.compute("gemm")
        # The custom kernel takes only small messages.
        if tokens <= REQUESTS:
            self.group.custom_all_reduce(self.stream)
        else:
            self.group.all_reduce(self.activations, tokens * HIDDEN, self.stream)

    def sample(self):
        self.group.all_gather(self.activations, self.logits, REQUESTS * VOCABULARY // self.group.nranks, self.stream)
        gpu.call("StreamSynchronize", self.stream)

    def prefill(self):
        for _ in range(LAYERS):
            self.compute("paged_attention")
            self.after_attention(PROMPT_TOKENS)
        self.sample()

    def capture_layer(self):
        with gpu.capture(self.stream) as graph:
            self.after_attention(REQUESTS)
        executable = gpu.instantiate(graph)
        gpu.call("GraphDestroy", graph)
        return executable

    def decode(self, graphs):
        """Attention runs eagerly, between the graphs."""
        for graph in graphs:
            self.compute("paged_attention")
            gpu.call("GraphLaunch", graph, self.stream)
        self.sample()


def serve(group):
    step = nullcontext if "--unmarked" in sys.argv else gpu.marked
    model = Model(group)
    group.broadcast(model.activations, PROMPT_TOKENS, model.stream)
    with step(f"execute_context_{REQUESTS}({PROMPT_TOKENS})_generation_0(0)"):
        model.prefill()
    graphs = [model.capture_layer() for _ in range(LAYERS)]
    for _ in range(DECODE_STEPS):
        with step(f"execute_context_0(0)_generation_{REQUESTS}({REQUESTS})"):
            model.decode(graphs)


if __name__ == "__main__":
    run_ranks(int(sys.argv[1]), serve)
