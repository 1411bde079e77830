"""Examples as a TFDS dataset with one shard for each block. Importing this loads TensorFlow."""

import contextlib
import functools
import io
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import filelock

from data_pipelines.examples import Examples
from data_pipelines.folders import cache_folder

# Importing JAX sets this to 1, at which tf.data warns about every pause for compilation.
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core import visibility
from tensorflow_datasets.core.utils import gcs_utils

# The accelerators belong to JAX, and TFDS must not look anything up in its public bucket.
tf.config.set_visible_devices([], "GPU")
gcs_utils._is_gcs_disabled = True
visibility.set_availables([visibility.DatasetType.TFDS_PUBLIC])
tfds.disable_progress_bar()

_writing = threading.Lock()
"""Two threads that redirected standard output at once could leave it redirected."""


class EcxExamples(tfds.core.dataset_builder.ShardBasedBuilder):
    """Encoded documents, stored under the hash of their content."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, examples: Examples):
        self._examples = examples
        self.folder = cache_folder() / "shards" / examples.digest[:32]
        super().__init__(data_dir=self.folder)

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict({"example": tfds.features.Tensor(shape=(), dtype=tf.string)})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Iterator[Any]]]]:
        return {"train": [functools.partial(self._block, block) for block in self._examples.blocks]}

    def _block(self, block: range) -> Iterator[tuple[int, dict[str, bytes]]]:
        return ((index, {"example": self._examples.serialised[index]}) for index in block)


def write_shards(examples: Examples) -> EcxExamples:
    builder = EcxExamples(examples)
    builder.folder.mkdir(parents=True, exist_ok=True)
    # TFDS prints to standard output, which is for results.
    with _writing, filelock.FileLock(builder.folder / "lock"), contextlib.redirect_stdout(io.StringIO()):
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder


class ShardReader:
    def __init__(self, examples: Examples):
        info = write_shards(examples).info
        self._files = [os.fspath(path) for path in info.splits["train"].filepaths]
        self._features = info.features.tf_example_spec
        self._batches = tf.function(self._batches_of, autograph=False, reduce_retracing=True)

    def read(self, block: int, places: list[list[int]]) -> Iterator[Iterable[bytes]]:
        """Yields the serialised examples of each batch, given their places in the block."""
        flat = tf.constant([place for batch in places for place in batch], tf.int32)
        sizes = tf.constant([len(batch) for batch in places], tf.int64)
        return self._batches(tf.constant(self._files[block]), flat, sizes).as_numpy_iterator()

    def _batches_of(self, file: tf.Tensor, places: tf.Tensor, sizes: tf.Tensor) -> tf.data.Dataset:
        batches = tf.data.Dataset.from_tensor_slices(tf.RaggedTensor.from_row_lengths(places, sizes))
        whole_block = tf.data.TFRecordDataset(file).batch(1 << 16)
        chosen = whole_block.flat_map(lambda records: batches.map(lambda batch: tf.gather(records, batch)))
        return chosen.map(lambda records: tf.io.parse_example(records, self._features)["example"]).prefetch(4)
