"""Raw clips to features, in ecx and on PyTorch; and ecx's peak memory.

python -m benchmarks.extraction audio openai/whisper-tiny clips/*.mp3
python -m benchmarks.extraction video google/siglip-base-patch16-224 clips/*.mp4 [--memory]
"""

import argparse
import functools
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import av
import jax
import numpy as np

from data_pipelines.media.views import VIEWS
from data_pipelines.records import Unit
from ecx.encoders.media import AudioFeatures, VideoFeatures

_PEER_BATCHES = {"video": (4, 16), "audio": (4, 16, 64)}
_TRIAL_CLIPS = {"video": 2, "audio": 64}
_MEMORY_CASES = ((16, 4), (128, 4), (4, 30), (4, 300))
"""Clips, and seconds in each."""


def _features(kind: str, encoder: str, frames: int) -> VideoFeatures | AudioFeatures:
    return VideoFeatures(encoder, VIEWS, frames) if kind == "video" else AudioFeatures(encoder)


def _seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _fastest_peer(kind: str, encoder: str, units: Sequence[Unit], frames: int) -> tuple[dict, Callable]:
    """Tries each number type and batch size on a few clips."""
    import torch

    from benchmarks.extraction_peer import TorchAudio, TorchImages

    device = "cpu" if jax.default_backend() == "cpu" else "cuda"
    trials = []
    for dtype in (torch.bfloat16, torch.float32 if device == "cpu" else torch.float16):
        for batch in _PEER_BATCHES[kind]:
            run: Callable
            if kind == "video":
                images = TorchImages(encoder, dtype, batch, device)
                run = functools.partial(images.extract, views=VIEWS, frames=frames)
            else:
                run = TorchAudio(encoder, dtype, batch, device).extract
            trial = functools.partial(run, units[: _TRIAL_CLIPS[kind]])
            trials.append(
                (
                    min(_seconds(trial) for _ in range(2)),
                    {"dtype": dtype, "batch": batch, "device": device},
                    run,
                )
            )
            trials = [min(trials, key=lambda each: each[0])]
    return trials[0][1:]


def compare(
    kind: str, encoder: str, paths: Sequence[str], frames: int = 8, repeats: int = 3
) -> dict[str, Any]:
    """Median seconds for all the clips, timed in turns and without the cache. `kind` is video or audio."""
    units = [Unit(video=path) if kind == "video" else Unit(audio=path) for path in paths]
    ours = functools.partial(_features(kind, encoder, frames).extract, units, cached=False)
    first = _seconds(ours)
    setting, peer = _fastest_peer(kind, encoder, units, frames)
    # One more pass of each warms the peer's remaining shapes, and shows that both compute the same.
    found = np.concatenate([arrays["features"][arrays["mask"]] for arrays in ours()]).astype(np.float32)
    expected = np.vstack(peer(units))
    cosines = (found * expected).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(expected, axis=1)
    timings = [(_seconds(ours), _seconds(lambda: peer(units))) for _ in range(repeats)]
    ecx_seconds, peer_seconds = map(statistics.median, zip(*timings, strict=True))
    result: dict[str, Any] = {
        "clips": len(units),
        "ecx_seconds": ecx_seconds,
        "ecx_loading_and_compiling_seconds": first - ecx_seconds,
        "peer": " ".join(f"{key}={value}" for key, value in setting.items()),
        "peer_seconds": peer_seconds,
        "speedup": peer_seconds / ecx_seconds,
        "lowest_cosine": float(cosines.min()),
    }
    if kind == "audio":
        result["peer_padded_to_30_seconds"] = _padded_peer_seconds(encoder, units, setting)
    return result


def _padded_peer_seconds(encoder: str, units: Sequence[Unit], setting: dict[str, Any]) -> float:
    """What Whisper costs as transformers ships it, scaled up from a few clips."""
    from benchmarks.extraction_peer import TorchAudio

    peer, few = TorchAudio(encoder, **setting, stock=True), units[:8]
    return min(_seconds(lambda: peer.extract(few)) for _ in range(2)) * len(units) / len(few)


def peak_memory(kind: str, encoder: str, path: str, frames: int = 8) -> list[dict[str, int]]:
    """Each case runs in a new process, on stretches of `path` played in a loop."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        looped = str(Path(folder) / "looped.mkv")
        _write_loop(path, kind, looped, max(clips + length for clips, length in _MEMORY_CASES))
        for clips, length in _MEMORY_CASES:
            units = [Unit(video=looped, start=start, end=start + length) for start in range(clips)]
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                megabytes = process.submit(_peak_megabytes, kind, encoder, frames, units).result()
            rows.append({"clips": clips, "clip_seconds": length, "peak_megabytes": megabytes})
    return rows


def _peak_megabytes(kind: str, encoder: str, frames: int, units: Sequence[Unit]) -> int:
    _features(kind, encoder, frames).extract(units, cached=False)
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 20
    # Linux's rusage would include the peak of the parent process.
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10


def _write_loop(source: str, kind: str, target: str, seconds: float) -> None:
    with av.open(target, "w") as looped:
        copy, offset, elapsed = None, 0, 0.0
        while elapsed < seconds:
            with av.open(source) as media:
                stream = getattr(media.streams, kind)[0]
                copy = copy or looped.add_stream_from_template(stream)
                packets = [packet for packet in media.demux(stream) if packet.size]
                span = sum(packet.duration for packet in packets)
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, copy
                    looped.mux(packet)
                offset += span
                elapsed = float(offset * stream.time_base)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("video", "audio"))
    parser.add_argument("encoder")
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="measure memory instead, on the first file")
    options = parser.parse_args()
    if options.memory:
        print(json.dumps(peak_memory(options.kind, options.encoder, options.paths[0], options.frames)))
    else:
        print(
            json.dumps(compare(options.kind, options.encoder, options.paths, options.frames, options.repeats))
        )
