"""That a stream's cost does not grow with its length.

python -m benchmarks.long_stream MODEL
"""

import json
import resource
import statistics
import sys
import time
from typing import Any

import ecx

_TURNS = ("I can't believe you said that.", "Well, somebody had to tell him sooner or later.", "Fine.")


def stream(location: str) -> dict[str, Any]:
    """One conversation at turn 50 and another at turn 5,000 take the same next turns, in alternation."""
    model = ecx.load(location)
    streams, peaks = {50: model.stream(), 5000: model.stream()}, {}
    for turns, one in streams.items():
        for turn in range(turns):
            one.push(_TURNS[turn % 3], speaker=f"speaker {turn % 7}")
        peaks[turns] = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    times: dict[int, list[float]] = {turns: [] for turns in streams}
    for turn in range(45):
        for turns, one in streams.items():
            began = time.perf_counter()
            one.push(_TURNS[turn % 3], speaker="speaker 1")
            times[turns].append(1000 * (time.perf_counter() - began))
    return {
        turns: {"ms": round(statistics.median(times[turns]), 2), "peak_mb": peaks[turns]} for turns in streams
    }


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(json.dumps(stream(sys.argv[1])))
