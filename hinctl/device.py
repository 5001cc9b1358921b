"""Where and how a verb computes."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from hinctl.errors import InputError, quoted
from hinctl.progress import log


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise InputError(f"--device {quoted(name)} is not known. Use auto, cpu, cuda or cuda:N.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and _gpu_works() else "cpu"
    count = torch.cuda.device_count()
    if name != "cpu" and int(name.partition(":")[2] or 0) >= count:
        raise InputError(f"--device {name}: torch {torch.__version__} sees {count} GPUs here. Use --device cpu.")
    return torch.device(name)


@cache
def _gpu_works() -> bool:
    """A card may be too old for this build of torch, be full, or have a broken driver."""
    try:
        torch.testing.assert_close(_one_step("cuda"), _one_step("cpu"), atol=1e-2, rtol=1e-2)
    except Exception as error:  # Drivers fail in many ways.
        reason = str(error).strip().partition("\n")[0]
        log.warning("The GPU failed a small test against the CPU, so the CPU is used: %s", reason)
        return False
    return True


def _one_step(device: str) -> list[torch.Tensor]:
    """The kinds of kernel that training needs: sparse and dense products, their gradients, and the optimiser."""
    states = torch.arange(64.0).view(8, 8).sin().to(device)
    weights = torch.nn.Parameter(torch.arange(64.0).view(8, 8).cos().to(device))
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        edges = states.relu().to_sparse_csr()
        outputs = (edges @ states) @ weights
        products = torch.sparse.sampled_addmm(edges, states, states).values()
        outputs.square().sum().backward()
    torch.optim.AdamW([weights], lr=0.1, fused=True).step()
    return [result.detach().cpu() for result in (outputs, products, weights)]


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
