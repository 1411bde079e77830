"""Inter-EC and SLSN on PyTorch.

`packed` is the usual way: a bidirectional `nn.LSTM` on a `PackedSequence`, which on a GPU is cuDNN.
On a CPU that misses oneDNN's fused kernel, which takes only unmasked rectangles. So `buckets N` groups
the sequences by length and runs each direction by itself, the backward one on mirrored sequences.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from benchmarks.twins.base import Tensors, Twin, cross_entropy, length_buckets, padded_indexes
from data_pipelines.packing import Example, positions_in

_TASKS = ("emotion", "cause")
_DIRECTIONS = ("forward", "backward")


class LstmTwin(Twin):
    lstms: tuple[tuple[str, int], ...]

    def build(self) -> None:
        self.buckets = 0 if self.variant == "packed" else int(self.variant.split()[1])
        for name, tower in self.lstms:
            names = [f"{name}/{direction}{tower}" for direction in _DIRECTIONS]
            groups = [names] if self.variant == "packed" else [names[:1], names[1:]]
            self.modules[f"{name}{tower}"] = torch.nn.ModuleList(map(self.lstm, groups))

    def layout(self, lengths: np.ndarray, buckets: int) -> list[tuple]:
        """For each LSTM call: its inputs' order, how to cut them up, and where each item's output is."""
        starts, positions = np.cumsum(lengths) - lengths, positions_in(lengths)
        if not buckets:
            order = np.lexsort((np.repeat(np.argsort(np.argsort(-lengths)), lengths), positions))
            return [
                (self.tensor(order), torch.from_numpy(np.bincount(positions)), self.tensor(np.argsort(order)))
            ]
        grids = [padded_indexes(starts[group], lengths[group]) for group in length_buckets(lengths, buckets)]
        order, real = (np.concatenate([grid[part].T.ravel() for grid in grids]) for part in (0, 1))
        places = np.empty(lengths.sum(), np.int64)
        places[order[real]] = np.flatnonzero(real)
        mirror = np.repeat(starts + lengths - 1, lengths) - positions
        shapes = [grid[0].T.shape for grid in grids]
        return [
            (self.tensor(order), shapes, self.tensor(places)),
            (self.tensor(mirror[order]), shapes, self.tensor(places[mirror])),
        ]

    def arranged(self, inputs: torch.Tensor, layout: list[tuple]) -> list[torch.Tensor]:
        return [inputs.index_select(0, order) for order, _, _ in layout]

    def bilstm(self, name: str, arranged: list[torch.Tensor], layout: list[tuple]) -> torch.Tensor:
        halves = []
        for lstm, inputs, (_, cuts, places) in zip(self.modules[name], arranged, layout, strict=True):
            if self.variant == "packed":
                return lstm(PackedSequence(inputs, cuts))[0].data.index_select(0, places)
            pieces = zip(inputs.split([steps * lanes for steps, lanes in cuts]), cuts, strict=True)
            states = torch.cat([lstm(piece.unflatten(0, shape))[0].flatten(0, 1) for piece, shape in pieces])
            halves.append(states.index_select(0, places))
        return torch.cat(halves, dim=1)


class ClauseTwin(LstmTwin):
    variants = ("packed", "buckets 3", "buckets 5")

    def build(self) -> None:
        super().build()
        self._table = self.tensor(self.model.words.table)

    def collate(self, examples: Sequence[Example]) -> Tensors:
        clauses = np.array([len(example["unit_is_cause"]) for example in examples])
        firsts = np.cumsum(clauses) - clauses
        owner = np.concatenate(
            [example["word_unit"] + first for example, first in zip(examples, firsts, strict=True)]
        )
        return self.joined(examples) | {
            "ids": self.tensor(np.concatenate([example["word_id"] for example in examples])),
            "owner": self.tensor(owner),
            "document": self.tensor(np.repeat(np.arange(len(examples)), clauses)),
            "words": self.layout(np.bincount(owner, minlength=clauses.sum()), self.buckets),
            "clauses": self.layout(clauses, self.buckets // 2),
        }

    def clause_vectors(self, batch: Tensors, shared_mask: bool) -> list[torch.Tensor]:
        words, owner, count = (
            self._table.index_select(0, batch["ids"]),
            batch["owner"],
            len(batch["document"]),
        )
        vectors, inputs = [], None
        for tower in range(2):
            if inputs is None or (self.training and not shared_mask):
                inputs = self.arranged(self.dropout(words), batch["words"])
            states, name = (
                self.bilstm(f"clauses/lstm{tower}", inputs, batch["words"]),
                f"clauses/attention{tower}",
            )
            weights = (torch.tanh(self.dense(f"{name}/hidden", states)) @ self.weights[f"{name}/query"]).exp()
            sums, totals = (
                x.new_zeros(count, x.shape[1]).index_add_(0, owner, x) for x in (states * weights, weights)
            )
            vectors.append(sums / (totals + 1e-9))
        return vectors

    def in_document(self, name: str, clauses: torch.Tensor, batch: Tensors) -> torch.Tensor:
        return self.bilstm(name, self.arranged(clauses, batch["clauses"]), batch["clauses"])


class InterEC(ClauseTwin):
    lstms = (("clauses/lstm", 0), ("clauses/lstm", 1), ("emotion_lstm", 0), ("cause_lstm", 0))

    def forward(self, batch: Tensors) -> Tensors:
        first, second = self.clause_vectors(batch, shared_mask=True)
        emotion = self.dense("emotion_head", self.in_document("emotion_lstm0", first, batch))
        second = torch.cat([second, emotion.softmax(-1)], dim=1)
        return {
            "emotion": emotion,
            "cause": self.dense("cause_head", self.in_document("cause_lstm0", second, batch)),
        }

    def loss(self, outputs: Tensors, batch: Tensors) -> torch.Tensor:
        penalty = sum(weight.square().sum() for name, weight in self.weights.items() if "_head/" in name)
        return (
            sum(cross_entropy(outputs[task], batch[f"unit_is_{task}"]) for task in _TASKS) + 0.5e-5 * penalty
        )


class Slsn(ClauseTwin):
    """Searches around the predicted anchors only."""

    lstms = (("clauses/lstm", 0), ("clauses/lstm", 1), ("lstm", 0), ("lstm", 1))

    def build(self) -> None:
        super().build()
        for task in _TASKS:
            self.modules[task] = self.lstm([f"{task}_searcher/{direction}" for direction in _DIRECTIONS])

    def forward(self, batch: Tensors) -> Tensors:
        clauses = self.clause_vectors(batch, shared_mask=False)
        states = [
            self.in_document(f"lstm{tower}", self.dropout(one), batch) for tower, one in enumerate(clauses)
        ]
        document, outputs = batch["document"], {}
        offsets = torch.arange(-self.config.window, self.config.window + 1, device=self.device)[:, None]
        for task, own, other in zip(_TASKS, states, states[::-1], strict=True):
            logits = outputs[task] = self.dense(f"{task}_head", own)
            anchors = outputs[f"{task}_anchors"] = (logits[:, 1] > logits[:, 0]).nonzero()[:, 0]
            if len(anchors):
                cells = (anchors + offsets).clamp(0, len(document) - 1)
                inside = (cells == anchors + offsets) & (document[cells] == document[anchors])
                window = other.index_select(0, cells.flatten()).unflatten(0, cells.shape)
                attention = (window * own[anchors]).sum(-1).masked_fill(~inside, -torch.inf).softmax(0)
                local = self.modules[task](window * attention[..., None])[0]
                outputs[f"{task}_local"] = self.dense(f"{task}_searcher", local).transpose(0, 1)
        return outputs

    def loss(self, outputs: Tensors, batch: Tensors) -> torch.Tensor:
        config, terms = self.config, []
        weights = torch.tensor([1.0, config.eta], device=self.device)
        for task, share in zip(_TASKS, (config.alpha, 1 - config.alpha), strict=True):
            terms.append(
                share * config.beta * cross_entropy(outputs[task], batch[f"unit_is_{task}"], weights)
            )
            if f"{task}_local" in outputs:
                labels = batch[f"unit_{task}_local_labels"][outputs[f"{task}_anchors"]]
                terms.append(share * (1 - config.beta) * cross_entropy(outputs[f"{task}_local"], labels))
        return torch.stack(terms).sum()
