"""A clip's sound as 16 kHz mono, a window at a time."""

import contextlib
import itertools
import math
from collections.abc import Iterator

import av
import numpy as np

from data_pipelines.media.clips import Clip, naming, packets_from, seconds

SAMPLE_RATE = 16_000

_LEAD_IN_SECONDS = 0.5
"""Lossy decoders need some earlier packets before their output is right."""
_SAMPLES_A_BLOCK = 1 << 16
"""Resampling costs mostly by the call, so decoded frames are joined first."""


def sound_windows(clip: Clip, length: int) -> Iterator[np.ndarray]:
    """float32 samples in [-1, 1], `length` at a time and then the rest. Pure silence is left out."""
    pending = np.zeros(0, np.int16)
    for block in _blocks(clip):
        pending = np.concatenate([pending, block])
        while len(pending) >= length:
            window, pending = pending[:length], pending[length:]
            if window.any():
                yield window / np.float32(32768)
    if pending.any():
        yield pending / np.float32(32768)


def _blocks(clip: Clip) -> Iterator[np.ndarray]:
    lead_in = max(0, clip.start - _LEAD_IN_SECONDS)
    with naming(clip.path), contextlib.closing(packets_from(clip.path, "audio", lead_in)) as packets:
        frames = ((frame, packet.stream) for packet in packets for frame in packet.decode())
        first, stream = next(frames, (None, None))
        if first is None or stream is None:
            return
        position = round(seconds(stream, first.pts) * SAMPLE_RATE) if first.pts is not None else 0
        start = round(clip.start * SAMPLE_RATE)
        end = round(clip.end * SAMPLE_RATE) if math.isfinite(clip.end) else math.inf
        for block in _resampled(itertools.chain([first], (frame for frame, _ in frames))):
            yield block[max(0, start - position) : int(min(len(block), max(0, end - position)))]
            position += len(block)
            if position >= end:
                return


def _resampled(frames: Iterator[av.AudioFrame]) -> Iterator[np.ndarray]:
    # Broadcasts change their channels and rate part of the way through.
    for _, run in itertools.groupby(frames, lambda f: (f.format.name, f.layout.name, f.sample_rate)):
        # Only with integer output does FFmpeg scale the mix so that loudness does not grow with channels.
        resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, threads=1)
        for joined in itertools.chain(_joined(run), [None]):
            for frame in resampler.resample(joined):
                yield frame.to_ndarray()[0]


def _joined(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= _SAMPLES_A_BLOCK and (joined := queue.read()):
            yield joined
    if joined := queue.read():
        yield joined
