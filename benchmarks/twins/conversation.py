"""CMN, Transformer-XL, EACL and the hybrid on PyTorch, from the same cached features as ecx."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from benchmarks.twins.base import Tensors, Twin, cross_entropy, length_buckets, padded_indexes
from data_pipelines.packing import Example, positions_in, sequence_lengths


def sinusoids(positions: torch.Tensor, width: int) -> torch.Tensor:
    angles = positions[..., None] * 10000.0 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def angle_loss(anchors: torch.Tensor) -> torch.Tensor:
    centred = functional.normalize(anchors - anchors.mean(0))
    nearest = (centred @ centred.T - 2 * torch.eye(len(anchors), device=anchors.device)).amax(1)
    return -nearest.clamp(-0.99999, 0.99999).arccos().mean()


class ConversationTwin(Twin):
    """Turns lie flat, and are padded only for attention."""

    def collate(self, examples: Sequence[Example]) -> Tensors:
        turns = np.array([len(example["unit_emotion"]) for example in examples])
        batch = self.joined(examples) | {"position": self.tensor(positions_in(turns))}
        batch["grid"], batch["real"] = map(self.tensor, padded_indexes(np.cumsum(turns) - turns, turns))
        if self.config.tune_layers:
            lengths = np.concatenate([sequence_lengths(example, "token") for example in examples])
            starts, firsts = np.cumsum(lengths) - lengths, np.cumsum(turns) - turns
            owners = [
                np.where(e["token_unit"][:, 0] < 0, turns.sum(), e["token_unit"][:, 0] + f)
                for e, f in zip(examples, firsts, strict=True)
            ]
            batch |= self.joined(examples, "token_input") | {"owner": self.tensor(np.concatenate(owners))}
            groups = length_buckets(lengths, int(self.variant.split()[1]))
            batch["buckets"] = [
                tuple(map(self.tensor, padded_indexes(starts[group], lengths[group]))) for group in groups
            ]
        return batch

    def features(self, batch: Tensors) -> torch.Tensor:
        return self.dropout(self._tuned_text(batch) if self.config.tune_layers else batch["unit_text"])

    def _tuned_text(self, batch: Tensors) -> torch.Tensor:
        text, count = self.model.inputs["text"], len(batch["position"])
        sizes = text.encoder.sizes
        sums = torch.zeros(count + 1, sizes.width, device=self.device)
        with torch.autocast(self.device, torch.bfloat16, enabled=text.encoder.dtype == "bfloat16"):
            for grid, real in batch["buckets"]:
                states = batch["token_input"][grid]
                for level in range(text.top.first, sizes.layers + 1):
                    options = {"pre_norm": False, "rate": text.top.dropout, "epsilon": sizes.epsilon}
                    states = self.block(f"turns/encoder/level{level}", states, real, sizes.heads, **options)
                sums = sums.index_add(
                    0, batch["owner"][grid].where(real, count).flatten(), states.flatten(0, 1).float()
                )
        means = sums[:count] / torch.bincount(batch["owner"], minlength=count + 1)[:count, None]
        return functional.layer_norm(means, (sizes.width,)) * batch["unit_has_text"][:, None]

    def in_context(self, features: torch.Tensor, batch: Tensors) -> torch.Tensor:
        config, grid, name = self.config, batch["grid"], "body/context"
        states, kept = (
            self.norm("body/norm", self.dense("body/input", features)),
            batch["real"].flatten().nonzero()[:, 0],
        )
        steps, speakers = torch.arange(grid.shape[1], device=self.device), batch["unit_speaker"][grid]
        distance, reach = steps[:, None] - steps, min(config.memory, len(steps) - 1)
        own_heads = (torch.arange(config.heads, device=self.device) % 2 == 0)[:, None, None]
        visible = (
            (distance >= 0)
            & (distance <= reach)
            & ((speakers[:, :, None] == speakers[:, None])[:, None] == own_heads)
        )
        ahead = reach if "unit_is_prose" in batch and self.model.labels.prose else 0
        if ahead:
            later = (batch["unit_is_prose"][grid] & batch["real"])[:, None, None]
            visible |= later & (distance < 0) & (distance >= -ahead) & ~own_heads
        distances = torch.arange(-ahead, reach + 1, device=self.device)
        encodings, (content_bias, position_bias) = (
            sinusoids(distances, config.width),
            self.weights[f"{name}/biases"],
        )

        def by_head(values: torch.Tensor) -> torch.Tensor:
            return values.index_select(0, grid.flatten()).view(*grid.shape, config.heads, -1).transpose(1, 2)

        for layer in range(config.layers):
            at = f"{name}/attention{layer}"
            queries = by_head(self.dense(f"{at}/query", states))
            keys, values = map(by_head, self.dense(f"{at}/key_value", states).chunk(2, -1))
            positions = (
                self.dense(f"{at}/position", encodings)
                .view(len(distances), config.heads, -1)
                .permute(1, 2, 0)
            )
            bias = (queries + position_bias) @ positions * queries.shape[-1] ** -0.5
            bias = bias - self.weights[f"{at}/decay"].exp()[:, None, None] * distances.abs()
            bias = bias.gather(-1, (distance.clamp(-ahead, reach) + ahead).expand(visible.shape)).masked_fill(
                ~visible, -torch.inf
            )
            mixed = functional.scaled_dot_product_attention(queries + content_bias, keys, values, bias)
            attended = self.dense(
                f"{at}/out", mixed.transpose(1, 2).reshape(-1, config.width).index_select(0, kept)
            )
            states = self.norm(f"{name}/attention_norm{layer}", states + self.dropout(attended))
            hidden = self.dropout(self.dense(f"{name}/expand{layer}", states).relu())
            change = self.dropout(self.dense(f"{name}/contract{layer}", hidden))
            states = self.norm(f"{name}/feed_forward_norm{layer}", states + change)
        return self.dropout(states)

    def loss(self, outputs: Tensors, batch: Tensors) -> torch.Tensor:
        return cross_entropy(outputs["emotion"], batch["unit_emotion"])


class Txl(ConversationTwin):
    def forward(self, batch: Tensors) -> Tensors:
        return {"emotion": self.dense("head", self.in_context(self.features(batch), batch))}


class TunedTxl(Txl):
    variants = ("buckets 3", "buckets 5")


class Cmn(ConversationTwin):
    """Each side's turns are closed up and all GRUs step together. `nn.GRU` would project each window."""

    def forward(self, batch: Tensors) -> Tensors:
        config, position, speaker = self.config, batch["position"], batch["unit_speaker"]
        width, levels, count = config.width, config.hops + 1, len(position)
        turns = self.dense("input", self.features(batch)).tanh()
        query, projected = self.dense("memory/query", turns), self.dense("memory/gates", turns)
        back = torch.arange(config.memory, 0, -1, device=self.device)
        slots = (torch.arange(count, device=self.device)[:, None] - back).clamp(min=0)
        own = speaker[slots] == speaker[:, None]
        sides = torch.stack([own, ~own]) & (back <= position[:, None])
        longest = max(1, int(sides.sum(-1).max()))
        order = (~sides).to(torch.uint8).argsort(dim=-1, stable=True)[..., :longest]
        real, slots = sides.gather(-1, order), slots.expand_as(sides).gather(-1, order)
        rows = (slots * 2 * levels).permute(2, 0, 1)[:, :, None] + torch.arange(
            2 * levels, device=self.device
        ).view(2, -1, 1)
        inputs = (
            projected.view(-1, 3 * width).index_select(0, rows.flatten()).view(longest, 2 * levels, count, -1)
        )
        kernel = self.weights["memory/recurrent"].view(levels, 2, width, -1).transpose(0, 1).flatten(0, 1)
        state, states = inputs.new_zeros(2 * levels, count, width), []
        for step in inputs.unbind():
            (gates, new), (recurrent_gates, recurrent_new) = (
                x.split(2 * width, -1) for x in (step, state @ kernel)
            )
            reset, update = (gates + recurrent_gates).sigmoid().chunk(2, -1)
            state = torch.lerp(torch.addcmul(new, reset, recurrent_new).tanh(), state, update)
            states.append(state)
        memories = torch.stack(states, dim=2).unflatten(0, (2, levels)).unbind(1)
        for keys, values in zip(memories, memories[1:], strict=False):  # noqa: RUF007
            weights = (keys @ query[..., None])[..., 0].masked_fill(~real, -1e9).softmax(-1) * real
            query = query + (weights[:, :, None] @ values).sum((0, 2))
        return {"emotion": self.dense("head", self.dense("hidden", self.dropout(query)).tanh())}


