"""Times rivals in turns, so that a noisy machine treats them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import torch

from ecx.layers.dense import product

TORCH_DEVICE = "cpu" if jax.default_backend() == "cpu" else "cuda"


def level_the_field() -> None:
    """Lets PyTorch flush denormals, and use TF32 on a GPU, as XLA does by default."""
    torch.set_flush_denormal(True)
    torch.backends.cuda.matmul.allow_tf32 = True


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(work())
    if TORCH_DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - began


def race(rivals: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each rival's median seconds. The first round warms up and does not count."""
    laps = [{name: seconds(work) for name, work in rivals.items()} for _ in range(rounds + 1)]
    return {name: statistics.median(lap[name] for lap in laps[1:]) for name in rivals}


def product_rates(rounds: int) -> dict[str, float]:
    """GFLOP/s of one large matrix product on each side. XLA's and PyTorch's can differ twofold on a CPU."""
    rows, inner, columns = (2048, 768, 3072) if TORCH_DEVICE == "cpu" else (8192, 8192, 8192)
    rivals = {}
    for dtype in ("float32", "bfloat16"):
        ours = [jnp.ones(shape, dtype) for shape in ((rows, inner), (inner, columns))]
        theirs = [torch.ones(each.shape, dtype=getattr(torch, dtype), device=TORCH_DEVICE) for each in ours]
        multiply = jax.jit(product, static_argnums=2)
        rivals[f"XLA {dtype}"] = lambda ours=ours, dtype=dtype, multiply=multiply: multiply(*ours, dtype)
        rivals[f"PyTorch {dtype}"] = lambda theirs=theirs: theirs[0] @ theirs[1]
    return {
        name: round(2e-9 * rows * inner * columns / taken) for name, taken in race(rivals, 3 * rounds).items()
    }
