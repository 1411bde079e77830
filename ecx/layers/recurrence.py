"""The LSTM recurrence over packed lanes, with a hand-written backward pass.

The loop holds one product and one tanh. Inputs are projected before it, the weight gradient is one
product after it, and each step overwrites its slice of a buffer, so that nothing is computed twice.
Gates come in the order input, forget, candidate, output. As sigmoid(x) = (1 + tanh(x / 2)) / 2, the
caller halves the weights of the three sigmoid gates.
"""

import functools
from typing import NamedTuple

import einops
import jax
import jax.numpy as jnp

from ecx.layers.dense import product


class Loop(NamedTuple):
    reverse: bool
    dtype: str
    unroll: int


def _at(buffer: jax.Array, step: jax.Array) -> jax.Array:
    return jax.lax.dynamic_index_in_dim(buffer, step, keepdims=False, allow_negative_indices=False)


def _put(buffer: jax.Array, step: jax.Array, values: jax.Array) -> jax.Array:
    return jax.lax.dynamic_update_index_in_dim(buffer, values, step, 0, allow_negative_indices=False)


def _gates(squashed: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array]:
    write, forget, candidate, read = jnp.split(squashed, 4, axis=-1)
    return 0.5 * write + 0.5, 0.5 * forget + 0.5, candidate, 0.5 * read + 0.5


def _forward(
    loop: Loop, projected: jax.Array, kernel: jax.Array, bias: jax.Array, carries: jax.Array
) -> tuple:
    steps = len(projected)
    zeros = jnp.zeros((*projected.shape[:-1], kernel.shape[-2]))

    def step(count: jax.Array, state: tuple) -> tuple:
        squashed, cells, outputs, hidden, cell = state
        now = steps - 1 - count if loop.reverse else count
        carried = _at(carries, now)
        recurrent = product(hidden, kernel, loop.dtype) * carried
        squashed = _put(squashed, now, jnp.tanh(_at(squashed, now) + recurrent + bias))
        write, forget, candidate, read = _gates(_at(squashed, now))
        cell = forget * cell * carried + write * candidate
        hidden = read * jnp.tanh(cell)
        return squashed, _put(cells, now, cell), _put(outputs, now, hidden), hidden, cell

    start = (projected, zeros, zeros, zeros[0], zeros[0])
    squashed, cells, outputs, _, _ = jax.lax.fori_loop(0, steps, step, start, unroll=loop.unroll)
    return outputs, (squashed, cells, outputs, kernel, carries)


def _backward(loop: Loop, saved: tuple, d_outputs: jax.Array) -> tuple:
    squashed, cells, outputs, kernel, carries = saved
    steps, kernel_transposed = len(squashed), jnp.swapaxes(kernel, -1, -2)
    back = 1 if loop.reverse else -1

    def step(count: jax.Array, state: tuple) -> tuple:
        # The step's gates travel in the state: reading the buffer before writing it would copy it whole.
        buffer, squashed_now, d_hidden, d_cell = state
        now = count if loop.reverse else steps - 1 - count
        carried = _at(carries, now)
        write, forget, candidate, read = _gates(squashed_now)
        d_hidden += _at(d_outputs, now)
        exposed = jnp.tanh(_at(cells, now))
        d_cell += d_hidden * read * (1 - exposed**2)
        # At a lane's first step `now + back` is clamped, and `carried` is zero.
        d_gates = [
            0.5 * d_cell * candidate,
            0.5 * d_cell * _at(cells, now + back) * carried,
            d_cell * write,
            0.5 * d_hidden * exposed,
        ]
        d_projected = jnp.concatenate(d_gates, axis=-1) * (1 - squashed_now**2)
        d_hidden = product(d_projected, kernel_transposed, loop.dtype) * carried
        buffer = _put(buffer, now, d_projected)
        return buffer, _at(buffer, now + back), d_hidden, d_cell * forget * carried

    zeros = jnp.zeros_like(cells[0])
    start = (squashed, squashed[0 if loop.reverse else -1], zeros, zeros)
    d_projected = jax.lax.fori_loop(0, steps, step, start, unroll=loop.unroll)[0]
    earlier = jnp.roll(outputs, -back, axis=0) * carries
    earlier, d_rows = (
        einops.rearrange(array, "t ... l f -> ... (t l) f") for array in (earlier, d_projected)
    )
    d_kernel = product(jnp.swapaxes(earlier, -1, -2), d_rows, loop.dtype)
    return d_projected, d_kernel, d_rows.sum(axis=-2, keepdims=True), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def recur(
    loop: Loop, projected: jax.Array, kernel: jax.Array, bias: jax.Array, carries: jax.Array
) -> jax.Array:
    """Returns the hidden states, [time, ..., lanes, size].

    Args:
        projected: [time, ..., lanes, 4 size], the inputs' share of the gates.
        kernel: [..., size, 4 size].
        bias: [..., 1, 4 size].
        carries: [time, ..., lanes, 1]; 0 where a sequence begins and the state is reset, else 1.
    """
    return _forward(loop, projected, kernel, bias, carries)[0]


recur.defvjp(_forward, _backward)
