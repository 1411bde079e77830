"""A user's file, folder or standard input, and the bundled sample."""

from __future__ import annotations

import atexit
import functools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from data_pipelines import records
from data_pipelines.errors import UserError
from data_pipelines.splits import Split, Splits, carve_dev

if TYPE_CHECKING:
    from data_pipelines.readers.options import ReadOptions

STANDARD_INPUT = "-"

_FILE_STEMS = {"train": ("train",), "dev": ("dev", "val", "valid", "validation"), "test": ("test",)}


def user_path(data: str) -> Path:
    # A shell leaves the ~ of `--data=~/chats.csv` as it is. Unlike Path's, this never raises.
    return Path(os.path.expanduser(data))  # noqa: PTH111


def sample() -> Split:
    return _file(Path(__file__).with_name("sample.jsonl"), None)


def single_file(data: str, options: ReadOptions | None) -> Split:
    if data == STANDARD_INPUT:
        return _spooled(data, options)
    path = user_path(data)
    return _file(path, options) if path.is_file() else _spooled(str(path), options)


def folder_splits(folder: Path, options: ReadOptions | None) -> Splits:
    train, dev, test = (_find_split(folder, role, options) for role in _FILE_STEMS)
    if train is None or test is None:
        raise UserError(
            f"{folder}: there is no {'train' if train is None else 'test'} file. A folder needs files such "
            "as train.csv and test.csv, and may have dev.csv. To have one file split for you, name that file."
        )
    return carve_dev(train, test) if dev is None else Splits(train, dev, test)


def _find_split(folder: Path, role: str, options: ReadOptions | None) -> Split | None:
    try:
        paths = sorted(p for p in folder.iterdir() if p.stem.lower() in _FILE_STEMS[role] and p.is_file())
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}") from None
    if len(paths) > 1:
        raise UserError(f"{folder}: {' and '.join(p.name for p in paths)} could each be the {role} file")
    return _file(paths[0], options) if paths else None


def _file(path: Path, options: ReadOptions | None) -> Split:
    from data_pipelines.readers import read_documents

    return Split(str(path), lambda: read_documents(path, options))


@functools.cache
def _spooled(pipe: str, options: ReadOptions | None) -> Split:
    """A pipe can be read once, so its documents go to a temporary file that serves every pass and fold."""
    from data_pipelines.readers import read_documents
    from data_pipelines.readers.text import display_name

    with tempfile.NamedTemporaryFile("w", prefix="ecx-", suffix=".jsonl", delete=False) as file:
        spool = Path(file.name)
        atexit.register(spool.unlink, missing_ok=True)
        for document in read_documents(pipe, options):
            print(json.dumps([records.to_record(document), document.place]), file=file)

    def read() -> Iterator[records.Document]:
        with spool.open() as lines:
            for line in lines:
                record, place = json.loads(line)
                yield records.from_record(record, place, record["id"])

    return Split(display_name(pipe), read)
