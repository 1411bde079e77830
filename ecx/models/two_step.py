"""Xia and Ding (2019): find emotion and cause clauses, pair them all, then filter the pairs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from data_pipelines.packing import Example
from data_pipelines.records import Document
from ecx.encoders.hub import Params
from ecx.layers.clauses import ClauseEncoder
from ecx.layers.dense import Dense, uniform
from ecx.layers.lstm import BiLSTM
from ecx.layers.pooling import take
from ecx.models.base import Batch, Outputs, Stage, Term, cross_entropy, penalty
from ecx.models.clause_model import CLAUSE_DEFAULTS, ClauseModel, positive, with_pairs

_TASKS = ("emotion", "cause")
_HEAD_L2 = 1e-5
_FILTER_DROPOUT = 0.5
_FARTHEST = 100
_DISTANCE_VECTORS = np.random.RandomState(0).normal(0, 0.1, (2 * _FARTHEST + 1, 50)).astype(np.float32)
"""Frozen, as in the authors' code. NumPy promises never to change this generator."""
_CERTAIN = 30.0


class ClauseTagger(nn.Module):
    """Step 1: a tower for each task. The `first` task's probabilities, if any, feed the other tower."""

    vocabulary: int | None
    size: int = 100
    dropout: float = 0.2
    first: str | None = None
    oracle: bool = False

    @nn.compact
    def __call__(self, batch: Batch) -> Outputs:
        tasks = _TASKS[::-1] if self.first == "cause" else _TASKS
        clauses = ClauseEncoder(self.vocabulary, self.size, self.dropout, 2 - self.oracle, name="clauses")(
            batch
        )

        def tag(names: Sequence[str], inputs: Sequence[jax.Array]) -> list[jax.Array]:
            states = BiLSTM(self.size, name=f"{names[0]}_lstm")(inputs, batch["unit_sequence"])
            heads = (Dense(2, kernel_init=uniform(0.01), name=f"{name}_head") for name in names)
            return [head(values) for head, values in zip(heads, states, strict=True)]

        if self.first is None:
            logits = tag(tasks, clauses)
        else:
            if self.oracle:
                logits = [_CERTAIN * jax.nn.one_hot(jnp.maximum(batch[f"unit_is_{self.first}"], 0), 2)]
            else:
                logits = tag(tasks[:1], clauses[:1])
            logits += tag(tasks[1:], [jnp.concatenate([clauses[-1], jax.nn.softmax(logits[0])], axis=-1)])
        return {f"unit_{task}_logits": values for task, values in zip(tasks, logits, strict=True)}


class PairFilter(nn.Module):
    """Step 2: a linear classifier on both clauses, each read alone, and their distance."""

    vocabulary: int | None
    size: int = 100

    @nn.compact
    def __call__(self, batch: Batch) -> Outputs:
        [clauses] = ClauseEncoder(self.vocabulary, self.size, _FILTER_DROPOUT, 1, name="clauses")(batch)
        features = [
            take(clauses, batch["pair_emotion_unit"]),
            take(clauses, batch["pair_cause_unit"]),
            jnp.asarray(_DISTANCE_VECTORS)[batch["pair_offset"] + _FARTHEST],
        ]
        head = Dense(2, kernel_init=uniform(0.01), name="pair_head")
        return {"pair_logits": head(jnp.concatenate(features, axis=-1))}


def _head_penalty(params: Params) -> Term:
    leaves = jax.tree.leaves([weights for name, weights in params.items() if name.endswith("_head")])
    return penalty(0.5 * jnp.stack([(leaf**2).sum() for leaf in leaves]).sum(), _HEAD_L2)


def tagger_loss(outputs: Outputs, batch: Batch, params: Params) -> dict[str, Term]:
    terms = {task: cross_entropy(outputs[f"unit_{task}_logits"], batch[f"unit_is_{task}"]) for task in _TASKS}
    return terms | {"l2": _head_penalty(params)}


