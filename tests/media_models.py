"""Tiny random checkpoints as transformers saves them. Each function returns the PyTorch model."""

import pytest
import tokenizers

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
_VISION = _SIZES | {"image_size": 32, "patch_size": 8}
WORDS = ("<unk>", "</s>", "<s>", "a", "b", "c", "d", "e")


def _saved(model, folder):
    # transformers starts biases at zero and norms at one, which would hide a mix-up between them.
    generator = torch.Generator().manual_seed(0)
    for name, parameter in model.named_parameters():
        parameter.data = 0.2 * torch.randn(parameter.shape, generator=generator) + (
            "norm" in name and "weight" in name
        )
    model.save_pretrained(folder)
    return model.eval().requires_grad_(False)


def tiny_vit(folder):
    return _saved(transformers.ViTForImageClassification(transformers.ViTConfig(**_VISION)), folder)


def tiny_paired(folder, family):
    """`family` is "clip" or "siglip". The text tower has 20 positions and knows `WORDS`."""
    text = _SIZES | {
        "vocab_size": len(WORDS),
        "max_position_embeddings": 20,
        "bos_token_id": 2,
        "eos_token_id": 1,
    }
    config = transformers.AutoConfig.for_model(
        family, text_config=text, vision_config=_VISION, projection_dim=12
    )
    model = _saved(transformers.AutoModel.from_config(config), folder)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "<unk>")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A </s>" if family == "clip" else "$A </s>", special_tokens=[("</s>", 1), ("<s>", 2)]
    )
    tokenizer.save(f"{folder}/tokenizer.json")
    return model


def tiny_whisper(folder):
    """Its window is 2 seconds."""
    sizes = {"d_model": 16, "encoder_layers": 4, "decoder_layers": 1, "max_source_positions": 100}
    sizes |= {f"{side}_attention_heads": 2 for side in ("encoder", "decoder")} | {"encoder_ffn_dim": 24}
    return _saved(transformers.WhisperModel(transformers.WhisperConfig(**sizes)), folder)
