"""Process-wide JAX settings, and `jit` with the options that suit this backend."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax

from data_pipelines.folders import cache_folder


@functools.cache
def use_compilation_cache() -> None:
    """Keeps compiled programs between runs. JAX_ENABLE_COMPILATION_CACHE=false turns it off."""
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", os.fspath(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # XLA keeps to 256-bit vectors unless asked; a CPU without wider ones ignores this.
    wide = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=wide, **options)
