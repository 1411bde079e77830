"""Prints a run's scores: a table on a terminal, JSON anywhere else."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from ecx.output.controls import visible
from ecx.report.summary import caveats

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
    for caveat in caveats(metrics):
        print(caveat, file=sys.stderr)
