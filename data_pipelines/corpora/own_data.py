"""A user's file, folder or standard input, and the bundled sample."""

import functools
import os
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.readers import read_documents
from data_pipelines.readers.options import ReadOptions
from data_pipelines.readers.text import STANDARD_INPUT, display_name
from data_pipelines.splits import Split, Splits, carve_dev
from data_pipelines.spool import Spool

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
    return Split(str(path), lambda: read_documents(path, options))


@functools.cache
def _spooled(pipe: str, options: ReadOptions | None) -> Split:
    """A pipe can be read once, so its documents are kept for every pass and fold."""
    documents = Spool(read_documents(pipe, options))
    return Split(display_name(pipe), lambda: documents)
