"""The memories and hops of the conversational memory network (Hazarika et al., 2018)."""

import functools

import jax
import jax.numpy as jnp
from flax import linen as nn

from ecx.layers.dense import Dense, product, product_type, uniform
from ecx.layers.memory import around, same_document, with_past
from ecx.layers.transformer import masked_softmax


class SpeakerMemory(nn.Module):
    """For each turn, GRUs read the last `window` turns: one set the speaker's own, one everyone else's.

    Each side has `hops` + 1 GRUs, and the values of one hop are the keys of the next.
    """

    hops: int
    window: int

    @nn.compact
    def __call__(self, turns: jax.Array, sequence: jax.Array, speaker: jax.Array) -> jax.Array:
        """[turns, width] to the query after the last hop."""
        (count, width), levels = turns.shape, self.hops + 1
        query = Dense(width, name="query")(turns)
        if not self.window:
            return query
        # A turn is projected once for each side, and not once for each window that it is in.
        projected = with_past(
            self, "projected", Dense(levels * 2 * 3 * width, name="gates")(turns), self.window
        )
        kernel = self.param("recurrent", uniform(width**-0.5), (levels, 2 * width, 3 * width))
        present = same_document(self, sequence, self.window).T[:-1]
        own = around(self, "speaker", speaker, self.window).T[:-1] == speaker

        by_side = jnp.unstack(projected.reshape(-1, 2, levels, 3 * width).transpose(1, 2, 0, 3))

        # Working the gates out again costs no more than the memory traffic of keeping them.
        @functools.partial(jax.checkpoint, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable)
        def read(states: tuple[jax.Array, jax.Array], slot: tuple[jax.Array, ...]) -> tuple:
            """A slot belongs to one side, so one GRU step for each level serves both."""
            first, is_own, is_other = slot
            as_own, as_other = (jax.lax.dynamic_slice_in_dim(side, first, count, 1) for side in by_side)
            inputs = jnp.where(is_own, as_own, as_other)
            active = states[0] * is_own, states[1] * is_other
            recurrent = product(jnp.concatenate(active, axis=-1), kernel, product_type())
            gates = jnp.tanh(0.5 * (inputs[..., : 2 * width] + recurrent[..., : 2 * width]))
            reset, update = jnp.split(0.5 + 0.5 * gates, 2, axis=-1)
            candidate = jnp.tanh(inputs[..., 2 * width :] + reset * recurrent[..., 2 * width :])
            new = candidate + update * (active[0] + active[1] - candidate)
            return (jnp.where(is_own, new, states[0]), jnp.where(is_other, new, states[1])), new

        sides = jnp.stack([present & own, present & ~own])
        start = jnp.zeros((levels, count, width))
        memories: jax.Array = jax.lax.scan(
            read, (start, start), (jnp.arange(self.window), *sides[..., None])
        )[1]
        for hop in range(self.hops):
            scores = (memories[:, hop] * query).sum(axis=-1)
            weights = masked_softmax(scores.T, sides.swapaxes(1, 2)).sum(axis=0).T
            query += (weights[..., None] * memories[:, hop + 1]).sum(axis=0)
        return query
