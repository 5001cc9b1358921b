"""Where and how a verb computes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from hinctl.errors import InputError, quoted


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"--device {quoted(name)} is not known. Use auto, cpu, cuda or cuda:N.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    count = torch.cuda.device_count()
    if name != "cpu" and int(name.partition(":")[2] or 0) >= count:
        raise InputError(f"--device {name}: torch {torch.__version__} sees {count} GPUs here. Use --device cpu.")
    return torch.device(name)


@contextmanager
def computing(device: str, threads: int | None) -> Iterator[torch.device]:
    """Apply a verb's settings, and give a Python caller its own thread count and random state back afterwards."""
    chosen = choose_device(device)
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be at least 1, not {threads}.")
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        # NumPy's BLAS threads would spin beside torch's and slow both; heavy products all go through torch.
        with (
            threadpool_limits({"libscipy_openblas": 1, "libopenblas": 1}),
            torch.random.fork_rng([chosen] if chosen.type == "cuda" else []),
            torch.enable_grad(),
        ):
            yield chosen
    finally:
        torch.set_num_threads(before)
