"""Whisper's encoder (Radford et al. 2022), run on a sound's real length instead of 30 seconds."""

import math

import einops
import jax
import jax.numpy as jnp
from flax import linen as nn

from data_pipelines.errors import UserError
from ecx.encoders.hub import Params, Pretrained, Tensors
from ecx.encoders.towers import Stack
from ecx.layers.dense import Dense
from ecx.layers.transformer import ACTIVATIONS

_BLOCK_NAMES = {
    "qkv": "self_attn.q_proj self_attn.k_proj self_attn.v_proj",
    "attention_out": "self_attn.out_proj",
    "attention_norm": "self_attn_layer_norm",
    "expand": "fc1",
    "contract": "fc2",
    "feed_forward_norm": "final_layer_norm",
}
_STRIDES = {"conv1": 1, "conv2": 2}


class Whisper(nn.Module):
    stack: Stack
    bands: int
    positions: int

    @classmethod
    def of(cls, pretrained: Pretrained) -> "Whisper":
        config = pretrained.config
        if config.get("model_type") != "whisper":
            raise UserError(f"{pretrained.pinned} is not a Whisper model, such as openai/whisper-tiny")
        sizes = (config[key] for key in ("d_model", "encoder_layers", "encoder_attention_heads"))
        width, layers, heads = sizes
        activation = config.get("activation_function", "gelu")
        stack = Stack(width, layers, heads, config["encoder_ffn_dim"], activation, 1e-5)
        return cls(stack, config["num_mel_bins"], config["max_source_positions"])

    @property
    def pooled_layers(self) -> list[int]:
        """Counted from 1. Early layers hold the voice and late ones the words."""
        return sorted({math.ceil(self.stack.layers * depth) for depth in (0.25, 0.5, 1)})

    @nn.compact
    def __call__(self, mel: jax.Array, frames: jax.Array) -> jax.Array:
        """[sounds, length, bands] to the mean and variance over time, [sounds, pooled layers, 2, width].

        `frames` holds each sound's real length, which is even. The padding after it has no effect.
        """
        stack, states = self.stack, mel
        real = jnp.arange(mel.shape[1]) < frames[:, None]
        for name, stride in _STRIDES.items():
            # A product over three shifted copies, which is faster than XLA's convolution on a CPU.
            padded = jnp.pad(jnp.where(real[..., None], states, 0), ((0, 0), (1, 1), (0, 0)))
            taps = [padded[:, shift : shift + mel.shape[1] : stride] for shift in range(3)]
            states = ACTIVATIONS["gelu"](Dense(stack.width, name=name)(jnp.concatenate(taps, axis=-1)))
        real = real[:, ::2]
        positions = self.param("positions", nn.initializers.zeros, (self.positions, stack.width))
        states += positions[: states.shape[1]]
        levels = []
        for index in range(stack.layers):
            states = stack.block(pre_norm=True, name=f"block{index}")(states, real[:, None])
            levels.append(states)
        levels[-1] = stack.norm("final_norm")(states)
        return jnp.stack([_moments(levels[layer - 1], real) for layer in self.pooled_layers], axis=1)

    @nn.nowrap
    def read(self, pretrained: Pretrained) -> Params:
        tensors = Tensors(pretrained, "conv1.weight")
        params = {name: tensors.dense(name) for name in _STRIDES}
        for layer in params.values():
            layer["kernel"] = einops.rearrange(layer["kernel"], "tap c d -> (tap c) d")
        return {
            **params,
            "positions": tensors["embed_positions.weight"],
            **self.stack.read(tensors, "layers", _BLOCK_NAMES),
            "final_norm": tensors.norm("layer_norm"),
        }


def _moments(states: jax.Array, real: jax.Array) -> jax.Array:
    weights = (real / real.sum(axis=1, keepdims=True))[:, None]
    mean = weights @ states
    return jnp.concatenate([mean, weights @ (states - mean) ** 2], axis=1)
