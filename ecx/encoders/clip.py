"""The paired image and text towers of CLIP (Radford et al. 2021) and SigLIP (Zhai et al. 2023)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from ecx.encoders.hub import Params, Pretrained, Tensors
from ecx.encoders.towers import Stack
from ecx.encoders.vit import VIT_DEFAULTS, Patches, read_patches
from ecx.layers.dense import Dense
from ecx.layers.transformer import ACTIVATIONS, attend

PAIRED_FAMILIES = ("clip", "siglip")

_CLIP = VIT_DEFAULTS | {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5, "patch_size": 32}
_SIGLIP = VIT_DEFAULTS | {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}
_CLIP_TEXT = {"hidden_size": 512, "num_attention_heads": 8, "intermediate_size": 2048}
_DEFAULTS = {
    ("clip", "vision"): _CLIP,
    ("clip", "text"): _CLIP | _CLIP_TEXT | {"max_position_embeddings": 77, "vocab_size": 49408},
    ("siglip", "vision"): _SIGLIP,
    ("siglip", "text"): _SIGLIP | {"max_position_embeddings": 64, "vocab_size": 32000, "pad_token_id": 1},
}
_BLOCK_NAMES = {
    "qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
    "attention_out": "self_attn.out_proj",
    "attention_norm": "layer_norm1",
    "expand": "mlp.fc1",
    "contract": "mlp.fc2",
    "feed_forward_norm": "layer_norm2",
}
_CLIP_MEAN = np.array([0.48145466, 0.4578275, 0.40821073], np.float32)
_CLIP_DEVIATION = np.array([0.26862954, 0.26130258, 0.27577711], np.float32)


def is_paired_encoder(name: str) -> bool:
    """Whether it has both an image and a text tower."""
    return Pretrained(name).config.get("model_type") in PAIRED_FAMILIES


def tower_config(pretrained: Pretrained, tower: str) -> dict[str, Any]:
    """The settings of the "vision" or "text" tower. Under "outputs" is the width of its result."""
    whole = pretrained.config
    config: dict[str, Any] = _DEFAULTS[whole["model_type"], tower] | (whole.get(f"{tower}_config") or {})
    if whole["model_type"] == "clip":
        return config | {"outputs": whole.get("projection_dim", 512)}
    return config | {"outputs": config.get("projection_size") or config["hidden_size"]}


class ClipImage(nn.Module):
    stack: Stack
    patch: int
    outputs: int

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        """[pictures, size, size, 3] in [0, 1] to [pictures, outputs]."""
        patches = Patches(self.stack.width, self.patch, class_token=True, name="patches")
        states = self.stack.run(
            self.stack.norm("first_norm")(patches((pixels - _CLIP_MEAN) / _CLIP_DEVIATION))
        )
        return Dense(self.outputs, name="projection")(self.stack.norm("final_norm")(states[:, 0]))

    @nn.nowrap
    def read(self, pretrained: Pretrained) -> Params:
        tensors = Tensors(pretrained)
        return _read_vision(self.stack, tensors, tensors["vision_model.embeddings.class_embedding"]) | {
            "first_norm": tensors.norm("vision_model.pre_layrnorm"),  # sic
            "projection": tensors.dense("visual_projection"),
        }


class SiglipImage(nn.Module):
    stack: Stack
    patch: int

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        """[pictures, size, size, 3] in [0, 1] to [pictures, width], pooled by a learned query."""
        stack, width = self.stack, self.stack.width
        states = Patches(width, self.patch, class_token=False, name="patches")(2 * pixels - 1)
        states = stack.norm("final_norm")(stack.run(states))
        query = jnp.broadcast_to(self.param("query", nn.initializers.zeros, (width,)), states[:, :1].shape)
        keys, values = jnp.split(Dense(2 * width, name="keys_values")(states), 2, axis=-1)
        pooled = Dense(width, name="attention_out")(attend(query, keys, values, stack.heads, None)[:, 0])
        hidden = Dense(stack.hidden, name="expand")(stack.norm("pooled_norm")(pooled))
        return pooled + Dense(width, name="contract")(ACTIVATIONS[stack.activation](hidden))

    @nn.nowrap
    def read(self, pretrained: Pretrained) -> Params:
        tensors, head, width = Tensors(pretrained), "vision_model.head.", self.stack.width
        weight, bias = tensors[f"{head}attention.in_proj_weight"], tensors[f"{head}attention.in_proj_bias"]
        names = {
            "attention_out": "attention.out_proj",
            "pooled_norm": "layernorm",
            "expand": "mlp.fc1",
            "contract": "mlp.fc2",
        }
        return {
            **_read_vision(self.stack, tensors),
            **tensors.block(head, names),
            # The probe is the same for every picture, so it is projected once.
            "query": weight[:width] @ tensors[f"{head}probe"].ravel() + bias[:width],
            "keys_values": {"kernel": weight[width:].T, "bias": bias[width:]},
        }


def _read_vision(stack: Stack, tensors: Tensors, class_token: np.ndarray | None = None) -> Params:
    projection = tensors.dense("vision_model.embeddings.patch_embedding")
    positions = tensors["vision_model.embeddings.position_embedding.weight"]
    return {
        "patches": read_patches(projection, positions, class_token),
        **stack.read(tensors, "vision_model.encoder.layers", _BLOCK_NAMES),
        "final_norm": tensors.norm("vision_model.post_layernorm"),
    }


class PairedText(nn.Module):
    stack: Stack
    vocabulary: int
    positions: int
    outputs: int
    causal: bool
    """CLIP is causal, so padding does not matter. SigLIP must see all its positions, padding included."""

    @nn.compact
    def __call__(self, ids: jax.Array, last: jax.Array) -> jax.Array:
        """`ids` is [texts, length]; each text is read off at its position in `last`."""
        stack, (texts, length), initial = self.stack, ids.shape, nn.initializers.normal(0.02)
        tokens = jnp.asarray(self.param("tokens", initial, (self.vocabulary, stack.width)))
        states = tokens[ids] + self.param("positions", initial, (self.positions, stack.width))[:length]
        states = stack.run(states, jnp.tri(length, dtype=bool)[None] if self.causal else None)
        return Dense(self.outputs, name="projection")(
            stack.norm("final_norm")(states[jnp.arange(texts), last])
        )

    @nn.nowrap
    def read(self, pretrained: Pretrained) -> Params:
        tensors = Tensors(pretrained)
        return {
            "tokens": tensors["text_model.embeddings.token_embedding.weight"],
            "positions": tensors["text_model.embeddings.position_embedding.weight"],
            **self.stack.read(tensors, "text_model.encoder.layers", _BLOCK_NAMES),
            "final_norm": tensors.norm("text_model.final_layer_norm"),
            "projection": tensors.dense("text_projection" if self.causal else "text_model.head"),
        }
