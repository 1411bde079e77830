"""Turns a unit's video and audio files into pictures and spectrograms."""

from data_pipelines.media.check import check_media

__all__ = ["check_media"]
