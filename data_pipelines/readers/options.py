"""What a user can say about a file. Each field is a command-line flag of the same name."""

from dataclasses import dataclass, field

INPUT_FORMATS = ("json", "csv", "tsv", "xlsx", "srt", "vtt", "transcript", "prose", "lines")


@dataclass(frozen=True)
class ReadOptions:
    """None leaves the choice to the reader."""

    input_format: str | None = field(
        default=None,
        metadata={"help": f"The file's form, if its name and content mislead: {', '.join(INPUT_FORMATS)}."},
    )
    encoding: str | None = field(
        default=None, metadata={"help": "The file's encoding, if not UTF-8: cp1252, utf-16, gb18030, ..."}
    )
    delimiter: str | None = field(
        default=None, metadata={"help": "The character between the cells of a CSV file, or 'tab'."}
    )
    sheet: str | None = field(default=None, metadata={"help": "The name of the worksheet to read."})
    text_column: str | None = field(
        default=None, metadata={"help": "The column or JSON key that holds each turn's text."}
    )
    speaker_column: str | None = field(
        default=None, metadata={"help": "The column or JSON key that names the speaker; 'none' for none."}
    )
    emotion_column: str | None = field(
        default=None, metadata={"help": "The column or JSON key with the emotion label; 'none' for none."}
    )
    causes_column: str | None = field(
        default=None, metadata={"help": "The column or JSON key with the causes' indexes; 'none' for none."}
    )
    id_column: str | None = field(
        default=None,
        metadata={"help": "The column or JSON key that names each row's document; 'none' for none."},
    )
    turn_column: str | None = field(
        default=None,
        metadata={"help": "The column or JSON key with the turn numbers used in causes; 'none' for none."},
    )
    video: str | None = field(
        default=None, metadata={"help": "One recording, which the file's times cut into turns."}
    )

    @property
    def names_columns(self) -> bool:
        return any(value for name, value in vars(self).items() if name.endswith("_column"))
