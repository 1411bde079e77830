"""That cost does not grow: a stream with its length, and training's memory and compilations with the corpus.

python -m benchmarks.growth stream WORKDIR
python -m benchmarks.growth corpus 1 10 100
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import ecx
from benchmarks.workloads import made_up_records, scratch_file

_TURNS = ("I can't believe you said that.", "Well, somebody had to tell him sooner or later.", "Fine.")


def stream(workdir: str) -> dict[str, Any]:
    """One conversation at turn 50 and another at turn 5,000 take the same next turns, in alternation."""
    model = ecx.load(workdir)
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


def corpus(times: int) -> dict[str, Any]:
    """A whole `ecx train` through tf.data, on a made-up corpus `times` the size of SINA.

    The network is narrow and runs one epoch, so that the data's path is what is measured.
    """
    data = scratch_file("corpus.jsonl", map(json.dumps, made_up_records("sina", times)))
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--model=inter_ec",
            f"--data={data}",
            f"--workdir={folder}/run",
            "--epochs=1",
            "--second_epochs=1",
        ]
        command = [sys.executable, "-m", "ecx", "train", *flags, "--width=8"]
        began = time.perf_counter()
        environment, log = os.environ | {"ECX_CACHE": folder, "JAX_LOG_COMPILES": "1"}, Path(folder, "log")
        with log.open("w") as file:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=file, env=environment)
            _, status, usage = os.wait4(process.pid, 0)
        compilations = log.read_text().count("Finished XLA compilation")
        if status:
            raise RuntimeError(f"{command} failed")
        epoch = json.loads(Path(folder, "run", "history.jsonl").read_text().partition("\n")[0])
    return {
        "training_documents": epoch["documents"],
        "compilations": compilations,
        "seconds": round(time.perf_counter() - began),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime),
        "peak_mb": round(usage.ru_maxrss / 1024),
    }


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("stream", "corpus"):
        sys.exit(__doc__)
    for argument in sys.argv[2:]:
        print(json.dumps(stream(argument) if sys.argv[1] == "stream" else corpus(int(argument))), flush=True)
