"""SLSN's local pair searcher."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from ecx.layers.dense import project
from ecx.layers.lstm import lstm_weights, run_lstms
from ecx.layers.pooling import take
from ecx.layers.transformer import masked_softmax

_ANCHORS_A_PASS = 48


class LocalSearcher(nn.Module):
    """Rescales the other net's states around an anchor by attention, and tags them with a BiLSTM."""

    size: int
    window: int

    @nn.compact
    def __call__(
        self, own: jax.Array, other: jax.Array, sequence: jax.Array, anchors: jax.Array
    ) -> jax.Array:
        """States are [time, lanes, width]. Returns [time, lanes, 2 window + 1, 2], valid at the anchors."""
        forward, backward = (
            lstm_weights(self, name, own.shape[-1], self.size) for name in ("forward", "backward")
        )
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (2 * self.size, 2))
        bias = self.param("bias", nn.initializers.zeros, (2,))
        count, lanes = sequence.size, sequence.shape[1]
        offsets = jnp.arange(-self.window, self.window + 1)[:, None] * lanes
        sequence = sequence.reshape(-1)

        def search(units: jax.Array) -> jax.Array:
            cells = units + offsets
            inside = (cells >= 0) & (cells < count) & (sequence[cells % count] == sequence[units])
            window = take(other, jnp.where(inside, cells, -1))
            attention = masked_softmax((window * take(own, units)).sum(axis=-1).T, inside.T).T
            scaled = window * attention[..., None]
            states = run_lstms([(forward, scaled, False), (backward, scaled, True)], jnp.zeros(cells.shape))
            return (project(jnp.concatenate(states, axis=-1), kernel) + bias).swapaxes(0, 1)

        if jax.default_backend() != "cpu":
            return search(jnp.arange(count)).reshape(*anchors.shape, -1, 2)

        # About one clause in ten is an anchor. A CPU takes those first, and skips passes that have none.
        wanted = anchors.reshape(-1) & (sequence >= 0)
        order = jnp.argsort(~wanted)
        passes = jnp.pad(order, (0, -count % _ANCHORS_A_PASS), mode="edge").reshape(-1, _ANCHORS_A_PASS)
        nothing = jnp.zeros((_ANCHORS_A_PASS, len(offsets), 2))

        @jax.checkpoint
        def search_if_wanted(units: jax.Array) -> jax.Array:
            return jax.lax.cond(wanted[units[0]], search, lambda _: nothing, units)

        logits = jax.lax.map(search_if_wanted, passes).reshape(-1, len(offsets), 2)[jnp.argsort(order)]
        return jnp.where(wanted[:, None, None], logits, 0).reshape(*anchors.shape, -1, 2)
