"""What the twins share: weights by ecx's names, a few layers, and the training step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from flax import traverse_util
from torch.nn import functional

from data_pipelines.packing import Example
from ecx.encoders.hub import Params
from ecx.models.base import Model, merged

Tensors = dict[str, Any]


class Twin(ABC):
    variants: tuple[str, ...] = ("padded",)
    """Ways to lay a batch out. All are timed, and the fastest is the peer."""

    def __init__(self, model: Model, params: Params, variant: str, device: str):
        self.model, self.config, self.variant, self.device = model, model.config, variant, device
        self.training = False
        stage = model.stages[0]
        trained = traverse_util.flatten_dict(params, sep="/")
        weights = traverse_util.flatten_dict(merged(stage.constants, params), sep="/")
        self.weights = {
            name: torch.tensor(np.asarray(array, np.float32), device=device, requires_grad=name in trained)
            for name, array in weights.items()
        }
        self.modules = torch.nn.ModuleDict()
        self.build()
        self.modules.to(device)
        self._trained = [
            one for one in (*self.weights.values(), *self.modules.parameters()) if one.requires_grad
        ]
        self._average = [one.detach().clone() for one in self._trained] if self.config.average else []
        self._clip = stage.clip
        config = self.config
        self._optimizer = torch.optim.AdamW(
            self._trained, config.learning_rate, weight_decay=config.weight_decay, fused=True
        )

    def build(self) -> None:  # noqa: B027
        """Moves weights into PyTorch's own modules, where it has faster ones."""

    @abstractmethod
    def collate(self, examples: Sequence[Example]) -> Tensors: ...

    @abstractmethod
    def forward(self, batch: Tensors) -> Tensors: ...

    @abstractmethod
    def loss(self, outputs: Tensors, batch: Tensors) -> torch.Tensor: ...

    def train_on(self, examples: Sequence[Example]) -> None:
        self.training = True
        batch = self.collate(examples)
        self._optimizer.zero_grad()
        self.loss(self.forward(batch), batch).backward()
        if self._clip:
            torch.nn.utils.clip_grad_norm_(self._trained, self._clip, foreach=True)
        self._optimizer.step()
        if self._average:
            with torch.no_grad():
                torch._foreach_lerp_(self._average, self._trained, 1 - self.config.average)

    @torch.inference_mode()
    def predict(self, examples: Sequence[Example]) -> list[np.ndarray]:
        self.training = False
        return [output.cpu().numpy() for output in self.forward(self.collate(examples)).values()]

    @torch.no_grad()
    def loss_without_dropout(self, examples: Sequence[Example]) -> float:
        self.training = False
        batch = self.collate(examples)
        return float(self.loss(self.forward(batch), batch))

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        dtype = {"i": torch.int64, "u": torch.int64, "b": torch.bool, "f": torch.float32}[array.dtype.kind]
        return torch.from_numpy(array).to(self.device, dtype, non_blocking=True)

    def joined(self, examples: Sequence[Example], prefix: str = "unit_") -> Tensors:
        keys = (key for key in examples[0] if key.startswith(prefix))
        return {key: self.tensor(np.concatenate([example[key] for example in examples])) for key in keys}

    def dense(self, name: str, inputs: torch.Tensor) -> torch.Tensor:
        return functional.linear(inputs, self.weights[f"{name}/kernel"].T, self.weights.get(f"{name}/bias"))

    def norm(self, name: str, inputs: torch.Tensor, epsilon: float = 1e-5) -> torch.Tensor:
        scale, bias = self.weights[f"{name}/scale"], self.weights[f"{name}/bias"]
        return functional.layer_norm(inputs, scale.shape, scale, bias, epsilon)

    def dropout(self, inputs: torch.Tensor, rate: float | None = None) -> torch.Tensor:
        return functional.dropout(inputs, self.config.dropout if rate is None else rate, self.training)

    def lstm(self, names: Sequence[str]) -> torch.nn.LSTM:
        """PyTorch's LSTM with the weights of one direction, or of both."""
        kernels, biases = (
            [self.weights.pop(f"{name}_{part}").detach() for name in names] for part in ("kernel", "bias")
        )
        size = len(biases[0]) // 4
        lstm = torch.nn.LSTM(len(kernels[0]) - size, size, bidirectional=len(names) == 2)
        for (input_weight, hidden_weight, bias, second_bias), kernel, given in zip(
            lstm.all_weights, kernels, biases, strict=True
        ):
            input_weight.data, hidden_weight.data = (
                kernel[:-size].T.contiguous(),
                kernel[-size:].T.contiguous(),
            )
            bias.data, second_bias.data, second_bias.requires_grad = given, 0 * given, False
        return lstm

    def block(
        self, name: str, states: torch.Tensor, visible: torch.Tensor, heads: int, **options: Any
    ) -> torch.Tensor:
        """A transformer block. `visible` is [rows, keys]."""

        def attention(inputs: torch.Tensor) -> torch.Tensor:
            split = self.dense(f"{name}/qkv", inputs).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(*split, attn_mask=visible[:, None, None])
            return self.dense(f"{name}/attention_out", mixed.transpose(1, 2).flatten(2))

        def feed_forward(inputs: torch.Tensor) -> torch.Tensor:
            return self.dense(f"{name}/contract", functional.gelu(self.dense(f"{name}/expand", inputs)))

        for part, layer in (("attention", attention), ("feed_forward", feed_forward)):
            if options["pre_norm"]:
                states = states + self.dropout(
                    layer(self.norm(f"{name}/{part}_norm", states)), options["rate"]
                )
            else:
                states = states + self.dropout(layer(states), options["rate"])
                states = self.norm(f"{name}/{part}_norm", states, options["epsilon"])
        return states


def cross_entropy(
    logits: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor | None = None
) -> torch.Tensor:
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten(), weight, ignore_index=-1)


def padded_indexes(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[sequences, longest] indexes into a flat array, repeating each last item, and which are real."""
    steps = np.arange(lengths.max())
    return starts[:, None] + np.minimum(steps, lengths[:, None] - 1), steps < lengths[:, None]


def length_buckets(lengths: np.ndarray, count: int) -> list[np.ndarray]:
    """The non-empty sequences in at most `count` groups, cut where that saves the most padding."""
    order = np.argsort(lengths, kind="stable")
    groups = [order[lengths[order] > 0]]
    for _ in range(count - 1):
        savings = [np.arange(1, len(group) + 1) * (lengths[group[-1]] - lengths[group]) for group in groups]
        best = int(np.argmax([each.max() for each in savings]))
        if savings[best].max():
            groups[best : best + 1] = np.split(groups[best], [savings[best].argmax() + 1])
    return groups
