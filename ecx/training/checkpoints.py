"""A stage's checkpoints: the two newest are kept, and a damaged one is passed over."""

import functools
import logging
import sys
from typing import Any

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from etils import epath
from jax.experimental import multihost_utils

from data_pipelines.errors import UserError

log = logging.getLogger("ecx")


@jax.jit
def _checksum(tree: Any) -> jax.Array:
    """Orbax checks its index but not the numbers themselves."""
    sums = [
        (leaf.view(jnp.uint32) if leaf.dtype.itemsize == 4 else leaf.astype(jnp.uint32)).sum(dtype=jnp.uint32)
        for leaf in jax.tree.leaves(tree)
    ]
    return jnp.stack(sums).sum(dtype=jnp.uint32)


def _by_path(tree: Any) -> dict[str, jax.Array]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


@functools.cache
def _hush_abandoned_writes() -> None:
    """When one write fails, TensorStore prints a traceback for each of the others as it finishes."""
    usual = sys.unraisablehook
    sys.unraisablehook = lambda event: (
        None if str(event.exc_value) == "Event loop is closed" else usual(event)
    )


class Checkpoints:
    def __init__(self, folder: epath.Path):
        _hush_abandoned_writes()
        self._folder = folder
        self._checkpointer = ocp.Checkpointer(ocp.CompositeCheckpointHandler())

    def _saved(self) -> list[epath.Path]:
        """Newest first. Orbax gives a folder its plain name only when it is whole."""
        folders = self._folder.iterdir() if self._folder.exists() else ()
        return sorted((one for one in folders if one.name.isdigit()), key=lambda one: -int(one.name))

    def save(self, arrays: Any, progress: dict[str, Any]) -> None:
        earlier = self._saved()
        target = self._folder / str(int(earlier[0].name) + 1 if earlier else 1)
        multihost_utils.sync_global_devices("before saving")
        progress = progress | {"checksum": int(_checksum(arrays))}
        items = ocp.args.Composite(
            arrays=ocp.args.StandardSave(_by_path(arrays)), progress=ocp.args.JsonSave(progress)
        )
        try:
            self._checkpointer.save(target, args=items)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError
            reason = "the disk is full" if "No space left" in str(error) else str(error).partition(" [")[0]
            raise UserError(
                f"{target}: the checkpoint could not be written: {reason}. Earlier ones are untouched, "
                "and the same command continues from the last one."
            ) from error
        self._keep_only([target, *earlier[:1]])

    def restore(self, like: Any) -> tuple[Any, dict[str, Any]] | None:
        """The newest sound checkpoint, placed on the devices as `like` is."""
        targets = jax.tree.map(ocp.utils.to_shape_dtype_struct, _by_path(like))
        items = ocp.args.Composite(arrays=ocp.args.StandardRestore(targets), progress=ocp.args.JsonRestore())
        saved = self._saved()
        for place, folder in enumerate(saved):
            try:
                restored = self._checkpointer.restore(folder, args=items)
                arrays = jax.tree.unflatten(
                    jax.tree.structure(like), [restored["arrays"][key] for key in _by_path(like)]
                )
                progress = dict(restored["progress"])
                if progress.pop("checksum") != int(_checksum(arrays)):
                    raise ValueError("its checksum does not match")
            except Exception as error:  # damage surfaces as whatever Orbax or TensorStore meets first
                log.warning(
                    "%s is damaged (%s), so it is passed over", folder, str(error)[:120].partition("\n")[0]
                )
                continue
            self._keep_only(saved[place:])
            return arrays, progress
        if saved:
            raise UserError(
                f"{self._folder}: every checkpoint is damaged. Delete this folder to train the stage anew."
            )
        return None

    def clear(self) -> None:
        self._keep_only([])

    def _keep_only(self, kept: list[epath.Path]) -> None:
        multihost_utils.sync_global_devices("before deleting")
        if jax.process_index() == 0 and self._folder.exists():
            for folder in set(self._folder.iterdir()) - set(kept):
                # Renamed first, so that a kill cannot leave half a checkpoint under a good name.
                doomed = (
                    folder.replace(folder.with_name(f"{folder.name}.old"))
                    if folder.name.isdigit()
                    else folder
                )
                doomed.rmtree(missing_ok=True) if doomed.is_dir() else doomed.unlink(missing_ok=True)
        multihost_utils.sync_global_devices("after deleting")
