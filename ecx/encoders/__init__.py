"""Pretrained towers in Flax, loaded from safetensors without PyTorch."""