def filter_loss(outputs: Outputs, batch: Batch, params: Params) -> dict[str, Term]:
    return {
        "pair": cross_entropy(outputs["pair_logits"], batch["pair_label"], 0.5),
        "l2": _head_penalty(params),
    }


def _candidates(outputs: Example) -> list[tuple[int, int]]:
    """Every predicted emotion with every predicted cause that the distance table reaches, in order."""
    emotions, causes = (np.flatnonzero(positive(outputs[f"unit_{task}_logits"]) > 0.5) for task in _TASKS)
    firsts, ends = np.searchsorted(causes, [emotions - _FARTHEST, emotions + _FARTHEST + 1])
    return [
        (emotion, cause)
        for emotion, first, end in zip(emotions.tolist(), firsts, ends, strict=True)
        for cause in causes[first:end].tolist()
    ]


def pair_all(document: Document, outputs: Example) -> Document:
    return with_pairs(document, outputs, dict.fromkeys(_candidates(outputs), 1.0))


def filter_example(document: Document, example: Example, outputs: Example) -> Example:
    """Only the clauses that are in a candidate pair are read again."""
    candidates, gold = _candidates(outputs), document.pairs
    pairs = np.array(candidates, np.int32).reshape(-1, 2)
    kept = np.unique(pairs)
    words = np.isin(example["word_unit"], kept)
    labels = [-1 if document.units[pair[0]].causes is None else pair in gold for pair in candidates]
    return {
        "word_id": example["word_id"][words],
        "word_position": example["word_position"][words],
        "word_unit": np.searchsorted(kept, example["word_unit"][words]).astype(np.int32),
        "unit_index": kept,
        "pair_emotion_unit": np.searchsorted(kept, pairs[:, 0]).astype(np.int32),
        "pair_cause_unit": np.searchsorted(kept, pairs[:, 1]).astype(np.int32),
        "pair_offset": pairs[:, 1] - pairs[:, 0],
        "pair_label": np.array(labels, np.int32),
    }


def keep_likely_pairs(document: Document, outputs: Example) -> Document:
    scores = iter(positive(outputs["pair_logits"]).round(6).tolist())
    units = list(document.units)
    for index, unit in enumerate(units):
        if unit.causes:
            own = {cause: next(scores) for cause in unit.causes}
            units[index] = dataclasses.replace(
                unit,
                causes=tuple(cause for cause, score in own.items() if score > 0.5),
                scores={**(unit.scores or {}), "causes": {str(cause): score for cause, score in own.items()}},
            )
    return dataclasses.replace(document, units=tuple(units))


class Indep(ClauseModel):
    defaults: ClassVar = CLAUSE_DEFAULTS | {"epochs": 15, "second_epochs": 20, "dropout": 0.2}
    first: ClassVar[str | None] = None

    @functools.cached_property
    def stages(self) -> Sequence[Stage]:
        config, vocabulary = self.config, self.words.learned_vocabulary
        tagging = Stage(
            network=ClauseTagger(vocabulary, config.width, config.dropout, self.first, bool(config.oracle)),
            loss=tagger_loss,
            decode=pair_all,
            packing=self.packing,
            finish=self.finish,
            config=config,
            select=("emotion_f1", "cause_f1"),
            also_report={"unfiltered": pair_all},
        )
        if not config.second_epochs:
            return [tagging]
        filtering = Stage(
            network=PairFilter(vocabulary, config.width),
            loss=filter_loss,
            decode=keep_likely_pairs,
            derive=filter_example,
            packing={"word": "columns", "unit": "flat", "pair": "flat"},
            finish=self.finish,
            config=dataclasses.replace(config, epochs=config.second_epochs),
            select=("pair_f1",),
        )
        return [tagging, filtering]


class InterCE(Indep):
    defaults: ClassVar = Indep.defaults | {"oracle": False}
    first = "cause"


class InterEC(InterCE):
    first = "emotion"
