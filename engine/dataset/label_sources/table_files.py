"""Turns a label table, saved in any of the usual ways, into cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import compress, islice
from pathlib import Path
from statistics import multimode

import webencodings

from imgtui.engine.dataset.label_sources.json_tables import read_json, read_json_lines
from imgtui.engine.errors import InputError

MAX_BYTES = 500_000_000
SAMPLE_ROWS = 60
NOT_TEXT = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".parquet"}
SAVE_AS_CSV = 'Save it as CSV ("CSV UTF-8" in Excel).'
# What the decoder leaves in place of a byte that is not UTF-8.
UNREADABLE = "\ufffd"

WIDE_GAPS = "  "  # two spaces or more, so that a cell may hold single ones
SPACES = " "
ONE_COLUMN = "\0"  # occurs in no text
# The earlier wins a tie: commas are common inside the cells of a semicolon file, and spaces inside any cell.
DELIMITERS = ("\t", ";", ",", "|", WIDE_GAPS, SPACES, ONE_COLUMN)

Row = list[str]
NamesAPicture = Callable[[str], bool]


@dataclass(frozen=True)
class Table:
    header: list[str] | None  # None if the file has no header row
    columns: list[list[str]]  # all equally long
    lines: list[int]  # each row's line in the file, from 1; its position in a .json file


@dataclass(frozen=True)
class _Layout:
    header: Row | None
    first_line: int  # of the data
    usual_width: int
    picture_column: int


def read_table(path: Path, names_a_picture: NamesAPicture) -> Table:
    """The stripped cells of a text or JSON table. A stray byte that is not UTF-8 becomes `UNREADABLE`."""
    text = _read_text(path)
    names_a_picture = cache(names_a_picture)
    if path.suffix.lower() == ".json":
        table = Table(*read_json(path, text, names_a_picture))
    elif path.suffix.lower() in (".jsonl", ".ndjson"):
        table = Table(*read_json_lines(path, text))
    else:
        table = _read_delimited(path, text, names_a_picture)
    if not table.lines or not table.columns:
        raise InputError(f"{path} has no rows. Add a row for each picture, with its file name and its label.")
    if UNREADABLE in text:
        _check_names_are_readable(path, table)
    return table


def _read_text(path: Path) -> str:
    if path.suffix.lower() in NOT_TEXT:
        raise InputError(f"{path} is a {path.suffix} file, which imgtui cannot read. {SAVE_AS_CSV}")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 500 MB, too large for a label table. Keep only the columns you need.")
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from error
    if "\0" in text:
        raise InputError(f"{path} has NUL bytes: it is not text, or is UTF-16 with no byte order mark. {SAVE_AS_CSV}")
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def _check_names_are_readable(path: Path, table: Table) -> None:
    """A lost letter does no harm in a note, but it changes a file's name and can merge two classes."""
    names = [name for name in table.header or [] if UNREADABLE in name]
    for column in table.columns:
        damaged = Counter(cell for cell in column if UNREADABLE in cell)
        for cell, count in damaged.items():
            could_be_a_class = count > 1 and len(cell.split()) <= 4
            if could_be_a_class or _kind(cell) == "file":
                names.append(cell)
    if names:
        raise InputError(
            f'{path} is not UTF-8 (it may be Windows-1252), so a letter of "{names[0]}" is lost. {SAVE_AS_CSV}'
        )


def _read_delimited(path: Path, text: str, names_a_picture: NamesAPicture) -> Table:
    csv.field_size_limit(MAX_BYTES)
    lines = [line + "\n" for line in text.split("\n")]
    declared = re.match(r'"?sep=([^"\n])"?[,;\t ]*$', lines[0], re.IGNORECASE)
    if declared:
        lines[0] = "\n"
    samples = {delimiter: _sample(lines, delimiter) for delimiter in ([declared[1]] if declared else DELIMITERS)}
    delimiter = max(samples, key=lambda each: _fit(list(samples[each].values()), each, names_a_picture))
    if not samples[delimiter]:
        return Table(None, [], [])
    layout = _find_layout(samples[delimiter], delimiter, names_a_picture)
    return _read_rows(path, lines, delimiter, layout, names_a_picture)


