"""Finds a published file under $ECX_DATA, and downloads it if it is missing."""

import csv
import functools
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import UserError
from data_pipelines.folders import data_folder


class Source(NamedTuple):
    url: str
    sha256: str


@functools.cache
def sources() -> dict[str, Source]:
    """Every file that ecx may download, by its path under $ECX_DATA."""
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as table:
        return {
            row["file"]: Source(row["url"], row["sha256"]) for row in csv.DictReader(table, delimiter="\t")
        }


def published_file(relative_path: str) -> Path:
    """A file that is already there is the user's: it is read as it is, and never replaced."""
    path = data_folder() / relative_path
    if not path.is_file():
        _download(sources()[relative_path], path)
    return path


def _download(source: Source, path: Path) -> None:
    import pooch  # Slow to import, and most runs download nothing.

    advice = f"Get {source.url} and save it as {path}, or point ECX_DATA at a folder that has it."
    try:
        # pooch writes to a temporary file, and gives it its name only once the hash matches.
        pooch.retrieve(source.url, f"sha256:{source.sha256}", fname=path.name, path=path.parent)
    except OSError as error:
        raise UserError(f"{path} is missing and could not be downloaded: {error}\n{advice}") from None
    except ValueError:
        raise UserError(f"The download of {path.name} failed its SHA-256 check.\n{advice}") from None
