"""Which number type a pretrained tower should multiply in on this machine."""

import functools
from typing import Any

import jax


@functools.cache
def encoder_type(precision: str) -> str:
    """`auto` is bfloat16 where the hardware has instructions for it."""
    if precision != "auto":
        return precision
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        from numpy._core._multiarray_umath import __cpu_features__ as features

        gains = features.get("AVX512BF16", False)
    else:
        capability = str(getattr(device, "compute_capability", "")).partition(".")[0]
        gains = not capability.isdigit() or int(capability) >= 8
    return "bfloat16" if gains else "float32"


@functools.partial(jax.jit, static_argnums=1)
def _transposed_as(stored: jax.Array, dtype: str) -> jax.Array:
    return stored.astype(dtype).T


def frozen_on_device(params: Any, dtype: str) -> Any:
    """Weights that will not be trained, with their matrices already in the products' type."""

    def place(path: tuple, array: Any) -> jax.Array:
        # Kernels arrive as transposed views, which XLA rearranges much faster than NumPy does.
        return _transposed_as(array.T, dtype) if path[-1].key == "kernel" else jax.device_put(array)

    return jax.tree.map_with_path(place, params)
