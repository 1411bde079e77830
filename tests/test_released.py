"""A work folder written by release 0.1.0, in format version 1, still predicts and still resumes."""

import json
import shutil
from pathlib import Path

import pytest

import ecx
from tests.tiny import flat_scores


def test_a_released_work_folder_opens_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("data") / "work_folder_v1.tar.xz", filter="data")
    shutil.copytree("run/model/encoder", "encoder")
    saved = [json.loads(line) for line in Path("run/predictions.jsonl").read_text().splitlines()]
    assert flat_scores(ecx.load("run").predict(saved)) == pytest.approx(flat_scores(saved), abs=2e-3)

    history = Path("run/history.jsonl").read_text()
    settings = json.loads(Path("run/config.json").read_text())["settings"]
    ecx.train(ecx.Config(**settings | {"epochs": 2}))
    assert Path("run/history.jsonl").read_text().startswith(history)
    assert len(Path("run/history.jsonl").read_text().splitlines()) == 2
