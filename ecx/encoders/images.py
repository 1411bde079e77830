"""Runs whichever frozen image tower a checkpoint holds."""

import functools

import jax
import numpy as np

from data_pipelines.errors import UserError
from ecx.encoders.clip import PAIRED_FAMILIES, ClipImage, SiglipImage, tower_config
from ecx.encoders.hardware import encoder_type
from ecx.encoders.hub import Pretrained
from ecx.encoders.resnet import RESNET_WIDTH, ResNet18, is_resnet18, read_resnet18
from ecx.encoders.towers import Frozen, Stack
from ecx.encoders.vit import VIT_DEFAULTS, ViT

_RESNET_SIZE = 224
_CPU_BATCHES = (4, 1)
"""Larger batches fall out of a CPU's cache, and with these two sizes nothing is padding."""
_ACCELERATOR_BATCHES = (48, 16)


class ImageEncoder:
    def __init__(self, name: str, precision: str = "auto"):
        self.pretrained = pretrained = Pretrained(name)
        if is_resnet18(pretrained):
            # XLA's convolutions gain nothing from bfloat16 on a CPU, and use TensorFloat-32 on a GPU.
            self.dtype, self.size, self.width = "float32", _RESNET_SIZE, RESNET_WIDTH
            self._tower = Frozen(ResNet18(True), functools.partial(read_resnet18, pretrained), self.dtype)
            return
        family = pretrained.config.get("model_type")
        if family not in ("vit", *PAIRED_FAMILIES):
            raise UserError(
                f"{pretrained.pinned} is not an image encoder that ecx reads: "
                "ViT, CLIP, SigLIP or timm's ResNet-18"
            )
        config = VIT_DEFAULTS | pretrained.config if family == "vit" else tower_config(pretrained, "vision")
        stack, patch = Stack.of(config), config["patch_size"]
        self.dtype, self.size = encoder_type(precision), config["image_size"]
        self.width = config.get("outputs", stack.width)
        module: ViT | ClipImage | SiglipImage
        if family == "clip":
            module = ClipImage(stack, patch, self.width)
        else:
            module = ViT(stack, patch) if family == "vit" else SiglipImage(stack, patch)
        self._tower = Frozen(module, functools.partial(module.read, pretrained), self.dtype)

    def encode(self, pictures: np.ndarray) -> np.ndarray:
        """uint8 [pictures, size, size, 3] to float32 [pictures, width]."""
        large, small = _CPU_BATCHES if jax.default_backend() == "cpu" else _ACCELERATOR_BATCHES
        outputs, done = [np.zeros((0, self.width), np.float32)], 0
        while left := len(pictures) - done:
            count = large if left >= large else small
            batch = pictures[done : done + count]
            padded = np.pad(batch, ((0, count - len(batch)), (0, 0), (0, 0), (0, 0)))
            outputs.append(np.asarray(self._tower(padded))[: len(batch)])
            done += len(batch)
        return np.concatenate(outputs)
