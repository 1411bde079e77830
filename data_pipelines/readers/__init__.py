"""Reads people's own files as documents. docs/files.md describes the forms.

The readers are imported on first use, so that `options` and `text` stay cheap to import.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from data_pipelines.errors import UserError
from data_pipelines.readers.options import INPUT_FORMATS, ReadOptions
from data_pipelines.readers.source import Source
from data_pipelines.readers.text import STANDARD_INPUT, decoded, display_name, open_binary, read_pieces
from data_pipelines.readers.times import with_recording
from data_pipelines.records import Document

_ZIP_START = b"PK\x03\x04"
_OTHER_PROGRAMS_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers", ".doc", ".docx", ".odt", ".rtf", ".pdf")
_MARKUP_AND_ARCHIVE_SUFFIXES = (".html", ".htm", ".xml", ".parquet", ".zip", ".gz")
_MEDIA_SUFFIXES = (".wav", ".mp3", ".m4a", ".flac", ".ogg", ".mp4", ".mov", ".mkv", ".webm", ".avi")


def read_documents(path: str | Path, options: ReadOptions | None = None) -> Iterator[Document]:
    """The documents of a file, or of standard input for "-", as they are read."""
    file = None if str(path) == STANDARD_INPUT else Path(path)
    source = Source(display_name(path), options or ReadOptions(), file)
    with open_binary(path) as binary:
        yield from _finished(_read_bytes(binary, source), source)


def read_string(text: str, options: ReadOptions | None = None) -> list[Document]:
    """A transcript, prose or any other text form, given from Python."""
    from data_pipelines.readers.forms import read_text

    source = Source("the text", options or ReadOptions())
    pieces = read_pieces(io.StringIO(text, newline=None), source.name)
    return list(_finished(read_text(pieces, source), source))


def _read_bytes(binary: BinaryIO, source: Source) -> Iterator[Document]:
    form = source.options.input_format
    if form is None:
        _refuse_by_suffix(source)
        is_zip = isinstance(binary, io.BufferedReader) and binary.peek(4).startswith(_ZIP_START)
        form = "xlsx" if is_zip or source.suffix in (".xlsx", ".xlsm") else None
    if form == "xlsx":
        from data_pipelines.readers.workbook import read_workbook

        yield from read_workbook(binary, source)
        return
    from data_pipelines.readers.forms import read_text

    with decoded(binary, source.name, source.options.encoding) as stream:
        yield from read_text(read_pieces(stream, source.name), source)


def _refuse_by_suffix(source: Source) -> None:
    if source.suffix in _OTHER_PROGRAMS_SUFFIXES + _MARKUP_AND_ARCHIVE_SUFFIXES:
        raise UserError(
            f"{source.name}: ecx does not read {source.suffix} files. Save it as plain text, CSV or xlsx, or "
            "pass --input_format if its name misleads."
        )
    if source.suffix in _MEDIA_SUFFIXES:
        raise UserError(
            f"{source.name}: this is a recording. Give its subtitles, with --video={source.name}."
        )


def _finished(documents: Iterator[Document], source: Source) -> Iterator[Document]:
    form, video = source.options.input_format, source.options.video
    if form is not None and form not in INPUT_FORMATS:
        raise UserError(f"--input_format={form} must be one of {', '.join(INPUT_FORMATS)}.")
    try:
        for document in documents:
            yield with_recording(document, video) if video else document
    except MemoryError:
        raise UserError(
            f"{source.name}: a document is too large for the memory. Split it into several."
        ) from None
    if not source.documents_read:
        raise UserError(f"{source.name}: it is empty: there are no turns or clauses to read.")
