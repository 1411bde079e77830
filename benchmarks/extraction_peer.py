"""Feature extraction on PyTorch and transformers, with ecx's own decoding so that this work is equal."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import safetensors.torch
import torch
import transformers
from torch.nn import functional
from transformers.utils.constants import (
    IMAGENET_DEFAULT_MEAN,
    IMAGENET_DEFAULT_STD,
    OPENAI_CLIP_MEAN,
    OPENAI_CLIP_STD,
)

from data_pipelines.media.clips import audio_clip, video_clip
from data_pipelines.media.mel import HOP, log_mel
from data_pipelines.media.sound import sound_windows
from data_pipelines.media.views import read_views
from data_pipelines.records import Unit
from ecx.encoders.extraction import worker_count
from ecx.encoders.hub import Pretrained

_STATISTICS = {
    "clip": (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD),
    "resnet18": (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
}
_SORTED_TOGETHER = 64


def _read_ahead(read: Callable[[Unit], Any], units: Sequence[Unit], ahead: int) -> Iterator[Any]:
    with ThreadPoolExecutor(worker_count()) as pool:
        running: deque[Future] = deque()
        for unit in units:
            running.append(pool.submit(read, unit))
            if len(running) > ahead:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _resnet18(weights: dict[str, torch.Tensor], dtype: torch.dtype, device: str) -> Callable:
    """Channels last, with each batch norm fused into its convolution."""
    fused = {}
    for name in (key.removesuffix(".weight") for key, value in weights.items() if value.ndim == 4):
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        mean, variance, scale, shift = (
            weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        kernel, bias = torch.nn.utils.fuse_conv_bn_weights(
            weights[f"{name}.weight"], None, mean, variance, 1e-5, scale, shift
        )
        fused[name] = kernel.to(device, dtype, memory_format=torch.channels_last), bias.to(device, dtype)

    def convolve(name: str, states: torch.Tensor, stride: int = 1) -> torch.Tensor:
        return functional.conv2d(states, *fused[name], stride, fused[name][0].shape[-1] // 2)

    def forward(pixels: torch.Tensor) -> torch.Tensor:
        states = functional.max_pool2d(convolve("conv1", pixels, 2).relu_(), 3, 2, 1)
        for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
            stride = 2 if f"{block}.downsample.0" in fused else 1
            change = convolve(f"{block}.conv2", convolve(f"{block}.conv1", states, stride).relu_())
            states = change.add_(
                convolve(f"{block}.downsample.0", states, 2) if stride == 2 else states
            ).relu_()
        return states.mean((2, 3))

    return forward


class TorchImages:
    def __init__(self, name: str, dtype: torch.dtype = torch.float32, batch: int = 8, device: str = "cpu"):
        pretrained = Pretrained(name)
        family = pretrained.config.get("model_type") or pretrained.config["architecture"]
        self._dtype, self._batch, self._device = dtype, batch, device
        self._mean, self._deviation = 255 * torch.tensor(_STATISTICS.get(family, (0.5, 0.5)), device=device)
        if family == "resnet18":
            weights = safetensors.torch.load_file(pretrained.file("model.safetensors"))
            self._size, self._forward = 224, _resnet18(weights, dtype, device)
        elif family == "vit":
            model = transformers.ViTModel.from_pretrained(name, dtype=dtype, add_pooling_layer=False).to(
                device
            )
            self._size, self._forward = model.config.image_size, lambda x: model(x).last_hidden_state[:, 0]
        else:
            model = transformers.AutoModel.from_pretrained(name, dtype=dtype).to(device)
            self._size = model.config.vision_config.image_size
            self._forward = lambda x: model.get_image_features(x).pooler_output

    @torch.inference_mode()
    def encode(self, pictures: np.ndarray) -> np.ndarray:
        outputs = []
        for batch in torch.from_numpy(pictures).to(self._device).split(self._batch):
            pixels = ((batch - self._mean) / self._deviation).to(self._dtype).permute(0, 3, 1, 2)
            outputs.append(self._forward(pixels))
        return torch.cat(outputs).float().cpu().numpy()

    def extract(self, units: Sequence[Unit], views: Sequence[str], frames: int) -> list[np.ndarray]:
        """For each clip, the features of the pictures that exist."""

        def read(unit: Unit) -> np.ndarray:
            pixels, mask = read_views(video_clip(unit), views, frames, self._size)  # type: ignore[arg-type]
            return pixels[mask]

        return [self.encode(pictures) for pictures in _read_ahead(read, units, 2 * worker_count())]


class TorchAudio:
    """transformers' Whisper insists on 30 seconds. Unless `stock`, its layers are run on the real length."""

    def __init__(
        self,
        name: str,
        dtype: torch.dtype = torch.float32,
        batch: int = 8,
        device: str = "cpu",
        stock: bool = False,
    ):
        self._encoder = transformers.WhisperModel.from_pretrained(name, dtype=dtype).encoder.to(device)
        self._dtype, self._batch, self._device, self._stock = dtype, batch, device, stock
        self._longest = 2 * self._encoder.config.max_source_positions

    def extract(self, units: Sequence[Unit]) -> list[np.ndarray]:
        def read(unit: Unit) -> list[np.ndarray]:
            windows = sound_windows(audio_clip(unit), self._longest * HOP)  # type: ignore[arg-type]
            return [log_mel(window, self._encoder.config.num_mel_bins) for window in windows]

        features, clips = [], _read_ahead(read, units, _SORTED_TOGETHER)
        while group := list(itertools.islice(clips, _SORTED_TOGETHER)):
            windows = sorted(
                ((i, mel) for i, mels in enumerate(group) for mel in mels), key=lambda w: len(w[1])
            )
            totals: list[Any] = [0] * len(group)
            for first in range(0, len(windows), self._batch):
                owners, mels = zip(*windows[first : first + self._batch], strict=True)
                for owner, sums in zip(owners, self._sums(mels), strict=True):
                    totals[owner] += sums / sum(len(mel) // 2 for mel in group[owner])
            for mean, square in totals:
                features.append(np.stack([mean, np.sqrt(np.maximum(square - mean**2, 0))], axis=1).ravel())
        return features

    @torch.inference_mode()
    def _sums(self, mels: Sequence[np.ndarray]) -> np.ndarray:
        """Of the states and of their squares over time: [windows, 2, layers, width]."""
        encoder, length = self._encoder, self._longest if self._stock else len(mels[-1])
        padded = np.stack([np.pad(mel, ((0, length - len(mel)), (0, 0))).T for mel in mels])
        real = torch.tensor(np.arange(length) < [[len(mel)] for mel in mels], device=self._device)[:, None]
        states = functional.gelu(encoder.conv1(torch.from_numpy(padded).to(self._device, self._dtype))) * real
        states = functional.gelu(encoder.conv2(states)).mT + encoder.embed_positions.weight[: length // 2]
        states, real = states.contiguous(), real[..., ::2]
        visible = None if self._stock or len(mels[0]) == length else real[:, None]
        levels = [states := layer(states, visible) for layer in encoder.layers]
        levels[-1] = encoder.layer_norm(states)
        pooled = [
            levels[layer - 1].float() for layer in sorted({-(-len(levels) // part) for part in (4, 2, 1)})
        ]
        sums = [torch.cat([real.float() @ level**power for level in pooled], dim=1) for power in (1, 2)]
        return torch.stack(sums, dim=1).double().cpu().numpy()
