"""The peer of `ecx predict`: a `transformers` script that only runs the same layers of the same encoder.

python benchmarks/encoder_script.py CHAT ENCODER@REVISION LAYERS DTYPE
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer


def load(encoder: str, layers: int, dtype: str) -> Callable[[list[str]], torch.Tensor]:
    name, _, revision = encoder.partition("@")
    source = {"revision": revision, "local_files_only": True}
    tokenizer = AutoTokenizer.from_pretrained(name, **source)
    model = AutoModel.from_pretrained(
        name, dtype=dtype, num_hidden_layers=layers, add_pooling_layer=False, **source
    )

    @torch.inference_mode()
    def encode(texts: list[str]) -> torch.Tensor:
        prompts = [f'"{text}" they said, feeling<mask>.' for text in texts]
        return model(**tokenizer(prompts, padding=True, return_tensors="pt")).last_hidden_state

    return encode


if __name__ == "__main__":
    chat, encoder, layers, dtype = sys.argv[1:]
    turns = [line.partition(": ")[2] for line in Path(chat).read_text().splitlines()]
    print(load(encoder, int(layers), dtype)(turns).shape)
