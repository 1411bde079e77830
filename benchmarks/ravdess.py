"""Lays RAVDESS's speech out as an ecx corpus: actors 1-14 train, 15-16 validate, and 17-20 test.

python -m benchmarks.ravdess RECORDINGS FOLDER
"""

import json
import sys
from pathlib import Path

_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
_ACTORS = {"train": range(1, 15), "dev": range(15, 17), "test": range(17, 21)}


def main(recordings: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    clips = {
        path: [int(field) for field in path.stem.split("-")] for path in sorted(recordings.rglob("03-01-*"))
    }
    for split, actors in _ACTORS.items():
        records = [
            {"id": path.stem, "units": [{"audio": str(path.absolute()), "emotion": _EMOTIONS[fields[2] - 1]}]}
            for path, fields in clips.items()
            if fields[-1] in actors
        ]
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


if len(sys.argv) != 3:
    sys.exit(__doc__)
main(*map(Path, sys.argv[1:]))
