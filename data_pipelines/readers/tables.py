"""Rows of cells, from CSV or a worksheet, read as turns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from data_pipelines.errors import UserError
from data_pipelines.readers import exported
from data_pipelines.readers.columns import known_fields, listing, match_columns, require_chosen
from data_pipelines.readers.options import ReadOptions
from data_pipelines.readers.turns import Turn

Row = tuple[str, list[str]]
"""A place, and the cells there."""

HEADER_SEARCH_ROWS = 30


def find_header(rows: Sequence[list[str]], options: ReadOptions) -> tuple[int, int] | None:
    """How many fields the header names, and its index. The rows above it are a title."""
    best: tuple[int, int] | None = None
    widest_above, rows_above = 1, 0
    for index, cells in enumerate(rows):
        fields, width = known_fields(cells, options), sum(1 for cell in cells if cell.strip())
        # A lone "text" below full rows is somebody's turn, and would make a title of those rows.
        plausible = len(fields) > 1 or width > widest_above or width == widest_above == 1
        # A title such as "Transcript" may be a column's name too.
        follows_title = rows_above == widest_above == 1 < width
        if "text" in fields and plausible and (best is None or len(fields) > best[0] or follows_title):
            best = (len(fields), index)
        widest_above, rows_above = max(widest_above, width), rows_above + bool(width)
    return best


def no_header_error(rows: Sequence[list[str]], options: ReadOptions, name: str) -> UserError:
    if not rows:
        return UserError(f"{name}: there is no text in it.")
    likeliest = max(rows, key=lambda cells: (len(known_fields(cells, options)), sum(map(bool, cells))))
    if options.text_column:
        return UserError(f"{name}: --text_column={options.text_column} is not among {listing(likeliest)}.")
    return UserError(
        f"{name}: no column is named text or utterance; found {listing(likeliest)}. Name the one with the "
        "text with --text_column, or add a header row."
    )


def table_turns(header: Row, rows: Iterable[Row], options: ReadOptions) -> Iterator[Turn]:
    header_place, header_cells = header[0], [cell.strip() for cell in header[1]]
    names = _distinct_names(header_cells, options, header_place)
    columns = match_columns(names, options, header_place)
    require_chosen(columns, names, options, header_place)
    if "text" not in columns:
        raise UserError(f"{header_place}: no column is left for the text. Name it with --text_column.")
    is_export = exported.is_header(names)
    cells_needed = names.index(columns["text"]) + 1
    for place, written in rows:
        cells = [cell.strip() for cell in written]
        # Files that were joined end to end repeat their header.
        if not any(cells) or (cells == header_cells and len(cells) > 1):
            continue
        if any(cells[len(names) :]) or len(cells) < cells_needed:
            raise UserError(
                f"{place}: {len(cells)} cells under a header of {len(names)}. Put double quotes around text "
                "that holds the delimiter or a line break, or name the delimiter with --delimiter."
            )
        values = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
        turn = Turn(place, exported.restore(values) if is_export else values, columns)
        yield _with_blanks_read(turn, blank_causes_are_none=not is_export)


def _distinct_names(cells: list[str], options: ReadOptions, place: str) -> tuple[str, ...]:
    counts = Counter(cells)
    for cell, count in counts.items():
        if count > 1 and known_fields([cell], options):
            raise UserError(f"{place}: {count} columns are named {cell!r}. Rename all but one.")
    return tuple(
        cell if cell and counts[cell] == 1 else f"{cell} column {number}".strip()
        for number, cell in enumerate(cells, 1)
    )


def _with_blanks_read(turn: Turn, blank_causes_are_none: bool) -> Turn:
    """People leave a turn without causes blank. Only a row with no emotion either is unlabelled."""
    blanks = {}
    if turn.get("text") is None:
        if not any(turn.get(field) for field in ("speaker", "emotion", "audio", "video", "turn")):
            raise UserError(f"{turn.place}: this row has nothing under {turn.columns['text']!r}.")
        blanks[turn.columns["text"]] = ""
    labelled = "emotion" not in turn.columns or turn.get("emotion")
    if blank_causes_are_none and labelled and "causes" in turn.columns and turn.get("causes") is None:
        blanks[turn.columns["causes"]] = ""
    return Turn(turn.place, {**turn.values, **blanks}, turn.columns) if blanks else turn
