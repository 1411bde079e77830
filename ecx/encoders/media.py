"""From units' video, sound and subtitles to the features that models take."""

import functools
import json
from collections.abc import Sequence

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.media.clips import Clip, audio_clip, video_clip
from data_pipelines.media.mel import HOP, log_mel
from data_pipelines.media.sound import sound_windows
from data_pipelines.media.views import check_views, read_views
from data_pipelines.records import Unit, canonical
from ecx.encoders.cache import Arrays, FeatureCache
from ecx.encoders.clip import PairedText, is_paired_encoder, tower_config
from ecx.encoders.extraction import extract_each
from ecx.encoders.hardware import encoder_type
from ecx.encoders.hub import Pretrained
from ecx.encoders.images import ImageEncoder
from ecx.encoders.towers import Frozen, Stack
from ecx.encoders.whisper import Whisper

_VERSION = 1
"""Raise it when decoding, cropping or pooling changes, so that cached features are not reused."""
_MEL_LENGTHS = (128, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 1536, 2048)
_CLIP_TEXT_LENGTHS = (16, 32)


def _padded_length(length: int, lengths: Sequence[int], longest: int) -> int:
    """Few shapes are compiled, and an input's shape depends on nothing but itself."""
    return min(each for each in (*lengths, longest) if each >= length)


class VideoFeatures:
    """With no encoder it gives the pictures, `size` a side, for a backbone that is being trained."""

    def __init__(
        self, encoder: str | None, views: Sequence[str], frames: int, precision: str = "auto", size: int = 128
    ):
        check_views(views)
        if frames < 1:
            raise UserError(f"A clip needs at least one frame, not {frames}")
        self._encoder = tower = ImageEncoder(encoder, precision) if encoder else None
        self.pretrained = tower.pretrained if tower else None
        self.width = tower.width if tower else 0
        self._sampling = tuple(views), frames, tower.size if tower else size

    def extract(self, units: Sequence[Unit], cached: bool = False) -> list[Arrays]:
        """Each has "mask" [views, frames], with "features" [views, frames, width] or uint8 "pixels"."""
        tower = self._encoder and (self._encoder.pretrained.fingerprint, self._encoder.dtype)
        cache = FeatureCache("video", _VERSION, tower, self._sampling) if cached else None
        views, frames, size = self._sampling
        mask = np.zeros((len(views), frames), bool)
        absent = self._arrays(np.zeros((*mask.shape, size, size, 3), np.uint8), mask)
        clips = [video_clip(unit) for unit in units]
        return extract_each(clips, Clip.key, self._encode, absent, cache, "video", chunk=1)

    def _encode(self, clip: Clip) -> Arrays:
        return self._arrays(*read_views(clip, *self._sampling))

    def _arrays(self, pixels: np.ndarray, mask: np.ndarray) -> Arrays:
        if self._encoder is None:
            return {"pixels": pixels, "mask": mask}
        features = np.zeros((*mask.shape, self.width), np.float16)
        features[mask] = self._encoder.encode(pixels[mask])
        return {"features": features, "mask": mask}


class AudioFeatures:
    """The mean and standard deviation over time of an early, a middle and the last Whisper layer."""

    def __init__(self, encoder: str, precision: str = "auto"):
        self.pretrained, self._dtype = Pretrained(encoder), encoder_type(precision)
        self._whisper = whisper = Whisper.of(self.pretrained)
        self._tower = Frozen(whisper, functools.partial(whisper.read, self.pretrained), self._dtype)
        self.width = len(whisper.pooled_layers) * 2 * whisper.stack.width
        self._absent = {"features": np.zeros(self.width, np.float16), "mask": np.array(False)}

    def extract(self, units: Sequence[Unit], cached: bool = False) -> list[Arrays]:
        """Each has "features" [width], and "mask" [], which is false where there is no sound."""
        cache = FeatureCache("audio", _VERSION, self.pretrained.fingerprint, self._dtype) if cached else None
        clips = [audio_clip(unit) for unit in units]
        return extract_each(clips, Clip.key, self._encode, self._absent, cache, "audio", chunk=16)

    def _encode(self, clip: Clip) -> Arrays:
        longest, frames = 2 * self._whisper.positions, 0
        sums, squares = np.zeros((2, len(self._whisper.pooled_layers), self._whisper.stack.width))
        for samples in sound_windows(clip, longest * HOP):
            mel = log_mel(samples, self._whisper.bands)
            padded = np.pad(mel, ((0, _padded_length(len(mel), _MEL_LENGTHS, longest) - len(mel)), (0, 0)))
            moments = self._tower(padded[None], np.array([len(mel)], np.int32))
            mean, variance = np.asarray(moments)[0].astype(np.float64).swapaxes(0, 1)
            frames += len(mel)
            sums += len(mel) * mean
            squares += len(mel) * (variance + mean**2)
        if not frames:
            return self._absent
        deviation = np.sqrt(np.maximum(squares / frames - (sums / frames) ** 2, 0))
        features = np.stack([sums / frames, deviation], axis=1).astype(np.float16)
        return {"features": features.ravel(), "mask": np.array(True)}


class PairedTextFeatures:
    """CLIP's or SigLIP's text vector. A long text gets the mean of its windows, weighted by their tokens."""

    def __init__(self, encoder: str, precision: str = "auto"):
        self.pretrained, self._dtype = Pretrained(encoder), encoder_type(precision)
        if not is_paired_encoder(encoder):
            raise UserError(f"{self.pretrained.pinned} is neither a CLIP nor a SigLIP model")
        config, causal = tower_config(self.pretrained, "text"), self.pretrained.config["model_type"] == "clip"
        self.width, self._padding = config["outputs"], 0 if causal else config["pad_token_id"]
        sizes = Stack.of(config), config["vocab_size"], config["max_position_embeddings"], self.width
        self._text = text = PairedText(*sizes, causal)
        self._tower = Frozen(text, functools.partial(text.read, self.pretrained), self._dtype)
        self._tokenizer = self.pretrained.tokenizer()
        if not causal and (
            padding := json.loads(self.pretrained.file("tokenizer.json").read_bytes())["padding"]
        ):
            self._padding = padding["pad_id"]

    def extract(self, texts: Sequence[str], cached: bool = False) -> list[Arrays]:
        """Each has "features" [width], which are zeros for an empty text."""
        cache = FeatureCache("paired", _VERSION, self.pretrained.fingerprint, self._dtype) if cached else None
        absent = {"features": np.zeros(self.width, np.float16)}
        plain = [canonical(text) or None for text in texts]
        return extract_each(plain, str.encode, self._encode, absent, cache, "text", chunk=16)

    def _encode(self, text: str) -> Arrays:
        causal, longest = self._text.causal, self._text.positions
        first = self._tokenizer.encode(text, add_special_tokens=False)
        first.truncate(longest - self._tokenizer.num_special_tokens_to_add(False))
        first = self._tokenizer.post_process(first)
        total, tokens = np.zeros(self.width), 0
        for ids in (window.ids for window in (first, *first.overflowing)):
            length = _padded_length(len(ids), _CLIP_TEXT_LENGTHS if causal else (), longest)
            padded = np.array([ids + [self._padding] * (length - len(ids))], np.int32)
            last = np.array([(len(ids) if causal else length) - 1], np.int32)
            total += len(ids) * np.asarray(self._tower(padded, last))[0]
            tokens += len(ids)
        return {"features": (total / tokens).astype(np.float16)}
