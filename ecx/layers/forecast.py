"""Where the reply's emotion will lie among the anchors."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from ecx.layers.dense import Dense
from ecx.layers.memory import around, same_document

TURNS_BACK = 8


class Forecaster(nn.Module):
    """People mostly stay as they were, so the reply starts from the last turn of another party."""

    @nn.compact
    def __call__(self, embeddings: jax.Array, sequence: jax.Array, speaker: jax.Array) -> jax.Array:
        """[turns, width] to [turns, width]."""
        by_another = around(self, "speaker", speaker, TURNS_BACK) != speaker[:, None]
        by_another &= same_document(self, sequence, TURNS_BACK)
        recency = by_another * np.arange(1, TURNS_BACK + 2)
        latest = by_another & (recency == recency.max(axis=1, keepdims=True))
        other = (around(self, "embeddings", embeddings, TURNS_BACK) * latest[..., None]).sum(axis=1)
        own_share, other_share = self.param("shares", lambda _: jnp.float32([0.3, 0.5]))
        change = Dense(embeddings.shape[-1], kernel_init=nn.initializers.zeros, name="change")
        return (
            own_share * embeddings
            + other_share * other
            + change(jnp.concatenate([embeddings, other], axis=-1))
        )
