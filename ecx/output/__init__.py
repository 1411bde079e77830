"""Writes documents for programs and for people. Nothing here imports JAX."""

from collections.abc import Iterable, Sequence

from data_pipelines.records import Document
from ecx.output import jsonl
from ecx.output.destination import open_destination

FORMATS = ("jsonl", "table", "csv", "html")


def write_documents(
    documents: Iterable[Document], format: str, output: str | None, inputs: Sequence[str] = ()
) -> None:
    """Writes each document as it arrives, to a file that is none of `inputs`, or to standard output."""
    with open_destination(output, inputs) as stream:
        for piece in jsonl.render(documents):
            stream.write(piece)
            stream.flush()
