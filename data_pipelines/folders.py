"""Where corpora and derived files live."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    return Path(os.environ.get("ECX_DATA") or platformdirs.user_data_dir("ecx")).expanduser().absolute()


def cache_folder() -> Path:
    return Path(os.environ.get("ECX_CACHE") or platformdirs.user_cache_dir("ecx")).expanduser().absolute()
