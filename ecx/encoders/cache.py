"""Frozen encoders' outputs on disk, keyed by what went in."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np
import safetensors.numpy

from data_pipelines.errors import UserError
from data_pipelines.folders import cache_folder

Item = TypeVar("Item")
Arrays = dict[str, np.ndarray]


class FeatureCache:
    """One SQLite file for each encoder and setting; an interrupted write leaves no trace."""

    def __init__(self, *identity: object):
        name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        self._path = cache_folder() / "features" / f"{name}.sqlite"

    def fetch(
        self, items: Sequence[Item], keys: Sequence[bytes], compute: Callable[[list[Item]], Sequence[Arrays]]
    ) -> list[Arrays]:
        """Each item's arrays. Those not yet stored are computed in one call and stored together."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        digests = [hashlib.sha256(key).digest()[:16] for key in keys]
        unique = dict(zip(digests, items, strict=True))
        try:
            with contextlib.closing(sqlite3.connect(self._path, timeout=600)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, arrays BLOB)")

                def stored(keys: Iterable[bytes]) -> dict[bytes, Arrays]:
                    query = "SELECT key, arrays FROM features WHERE key = ?"
                    rows = (row for key in keys for row in database.execute(query, (key,)))
                    return {key: safetensors.numpy.load(arrays) for key, arrays in rows}

                found = stored(unique)
                if missing := [key for key in unique if key not in found]:
                    computed = map(safetensors.numpy.save, compute([unique[key] for key in missing]))
                    with database:
                        rows = zip(missing, computed, strict=True)
                        database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
                    # Read back, so that processes which raced to compute an item agree on it.
                    found |= stored(missing)
                return [found[key] for key in digests]
        except sqlite3.Error as error:
            raise UserError(f"{self._path}: {error}. It is only a cache and may be deleted.") from error
