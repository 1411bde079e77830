"""The trained models that come with ecx. Each folder here is a model folder with its card."""

from pathlib import Path

BUNDLED = {name: Path(__file__).with_name(name) for name in ("en-dialogue", "en-prose", "zh-prose")}
