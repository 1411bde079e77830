"""ResNet-18 (He et al. 2016), from scratch or with timm's weights."""

import functools

import jax
import numpy as np
from flax import linen as nn

from data_pipelines.errors import UserError
from ecx.encoders.convolution import NormedConvolution
from ecx.encoders.hub import Params, Pretrained, Tensors

RESNET_WIDTH = 512

_BLOCKS = [(f"layer{stage + 1}.{index}", 64 << stage) for stage in range(4) for index in range(2)]
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_BATCH_NORM_EPSILON = 1e-5


class ResNet18(nn.Module):
    pretrained: bool = False
    """Whether it takes the weights of `read_resnet18`. Otherwise it has group norm."""

    @nn.compact
    def __call__(self, pixels: jax.Array) -> jax.Array:
        """[pictures, height, width, 3] in [0, 1] to [pictures, 512]."""
        layer = functools.partial(NormedConvolution, folded=self.pretrained)
        states = nn.relu(layer(64, (7, 7), 2, name="stem")((pixels - _MEAN) / _DEVIATION))
        states = nn.max_pool(states, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for block, width in _BLOCKS:
            widens = width != states.shape[-1]
            change = nn.relu(layer(width, (3, 3), 2 if widens else 1, name=_name(block, "first"))(states))
            change = layer(width, (3, 3), name=_name(block, "second"))(change)
            if widens:
                states = layer(width, (1, 1), 2, name=_name(block, "shortcut"))(states)
            states = nn.relu(states + change)
        return states.mean(axis=(1, 2))


def is_resnet18(pretrained: Pretrained) -> bool:
    return pretrained.config.get("architecture") == "resnet18"


def read_resnet18(pretrained: Pretrained) -> Params:
    """The `params` of `ResNet18(pretrained=True)`."""
    if not is_resnet18(pretrained):
        raise UserError(f"{pretrained.pinned} is not a ResNet-18 from timm, such as timm/resnet18.a1_in1k")
    tensors = Tensors(pretrained)

    def fold(convolution: str, norm: str) -> Params:
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
        return {
            "convolution": {"kernel": tensors[f"{convolution}.weight"].transpose(2, 3, 1, 0)},
            "scale": scale,
            "shift": tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"],
        }

    params = {"stem": fold("conv1", "bn1")}
    for block, _ in _BLOCKS:
        params[_name(block, "first")] = fold(f"{block}.conv1", f"{block}.bn1")
        params[_name(block, "second")] = fold(f"{block}.conv2", f"{block}.bn2")
        if f"{block}.downsample.0.weight" in tensors:
            params[_name(block, "shortcut")] = fold(f"{block}.downsample.0", f"{block}.downsample.1")
    return params


def _name(block: str, part: str) -> str:
    return f"{block.replace('.', '_')}_{part}"
