"""Kills training at random moments, and checks that each run ends with an unbroken run's weights.

python -m benchmarks.kills RUNS TRAIN_FLAGS...

Every run starts with an empty feature cache, so a kill may land in extraction too.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main(runs: int, flags: list[str], scratch: Path) -> int:
    def start(name: str) -> subprocess.Popen:
        caches = {
            "ECX_CACHE": str(scratch / name / "cache"),
            "JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled"),
        }
        command = [sys.executable, "-m", "ecx", "train", *flags, f"--workdir={scratch / name}"]
        return subprocess.Popen(
            command, env=os.environ | caches, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def finish(name: str) -> bytes | None:
        return None if start(name).wait() else (scratch / name / "model" / "weights.safetensors").read_bytes()

    if (expected := finish("first")) is None:
        sys.exit("ecx train fails with these flags")
    began = time.perf_counter()
    finish("timed")
    duration, exact, moments = time.perf_counter() - began, 0, random.Random(0)
    for run in range(runs):
        process, moment = start(str(run)), moments.uniform(0.15, 0.9) * duration
        time.sleep(moment)
        running = process.poll() is None
        process.kill()
        process.wait()
        left = sorted(
            str(path.relative_to(scratch / str(run))) for path in scratch.glob(f"{run}/checkpoints/*/*")
        )
        same = running and finish(str(run)) == expected
        exact += same
        verdict = "exact" if same else "DIFFERENT" if running else "had already ended"
        print(f"killed at {moment:.1f} of {duration:.1f} s, leaving {left[-2:]}: {verdict}", flush=True)
    print(f"{exact} of {runs} exact")
    return int(exact < runs)


if len(sys.argv) < 3:
    sys.exit(__doc__)
with tempfile.TemporaryDirectory() as folder:
    sys.exit(main(int(sys.argv[1]), sys.argv[2:], Path(folder)))
