"""Writes documents for programs and for people. Nothing here imports JAX."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TextIO

from data_pipelines.errors import UserError
from data_pipelines.records import Document
from ecx.output.destination import is_standard_output, open_destination

FORMATS = ("jsonl", "table", "csv", "html")


def write_documents(
    documents: Iterable[Document], format: str, output: str | None, inputs: Sequence[str] = ()
) -> None:
    """Writes each document as it arrives, to a file that is none of `inputs`, or to standard output."""
    if format not in FORMATS:
        raise UserError(f"--format={format} must be one of {', '.join(FORMATS)}.")
    with open_destination(output, inputs) as stream:
        remaining = iter(documents)
        # An unreadable input should fail before any header is out.
        first = list(islice(remaining, 1))
        for piece in _render(chain(first, remaining), format, stream, not is_standard_output(output)):
            stream.write(piece)
            stream.flush()


def _render(documents: Iterable[Document], format: str, stream: TextIO, to_file: bool) -> Iterator[str]:
    """Each writer is imported only when it is asked for, since rich and Jinja2 are slow to import."""
    if format == "table":
        from ecx.output.terminal import render_table

        return render_table(documents, stream)
    if format == "csv":
        from ecx.output.spreadsheet import render_csv

        return render_csv(documents, for_excel=to_file, for_terminal=stream.isatty())
    if format == "html":
        from ecx.output.page import render_page

        return render_page(documents)
    from ecx.output.jsonl import render_jsonl

    return render_jsonl(documents)
