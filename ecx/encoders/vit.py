"""The vision transformer (Dosovitskiy et al. 2021), and the patch embedding that CLIP and SigLIP share."""

from typing import Any

import einops
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from ecx.encoders.hub import Params, Pretrained, Tensors
from ecx.encoders.towers import Stack
from ecx.layers.dense import Dense

VIT_DEFAULTS: dict[str, Any] = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "image_size": 224,
    "patch_size": 16,
}
"""A configuration file may leave out whatever equals transformers' defaults."""

_BLOCK_NAMES = {
    "qkv": "attention.attention.query attention.attention.key attention.attention.value",
    "attention_out": "attention.output.dense",
    "attention_norm": "layernorm_before",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "feed_forward_norm": "layernorm_after",
}


class Patches(nn.Module):
    width: int
    side: int
    class_token: bool

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        patches = einops.rearrange(pixels, "n (h y) (w x) c -> n (h w) (y x c)", y=self.side, x=self.side)
        states = Dense(self.width, name="projection")(patches)
        if self.class_token:  # Its own vector is folded into the first position's.
            states = jnp.pad(states, ((0, 0), (1, 0), (0, 0)))
        return states + self.param("positions", nn.initializers.normal(0.02), states.shape[1:])


def read_patches(projection: Params, positions: np.ndarray, class_token: np.ndarray | None = None) -> Params:
    """`projection` is the convolution as `Tensors.dense` reads it."""
    if class_token is not None:
        positions = np.concatenate([positions[:1] + class_token.ravel(), positions[1:]])
    kernel = einops.rearrange(projection["kernel"], "x y c d -> (y x c) d")
    return {"projection": {**projection, "kernel": kernel}, "positions": positions}


class ViT(nn.Module):
    stack: Stack
    patch: int

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        """[pictures, size, size, 3] in [0, 1] to the class token's state."""
        states = Patches(self.stack.width, self.patch, class_token=True, name="patches")(2 * pixels - 1)
        return self.stack.norm("final_norm")(self.stack.run(states)[:, 0])

    @nn.nowrap
    def read(self, pretrained: Pretrained) -> Params:
        tensors = Tensors(pretrained, "embeddings.cls_token")
        projection = tensors.dense("embeddings.patch_embeddings.projection")
        positions, class_token = tensors["embeddings.position_embeddings"][0], tensors["embeddings.cls_token"]
        return {
            "patches": read_patches(projection, positions, class_token),
            **self.stack.read(tensors, "encoder.layer", _BLOCK_NAMES),
            "final_norm": tensors.norm("layernorm"),
        }
