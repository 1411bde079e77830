"""Corpora that are more than one file a split: MELD with its clips, IEMOCAP and DailyDialog."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from data_pipelines.corpora.files import from_json, lines_of, published_split, read_file
from data_pipelines.errors import UserError
from data_pipelines.folders import data_folder
from data_pipelines.formats.dailydialog import parse_dailydialog
from data_pipelines.formats.iemocap import (
    parse_iemocap_json,
    parse_iemocap_labels,
    parse_iemocap_transcript,
)
from data_pipelines.formats.meld import parse_meld
from data_pipelines.records import Document
from data_pipelines.splits import Split, Splits

_MELD_CLIP_FOLDERS = {
    "train": "train_splits",
    "dev": "dev_splits_complete",
    "test": "output_repeated_splits_test",
}
_IEMOCAP_DEV_DIALOGUES = 20


def meld() -> Splits:
    def split(name: str, clip_folder: str) -> Split:
        clips = _find(data_folder() / "meld", clip_folder, ("", "MELD.Raw", name, f"MELD.Raw/{name}"))
        parse = partial(parse_meld, find_clip=partial(_media_file, clips)) if clips else parse_meld
        return published_split(f"meld/{name}_sent_emo.csv", parse)

    return Splits(*(split(name, clip_folder) for name, clip_folder in _MELD_CLIP_FOLDERS.items()))


def iemocap() -> Splits:
    """The official release where there is one, since only it has audio; otherwise the JSON copy."""
    folder = data_folder() / "iemocap"
    if first_session := _find(folder, "Session1", ("", "IEMOCAP_full_release")):
        return _iemocap_release(first_session.parent)
    paths = [folder / f"{name}_data.json" for name in Splits._fields]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise UserError(
            f"{folder} has neither IEMOCAP_full_release nor {', '.join(missing)}. IEMOCAP's terms forbid "
            "passing it on, so ecx never downloads it. Request it at https://sail.usc.edu/iemocap/ and "
            "unpack it there, or point ECX_DATA at a folder that has it."
        )
    return Splits(*(Split(str(p), partial(read_file, p, from_json(parse_iemocap_json))) for p in paths))


def _iemocap_release(root: Path) -> Splits:
    """As in the JSON copy, session 5 is for testing and the end of session 4 for validation."""
    *earlier, test = (_iemocap_transcripts(root / f"Session{number}") for number in range(1, 6))
    rest = [path for session in earlier for path in session]
    parts = Splits._fields, (rest[:-_IEMOCAP_DEV_DIALOGUES], rest[-_IEMOCAP_DEV_DIALOGUES:], test)
    return Splits(*(Split(f"{root} ({n})", partial(_read_iemocap, p)) for n, p in zip(*parts, strict=True)))


def _iemocap_transcripts(session: Path) -> list[Path]:
    folder = session / "dialog" / "transcriptions"
    # The prefix leaves out the archive's macOS files, named `._Ses...`.
    if paths := sorted(folder.glob("Ses*.txt")):
        return paths
    raise UserError(f"{folder}: there are no transcripts. IEMOCAP needs all five sessions.")


def _read_iemocap(transcripts: Iterable[Path]) -> Iterator[Document]:
    for path in transcripts:
        session = path.parents[2]
        labels_path = session / "dialog" / "EmoEvaluation" / path.name
        labels = parse_iemocap_labels(lines_of(labels_path), str(labels_path))
        find_audio = partial(_media_file, session / "sentences" / "wav" / path.stem)
        yield from parse_iemocap_transcript(lines_of(path), str(path), labels, find_audio)


def dailydialog() -> Splits:
    names = ("train", "validation", "test")
    return Splits(*(Split(f"dailydialog ({name})", partial(_read_dailydialog, name)) for name in names))


def _read_dailydialog(split: str) -> Iterator[Document]:
    folder = data_folder() / "dailydialog"
    names = f"dialogues_{split}.txt", f"dialogues_emotion_{split}.txt"
    text, labels = (_find(folder, name, ("", split, f"ijcnlp_dailydialog/{split}")) for name in names)
    if text is None or labels is None:
        raise UserError(
            f"{folder} needs {' and '.join(names)}. They are in {split}.zip, inside ijcnlp_dailydialog.zip "
            "from http://yanran.li/dailydialog. Unpack it there, or point ECX_DATA at a folder that has it."
        )
    return parse_dailydialog(lines_of(text), str(text), lines_of(labels), str(labels))


def _find(folder: Path, name: str, subfolders: Iterable[str]) -> Path | None:
    """Archives unpack into folders of their own, which some users keep and some flatten."""
    return next((path for subfolder in subfolders if (path := folder / subfolder / name).exists()), None)


def _media_file(folder: Path, name: str) -> str | None:
    path = folder / name
    return str(path) if path.is_file() else None
