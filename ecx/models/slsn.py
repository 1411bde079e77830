"""The symmetric local search network (Cheng et al., 2020).

E-net finds emotions and searches a window around each for causes. C-net does the reverse.
"""

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from data_pipelines.packing import Example
from data_pipelines.records import Document
from ecx.encoders.hub import Params
from ecx.layers.clauses import ClauseEncoder
from ecx.layers.dense import Dense
from ecx.layers.dropout import Dropout
from ecx.layers.lstm import BiLSTM
from ecx.layers.searcher import LocalSearcher
from ecx.models.base import Batch, Outputs, Stage, Term, cross_entropy
from ecx.models.clause_model import CLAUSE_DEFAULTS, ClauseModel, positive, with_pairs

_TASKS = ("emotion", "cause")
_READOUTS: dict[str, Callable[[float, float], float]] = {
    "E": lambda e, c: e,
    "C": lambda e, c: c,
    "I": min,
    "U": max,
}
"""A pair's score from E-net's and C-net's, each of which is 0 unless that net found the anchor."""


def _anchors(logits: jax.Array) -> jax.Array:
    return logits[..., 1] > logits[..., 0]


class SlsnNetwork(nn.Module):
    vocabulary: int | None
    size: int = 100
    dropout: float = 0.5
    window: int = 2

    @nn.compact
    def __call__(self, batch: Batch) -> Outputs:
        sequence = batch["unit_sequence"]
        encoder = ClauseEncoder(
            self.vocabulary, self.size, self.dropout, 2, shared_mask=False, name="clauses"
        )
        clauses = [Dropout(self.dropout)(values, batch["unit_identity"]) for values in encoder(batch)]
        states = BiLSTM(self.size, name="lstm")(clauses, sequence)
        outputs = {}
        for task, own, other in zip(_TASKS, states, states[::-1], strict=True):
            logits = outputs[f"unit_{task}_logits"] = Dense(2, name=f"{task}_head")(own)
            searcher = LocalSearcher(self.size, self.window, name=f"{task}_searcher")
            outputs[f"unit_{task}_local_logits"] = searcher(own, other, sequence, _anchors(logits))
        return outputs


def loss(
    outputs: Outputs, batch: Batch, params: Params, alpha: float, beta: float, eta: float
) -> dict[str, Term]:
    terms = {}
    for task, share in zip(_TASKS, (alpha, 1 - alpha), strict=True):
        logits, labels = outputs[f"unit_{task}_logits"], batch[f"unit_is_{task}"]
        terms[task] = cross_entropy(logits, labels, share * beta, each=jnp.where(labels == 1, eta, 1.0))
        # The anchors are the model's own predictions, in training too.
        local_labels = jnp.where(_anchors(logits)[..., None], batch[f"unit_{task}_local_labels"], -1)
        terms[f"{task}_local"] = cross_entropy(
            outputs[f"unit_{task}_local_logits"], local_labels, share * (1 - beta)
        )
    return terms


def decode(document: Document, outputs: Example, readout: str) -> Document:
    found: list[dict[tuple[int, int], float]] = [{}, {}]
    for task, pairs in zip(_TASKS, found, strict=True):
        local = outputs[f"unit_{task}_local_logits"]
        for anchor in np.flatnonzero(positive(outputs[f"unit_{task}_logits"]) > 0.5).tolist():
            for other, score in enumerate(positive(local[anchor]).tolist(), anchor - local.shape[1] // 2):
                if 0 <= other < len(document.units):
                    pairs[(anchor, other) if task == "emotion" else (other, anchor)] = score
    scores = {
        pair: _READOUTS[readout](*(net.get(pair, 0.0) for net in found)) for pair in found[0] | found[1]
    }
    return with_pairs(document, outputs, {pair: score for pair, score in scores.items() if score})


class Slsn(ClauseModel):
    defaults: ClassVar = CLAUSE_DEFAULTS | {
        "epochs": 25,
        "dropout": 0.5,
        "readout": "U",
        "window": 2,
        "alpha": 0.6,
        "beta": 0.8,
        "eta": 5.0,
    }

    def targets(self, document: Document) -> Example:
        window, count = self.config.window, len(document.units)
        neighbours = np.arange(count)[:, None] + np.arange(-window, window + 1)
        labelled = np.array([unit.causes is not None for unit in document.units] + [False])
        inside = np.where((neighbours >= 0) & (neighbours < count), neighbours, count)
        causes = np.where((inside < count) & labelled[:-1, None], 0, -1).astype(np.int32)
        emotions = np.where(labelled[inside], 0, -1).astype(np.int32)
        for emotion, cause in document.pairs:
            if abs(cause - emotion) <= window:
                causes[emotion, window + cause - emotion] = emotions[cause, window + emotion - cause] = 1
        return super().targets(document) | {
            "unit_emotion_local_labels": causes,
            "unit_cause_local_labels": emotions,
        }

    @functools.cached_property
    def stages(self) -> Sequence[Stage]:
        config = self.config
        stage = Stage(
            network=SlsnNetwork(self.words.learned_vocabulary, config.width, config.dropout, config.window),
            loss=functools.partial(loss, alpha=config.alpha, beta=config.beta, eta=config.eta),
            decode=functools.partial(decode, readout=config.readout),
            packing=self.packing,
            finish=self.finish,
            config=config,
            select=("pair_f1",),
            clip=10.0,
            also_report={f"readout_{name}": functools.partial(decode, readout=name) for name in _READOUTS},
        )
        return [stage]