def _rows(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[tuple[int, int, Row]]:
    """Each row, after the numbers of its first and last line."""
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    elif delimiter == WIDE_GAPS:
        gap = re.compile(r"[ \t][ \t]+|\t")
        lines = (gap.sub("\t", line.strip()) + "\n" for line in lines)
        delimiter = "\t"
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    last = 0
    for row in reader:
        first, last = last + 1, reader.line_num
        yield first, last, row


def _sample(lines: list[str], delimiter: str) -> dict[int, Row]:
    """The first rows that are not empty, by line. Long comments do not use up the sample."""
    sample: dict[int, Row] = {}
    counted = 0
    # Under the wrong delimiter, one quote can make a single cell of the whole file.
    for line, _, row in _rows(islice(lines, 5000), delimiter):
        cells = [cell.strip() for cell in row]
        if any(cells):
            sample[line] = cells
            counted += not _is_comment(cells)
        if counted == SAMPLE_ROWS:
            break
    return sample


def _fit(rows: list[Row], delimiter: str, names_a_picture: NamesAPicture) -> tuple[int, bool, bool, bool]:
    """How well a delimiter explains the rows. A number can match a picture by accident, so names count first."""
    named = 0
    matched: list[Row] = []
    for row in rows:
        pictures = [cell for cell in row if _is_picture(cell, names_a_picture)]
        # The end of "My Photos/a.jpg" names the picture as well as the whole does.
        if delimiter == SPACES and pictures == row[-1:] and _is_picture(" ".join(row), names_a_picture):
            continue
        if pictures:
            matched.append(row)
            named += any(_kind(cell) != "number" for cell in pictures)
    widths = [len(row) for row in matched or rows]
    splits = sum(width > 1 for width in widths) > len(widths) / 2
    if delimiter == WIDE_GAPS:
        # In aligned columns, the longest cell may be followed by one space only.
        splits = splits and len(set(widths)) == 1
    return named, bool(matched), splits, delimiter == ONE_COLUMN


def _find_layout(sample: dict[int, Row], delimiter: str, names_a_picture: NamesAPicture) -> _Layout:
    lines, rows = list(sample), list(sample.values())
    column, known = _find_pictures(rows, names_a_picture)
    if known:
        start = _first_data_row(rows, column, known)
    else:
        # With nothing to go by, the first full row is a header unless it has a number in it.
        full = max(multimode(len(row) for row in rows))
        start = next(index for index, row in enumerate(rows) if len(row) >= full)
        if not any(_kind(cell) == "number" for cell in rows[start]):
            start += 1

    data = [row for row in rows[start:] if not _is_comment(row)] or rows[-1:]
    widths = multimode(len(row) for row in data)
    spaced = delimiter in (SPACES, WIDE_GAPS)
    usual_width = min(widths) if spaced else max(widths)
    start = _include_odd_rows(rows, start, column, usual_width)
    header = _find_header(rows[:start], data, usual_width)
    if header and spaced and len(header) > max(len(row) for row in data):
        header = None  # the words of a title
    first_line = lines[start] if start < len(lines) else lines[-1] + 1
    return _Layout(header, first_line, usual_width, column)


def _find_pictures(rows: list[Row], names_a_picture: NamesAPicture) -> tuple[int, list[int]]:
    """The column that names pictures best, and the rows in which it does."""
    found: dict[int, list[int]] = {}
    for index, row in enumerate(rows):
        for column, cell in enumerate(row):
            # A file's name marks data even if the file is missing.
            is_file = _kind(cell) == "file" and not _is_comment(row)
            if is_file or _is_picture(cell, names_a_picture):
                found.setdefault(column, []).append(index)

    def evidence(column: int) -> tuple[int, int]:
        cells = {rows[index][column] for index in found[column]}
        return sum(_kind(cell) != "number" for cell in cells), len(cells)

    best = max(found, key=evidence, default=0)
    return best, found.get(best, [])


def _first_data_row(rows: list[Row], column: int, known: list[int]) -> int:
    usual_kinds = multimode(_kind(rows[index][column]) for index in known)

    def is_data(index: int) -> bool:
        row = rows[index]
        cell = row[column] if column < len(row) else ""
        kind = _kind(cell)
        if index not in known and _is_comment(row):
            return False
        if kind == "file" or (kind in usual_kinds and (index in known or kind != "word")):
            return True
        # A label comes again further down, and a column's name does not. But "filename, 0, 1" is a header.
        others = [(place, value) for place, value in enumerate(row) if place != column and value]
        repeats = [any(below[place : place + 1] == [value] for below in rows[index + 1 :]) for place, value in others]
        if "word" in usual_kinds:
            return any(repeats) or any(_kind(value) == "number" for _, value in others)
        if kind == "code":
            return any(repeats)
        return bool(repeats) and all(repeats) and any(_kind(value) != "number" for _, value in others)

    # The first match can be a header, if there is a picture called "image.jpg".
    start = next(index for index in known if is_data(index))
    while start > 0 and is_data(start - 1):
        start -= 1
    return start


def _include_odd_rows(rows: list[Row], start: int, column: int, usual_width: int) -> int:
    """A row of units, or one with no file's name, can lie under the header. It must not take the header's place."""
    for index in reversed(range(start)):
        row = rows[index]
        if _is_comment(row):
            continue
        if len(row) != usual_width or column >= len(row) or not any(row[1:]):
            break
        if re.search(r"file|image|img|photo|picture|path|name|id$", row[column], re.IGNORECASE):
            return index + 1
    return start


def _find_header(above: list[Row], data: list[Row], usual_width: int) -> Row | None:
    has_columns = any(any(row[1:]) for row in data)
    # A title fills the first cell only.
    candidates = [row for row in above if any(row[1:]) or not has_columns]
    plain = [row for row in candidates if not _is_comment(row)]
    if plain:
        return plain[-1]
    if not candidates or not has_columns:
        return None
    last = candidates[-1]
    if last[0] == "#" and len(last) == usual_width:
        return last  # the name of a column of row numbers
    # NumPy writes the header as a comment.
    names = last[1:] if last[0] == "#" else [last[0].lstrip("# "), *last[1:]]
    return names if len(names) == usual_width else None


def _read_rows(path: Path, lines: list[str], delimiter: str, layout: _Layout, names_a_picture: NamesAPicture) -> Table:
    width = len(layout.header) if layout.header else layout.usual_width
    # One flat list, because a list kept for each row makes the garbage collector the slowest step.
    cells: list[str] = []
    numbers: list[int] = []
    stray_delimiters: list[tuple[int, int]] = []
    for first, last, row in _rows(lines, delimiter):
        if last > first:
            _check_quotes(path, first, lines[first - 1 : last], delimiter, layout, names_a_picture)
        if first < layout.first_line or not row:
            continue
        if "#" in row[0] and _is_comment(row) and _is_remark(row, width, layout, names_a_picture):
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise _too_many_cells(path, first, len(row), width)
            if len(row) > max(width, layout.usual_width) and row[width - 1].strip():
                stray_delimiters.append((first, len(row)))
            row = (row + [""] * width)[:width]
        cells += row
        numbers.append(first)

    cells = list(map(str.strip, cells))
    columns = [cells[index::width] for index in range(width)]
    if not any(all(column) for column in columns):
        filled = list(map(any, zip(*columns, strict=True)))
        columns = [list(compress(column, filled)) for column in columns]
        numbers = list(compress(numbers, filled))
    # Where the last cell may be empty, an extra empty cell can mean that the row has shifted.
    if stray_delimiters and not all(columns[-1]):
        raise _too_many_cells(path, *stray_delimiters[0], width)
    while columns and not any(columns[-1]) and not (layout.header and layout.header[len(columns) - 1]):
        columns.pop()
    return Table(layout.header[: len(columns)] if layout.header else None, columns, numbers)


def _too_many_cells(path: Path, line: int, count: int, width: int) -> InputError:
    return InputError(
        f"{path}, line {line}, has {count} cells, but the table has {width} columns. "
        "Put quotes around a cell that contains the separator, or give every column a name in a header."
    )


def _check_quotes(
    path: Path, first: int, lines: list[str], delimiter: str, layout: _Layout, names_a_picture: NamesAPicture
) -> None:
    """A row may span several lines only if its quotes close, and none of those lines is a row of its own."""
    try:
        list(_rows(lines, delimiter, strict=True))
    except csv.Error as error:
        raise _unclosed_quote(path, first) from error
    # A second stray quote closes the first, and csv sees nothing wrong.
    unquoted = [row for _, _, row in _rows((line.replace('"', "") for line in lines), delimiter)]
    column = layout.picture_column
    full_rows = [row for row in unquoted if len(row) >= max(layout.usual_width, column + 1)]
    if sum(_is_picture(row[column].strip(), names_a_picture) for row in full_rows) > 1:
        raise _unclosed_quote(path, first)


def _unclosed_quote(path: Path, line: int) -> InputError:
    return InputError(f'{path}, line {line}, opens a quote (") that runs into the next rows. Close it or remove it.')


def _is_comment(row: Row) -> bool:
    return row[0].startswith("#")


def _is_remark(row: Row, width: int, layout: _Layout, names_a_picture: NamesAPicture) -> bool:
    """Whether a row that starts with # is a comment, and not data like "#1.jpg" or "#ff0000"."""
    cell = row[layout.picture_column].strip() if layout.picture_column < len(row) else ""
    marked = row[0] == "#" or row[0].startswith("# ") or not any(row[1:width])
    return marked and (row[0] == "#" or not _is_picture(cell, names_a_picture))


def _is_picture(cell: str, names_a_picture: NamesAPicture) -> bool:
    return 0 < len(cell) < 4096 and "\n" not in cell and names_a_picture(cell)


def _kind(cell: str) -> str:
    """What a cell looks like: "file" (a.jpg), "number" (12), "code" (IMG_12) or "word"."""
    if re.search(r"\.(jpe?g|jp2|png|bmp|gif|tiff?|webp|hei[cf]|avif|p[bgp]m)$", cell[-6:], re.IGNORECASE):
        return "file"
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?", cell):
        return "number"
    return "code" if re.search(r"\d", cell) else "word"
