"""Bytes to lines of text."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from data_pipelines import limits
from data_pipelines.errors import UserError

STANDARD_INPUT = "-"


def display_name(path: str | Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


@contextmanager
def open_text(path: str | Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Opens a file, or "-" for standard input, in a `with`. Every line ending reads as "\\n"."""
    name = display_name(path)
    piped = str(path) == STANDARD_INPUT
    try:
        binary = sys.stdin.buffer if piped else Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise UserError(f"{name}: cannot be read: {error.strerror}.") from None
    try:
        try:
            stream = io.TextIOWrapper(binary, encoding=encoding or "utf-8-sig")
        except LookupError:
            raise UserError(f"--encoding={encoding} is not the name of a text encoding.") from None
        try:
            yield stream
        except UnicodeError:
            raise encoding_error(name, encoding) from None
        finally:
            # Standard input has to outlive its wrapper.
            if not stream.closed:
                stream.detach()
    finally:
        if not piped:
            binary.close()


def encoding_error(name: str, encoding: str | None) -> UserError:
    return UserError(
        f"{name}: this is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding: "
        "--encoding=cp1252 (Western Windows), --encoding=utf-16 (Windows 'Unicode') or --encoding=gb18030."
    )


def bounded_lines(stream: TextIO, name: str) -> Iterator[str]:
    """The stream's lines, with their ends. An endless line is refused before it fills the memory."""
    number = 0
    while line := stream.readline(limits.MAX_RECORD_CHARACTERS + 1):
        number += 1
        limits.check_record_size(len(line), f"{name}:{number}")
        yield line