class Eacl(ConversationTwin):
    def states(self, batch: Tensors) -> torch.Tensor:
        return self.features(batch)

    def forward(self, batch: Tensors) -> Tensors:
        states, words = self.states(batch), self.weights["space/label_words"]
        words = self.dense("space/adapt", words) if "space/adapt/kernel" in self.weights else words
        mapped = self.dense(
            "space/second",
            self.norm("space/norm", self.dense("space/first", torch.cat([states, words]))).relu(),
        )
        directions = functional.normalize(mapped)
        logits = (1 + directions[: len(states)] @ directions[len(states) :].T) / (2 * self.config.temperature)
        outputs = {"emotion": logits, "mapped": mapped}
        if torch.is_inference_mode_enabled():
            return outputs
        return outputs | {"head": self.dense("head", states), "directions": directions}

    def loss(self, outputs: Tensors, batch: Tensors) -> torch.Tensor:
        config, classes = self.config, outputs["head"].shape[1]
        labels = torch.cat([batch["unit_emotion"], torch.arange(classes, device=self.device)])
        directions, labels = outputs["directions"][labels >= 0], labels[labels >= 0]
        others = ~torch.eye(len(labels), dtype=torch.bool, device=self.device)
        positives = others & (labels[:, None] == labels)
        weights, counts = (directions @ directions.T / (2 * config.temperature)).exp(), positives.sum(1)
        contrastive = (
            -((weights * positives).sum(1) / (weights * others).sum(1))[counts > 0]
            .div(counts[counts > 0])
            .log()
            .mean()
        )
        anchored = contrastive + config.angle_weight * angle_loss(outputs["mapped"][-classes:])
        plain = cross_entropy(outputs["head"], batch["unit_emotion"])
        return config.contrastive_weight * anchored + (1 - config.contrastive_weight) * plain


class Hybrid(Eacl):
    def states(self, batch: Tensors) -> torch.Tensor:
        return self.in_context(self.features(batch), batch)
