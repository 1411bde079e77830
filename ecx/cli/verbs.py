"""What each verb does. JAX is imported only once the flags are known to be right."""

import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from absl.flags import FlagValues

import ecx
from data_pipelines.corpora import fold_numbers
from data_pipelines.errors import UserError
from data_pipelines.readers import read_documents
from data_pipelines.records import Document
from ecx.bundled import BUNDLED
from ecx.cli.flags import config_from, read_options
from ecx.cli.results import print_results
from ecx.config import Config
from ecx.output import FORMATS, write_documents


def _training_config(values: FlagValues) -> Config:
    config = config_from(values)
    config.require("pretrained" if config.pretrained else "model", "data", "workdir")
    fold_numbers(config.data)
    return config


def _run_and_print(values: FlagValues, work: Callable[[], dict[str, Any]]) -> None:
    from ecx.training.cluster import joined

    with joined(values.coordinator, values.processes, values.process_id, values.heartbeat_seconds) as process:
        metrics = work()
    if process == 0:
        print_results(metrics)


def _model_named(values: FlagValues) -> str | Path | None:
    if values.workdir and values.pretrained:
        raise UserError("give --workdir or --pretrained, not both")
    if values.workdir == "" or values.pretrained == "":
        raise UserError("--workdir and --pretrained must not be empty")
    return Path(values.workdir) if values.workdir in BUNDLED else values.workdir or values.pretrained


def _documents(file: str, values: FlagValues) -> Iterator[Document]:
    """Reads the first one at once, so that a wrong file is reported before a model is loaded."""
    documents = read_documents(file, read_options(values))
    return itertools.chain(list(itertools.islice(documents, 1)), documents)


def train(values: FlagValues) -> None:
    """Trains a model and scores it. The same command again resumes."""
    config = _training_config(values)
    _run_and_print(values, lambda: ecx.train(config))


def crossval(values: FlagValues) -> None:
    """Trains every fold with every seed, and gives the mean and the spread."""
    config = _training_config(values)
    if not all(fold.isdecimal() for fold in values.folds or ()):
        raise UserError(f"--folds must be numbers, such as --folds=1,2, not {','.join(values.folds)}")
    folds = [int(fold) for fold in values.folds or ()]
    _run_and_print(values, lambda: ecx.crossval(config, folds, values.seeds, values.together))


def evaluate(values: FlagValues, file: str) -> None:
    """Scores a trained model on a labelled file."""
    if (model := _model_named(values)) is None:
        raise UserError(f"--workdir must be given, or --pretrained with one of {', '.join(BUNDLED)}")
    documents = _documents(file, values)
    predictor = ecx.load(model, values.encoder)
    scores = predictor.evaluate(documents)
    if not scores:
        raise UserError(f"{file}: has none of the labels that {predictor.config.model} predicts")
    config = predictor.config
    print_results(
        {
            "model": config.model,
            "data": file,
            "selected_on": config.select,
            "oracle": bool(config.oracle),
            "test": scores,
        }
    )


def predict(values: FlagValues, file: str) -> None:
    """Answers a file, or standard input for '-'. By default, with the bundled model that fits."""
    suffix = Path(values.output or "").suffix.lower().removeprefix(".")
    by_destination = (
        suffix if suffix in FORMATS else "table" if not values.output and sys.stdout.isatty() else "jsonl"
    )
    model, documents = _model_named(values), _documents(file, values)
    if model is None:
        from ecx.bundled.choice import identifier

        identifier()
    answers = ecx.load(model, values.encoder).answers(documents)
    write_documents(
        answers, values.format or by_destination, values.output, list(filter(None, [file, values.video]))
    )


def prepare(values: FlagValues) -> None:
    """Fetches and checks a corpus, and writes its shards and cached features."""
    config = config_from(values)
    config.require("data")
    fold_numbers(config.data)
    from ecx.training.data import prepare

    print(", ".join(f"{split}: {count} documents" for split, count in prepare(config).items()))
