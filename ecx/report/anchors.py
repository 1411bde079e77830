"""Embeddings and anchors on a plane, and the angles between the anchors."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ecx.report.embeddings import EmbeddingSample


class Point(NamedTuple):
    label: str
    x: float
    y: float


class AnchorView(NamedTuple):
    units: list[Point]
    anchors: list[Point]
    """Both lie between -1 and 1, on one scale for x and y."""
    angles: list[list[float]]
    """In degrees."""
    sampled_from: int
    left_out: int


def view_of(anchors: Mapping[str, np.ndarray], sample: EmbeddingSample) -> AnchorView:
    labelled = [(label, anchors[label]) for label in sample.labels] + sample.points
    count = len(sample.labels)
    # A unit is classified by its angle to each anchor, so lengths mean nothing.
    vectors = np.array([vector for _, vector in labelled], np.float64)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    angles = np.degrees(np.arccos(np.clip(vectors[:count] @ vectors[:count].T, -1, 1)))
    places = _principal_plane(vectors).tolist()
    points = [Point(label, *place) for (label, _), place in zip(labelled, places, strict=True)]
    return AnchorView(points[count:], points[:count], angles.tolist(), sample.seen, len(anchors) - count)


def _principal_plane(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    places = np.pad(centred @ axes, ((0, 0), (0, 2 - axes.shape[1])))
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    return places / max(np.abs(places).max(), 1e-6)
