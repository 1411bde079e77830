"""Whisper's log-mel spectrogram, for the real length of a sound."""

import functools

import numpy as np
import scipy.fft
import scipy.sparse

from data_pipelines.media.sound import SAMPLE_RATE

HOP = 160
_WINDOW = 400
_HANN = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)
_DECADES_KEPT = 8

# Slaney's scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
_KNEE_HERTZ, _KNEE_MEL, _LOG_STEP = 1000, 15, np.log(6.4) / 27


def log_mel(samples: np.ndarray, bands: int) -> np.ndarray:
    """[frames, bands]. The frames are an even number, since the encoder takes them in twos."""
    padded = np.pad(np.pad(samples, (0, -len(samples) % (2 * HOP))), _WINDOW // 2, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::HOP][:-1]
    power = np.abs(scipy.fft.rfft(windows * _HANN)) ** 2
    levels = np.log10(np.maximum(_filters(bands) @ power.T, 1e-10)).T
    return (np.maximum(levels, levels.max() - _DECADES_KEPT) + 4) / 4


@functools.cache
def _filters(bands: int) -> scipy.sparse.csr_array:
    """Triangles of equal area. Sparse, which keeps BLAS's spinning threads away from the encoder's cores."""
    mels = np.linspace(0, _KNEE_MEL + np.log(SAMPLE_RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, bands + 2)
    edges = _KNEE_HERTZ * np.where(mels < _KNEE_MEL, mels / _KNEE_MEL, np.exp(_LOG_STEP * (mels - _KNEE_MEL)))
    low, centre, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hertz = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre)).clip(0)
    return scipy.sparse.csr_array((triangles * 2 / (high - low)).astype(np.float32))
