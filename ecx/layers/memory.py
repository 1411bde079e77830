"""Looking back over a flat axis on which documents lie end to end.

A layer that looks back keeps what it needs in the Flax collection `memory`. Apply a network with
that collection mutable, pass it in again with the next segment, and the result is that of one pass.
"""

import jax
import jax.numpy as jnp
from flax import linen as nn

MEMORY = "memory"


def with_past(module: nn.Module, name: str, values: jax.Array, size: int) -> jax.Array:
    """`values` after the `size` rows that came before them, which are zeros at first."""
    past = jnp.zeros((size, *values.shape[1:]), values.dtype)
    joined = jnp.concatenate([module.get_variable(MEMORY, name, past), values])
    if module.is_mutable_collection(MEMORY):
        module.put_variable(MEMORY, name, jax.lax.stop_gradient(joined[len(values) :]))
    return joined


def document_numbers(sequence: jax.Array) -> jax.Array:
    """From 1 up, padding included, so that the zeros beyond either end belong to no document."""
    return sequence + 2


def with_future(values: jax.Array, size: int) -> jax.Array:
    """`values` before `size` rows of zeros."""
    return jnp.pad(values, [(0, size)] + [(0, 0)] * (values.ndim - 1))


def around(module: nn.Module, name: str, values: jax.Array, back: int, ahead: int = 0) -> jax.Array:
    """[rows, ...] to [rows, back + 1 + ahead, ...]: each row among those around it."""
    padded = with_future(with_past(module, name, values, back), ahead)
    return jnp.stack([padded[first : first + len(values)] for first in range(back + 1 + ahead)], axis=1)


def same_document(module: nn.Module, sequence: jax.Array, back: int, ahead: int = 0) -> jax.Array:
    """Which of the rows `around` each one are of its own document."""
    numbers = document_numbers(sequence)
    return around(module, "sequence", numbers, back, ahead) == numbers[:, None]


def in_blocks(values: jax.Array, block: int, reach: int = 0) -> jax.Array:
    """[rows + reach, ...] to [blocks, block + reach, ...]: consecutive blocks that overlap by `reach`.

    Attention within a band is then dense products on blocks, at a cost linear in the rows.
    """
    blocks = -(-(len(values) - reach) // block)
    parts = 1 + -(-reach // block)
    padding = [(0, (blocks + parts - 1) * block - len(values))] + [(0, 0)] * (values.ndim - 1)
    tiles = jnp.pad(values, padding).reshape(-1, block, *values.shape[1:])
    return jnp.concatenate([tiles[part : part + blocks] for part in range(parts)], axis=1)[:, : block + reach]
