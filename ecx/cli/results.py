"""Prints a run's scores: a table on a terminal, JSON anywhere else."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from ecx.output.controls import visible

_ONLY_IN_JSON = ("confusion", "precision", "recall", "support")


def _rows(scores: dict[str, Any], spread: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in scores.items():
        if name in _ONLY_IN_JSON:
            continue
        if isinstance(value, dict):
            yield from _rows(value, spread.get(name, {}), f"{prefix}{name} ")
        else:
            yield (
                visible(prefix + name),
                f"{100 * value:6.2f}" + (f" ± {100 * spread[name]:.2f}" if name in spread else ""),
            )


def _caveats(metrics: dict[str, Any]) -> Iterator[str]:
    if metrics["selected_on"] == "test":
        yield "The epoch was selected on the test split, so these scores are optimistic."
    if metrics["oracle"]:
        yield "This is a Bound oracle: gold labels were part of its input."
    if metrics["data"] == "sample":
        yield "The sample corpus is tiny and model-labelled: its scores say nothing about quality."


def print_results(metrics: dict[str, Any]) -> None:
    if sys.stdout.isatty():
        runs = f", mean and standard deviation of {len(metrics['runs'])} runs" if "runs" in metrics else ""
        print(f"\n{metrics['model']} on {visible(metrics['data'])}: scores in percent{runs}")
        rows = list(_rows(metrics["test"], metrics.get("standard_deviation", {})))
        for name, value in rows:
            print(f"  {name:{max(len(name) for name, _ in rows)}}  {value}")
    else:
        print(json.dumps(metrics))
    sys.stdout.flush()
    for caveat in _caveats(metrics):
        print(caveat, file=sys.stderr)
