"""Not vLLM: a folder of its name, so that the stacks of serve.py look like its own."""
