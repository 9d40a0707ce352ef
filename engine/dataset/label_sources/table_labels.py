"""Labels from the rows of a table."""

import re
from collections import Counter

from imgtui.engine.dataset.label_sources import columns
from imgtui.engine.dataset.label_sources.file_names import split_by_place
from imgtui.engine.dataset.label_sources.table_files import SAVE_AS_CSV, UNREADABLE
from imgtui.engine.dataset.label_sources.tables import Rows
from imgtui.engine.dataset.label_sources.words import split_named
from imgtui.engine.dataset.labels import ClassNames, LabelledFiles, Reading, UndecidedLabels
from imgtui.engine.dataset.manifest import TRAIN, UNSPLIT
from imgtui.engine.errors import InputError
from imgtui.engine.images.walk import File
from imgtui.engine.text import count, some

# In place of a row's class.
SEVERAL = "\0"
# With one column for each class, at least this share of the filled rows have a yes.
LEAST_TICKED = 0.8
LEAST_KNOWN = 0.8
_SPLIT_PREFIX = re.compile(r"(train|val|test)[-_]\d")


def table_readings(rows: Rows) -> list[Reading]:
    """Every way to read the table."""
    readings = []
    for column in [None] * _has_one_yes_a_row(rows) + (columns.yes_no_columns(rows) or columns.label_columns(rows)):
        options = {"labels": rows.files[0]} | ({"label_column": column} if column else {})
        names = _class_names(rows, column)
        readings.append(Reading.of(options, _source(rows, column), (name for name in names if name != SEVERAL)))
    return [reading for reading in readings if len(reading.class_sizes) > 1]


def choose_column(rows: Rows) -> str | None:
    """None for a table with one column for each class. Raises if the user has to choose."""
    if _has_one_yes_a_row(rows):
        return None
    if names := columns.yes_no_columns(rows):
        most = max(map(len, columns.ticked(rows, names)))
        how_many = f"several labels each, up to {most}" if most > 1 else "one label or none"
        cause = f"In {rows.title}, pictures have {how_many}, and imgtui learns one. Choose one as a yes-or-no task."
        raise UndecidedLabels(cause, table_readings(rows))
    candidates = columns.label_columns(rows)
    if column := columns.obvious_label_column(rows, candidates):
        return column
    if not candidates:
        others = f"Its other columns are {some(list(rows.columns), 20)}." if rows.columns else "It has no other column."
        raise InputError(f"{rows.title} names the pictures, but no column of it looks like a label. {others}")
    doubt = "several columns that could be the label" if len(candidates) > 1 else "no column that is plainly the label"
    raise UndecidedLabels(f"{rows.title} has {doubt}.", table_readings(rows))


def read_rows(rows: Rows, column: str | None, pictures: list[File]) -> LabelledFiles:
    names = _class_names(rows, column)
    if names.count(SEVERAL) > columns.MAX_ODD_SHARE * len(names):
        example = rows.columns[column or ""][names.index(SEVERAL)]
        pictures_with_several = count(names.count(SEVERAL), "picture")
        raise InputError(
            f'In {_source(rows, column)}, {pictures_with_several} have several labels, such as "{example}", '
            "and imgtui learns one for each picture. Add a column with one label, and give it with --label-column."
        )
    if damaged := [name for name in set(names) if UNREADABLE in name]:
        raise InputError(f'{rows.title} is not UTF-8, so a letter of "{damaged[0]}" is lost. {SAVE_AS_CSV}')
    row_of: dict[int, int] = {}
    disputed = set()
    for row, picture in enumerate(rows.pictures):
        if names[row]:
            earlier = row_of.setdefault(picture, row)
            if names[earlier] != names[row]:
                disputed.add(picture)
            elif rows.splits[row] > rows.splits[earlier]:
                row_of[picture] = row
    if len(disputed) > max(3, columns.MAX_ODD_SHARE * len(row_of)):
        raise InputError(
            f"In {rows.title}, {count(len(disputed), 'picture')} have several labels, on separate rows, and imgtui "
            "learns one for each picture. Keep one row for each."
        )
    odd = {picture for picture, row in row_of.items() if names[row] == SEVERAL} - disputed
    kept = [row_of[picture] for picture in sorted(row_of.keys() - disputed - odd)]

    labelled = LabelledFiles()
    files = [pictures[rows.pictures[row]] for row in kept]
    splits = [_split_of(file, rows.splits[row], names[row]) for file, row in zip(files, kept, strict=True)]
    labelled.add(files, [names[row] for row in kept], splits)
    label_columns = columns.yes_no_columns(rows) or [column or ""]
    labelled.columns = {
        name: [cells[row] for row in kept] for name, cells in rows.columns.items() if name not in label_columns
    }
    labelled.unlabelled = [file.path for position, file in enumerate(pictures) if position not in row_of]
    _keep_unlabelled_cells(labelled, rows, pictures)
    labelled.remarks.append(f"Labels are from {_source(rows, column)}.")
    for chosen, words in ((disputed, "with rows that disagree"), (odd, "with several labels")):
        message = f"Left out {count(len(chosen), 'picture')} {words} in {rows.title}. Keep one label each."
        labelled.note("label_conflict", message, [pictures[each].path for each in sorted(chosen)], len(chosen))
    _note_respelled(labelled, rows, column, names)
    note_unmatched_rows(labelled, rows)
    return labelled


def attach_rows(labelled: LabelledFiles, rows: Rows, pictures: list[File]) -> None:
    """Give pictures that have their labels already the table's columns and, unless they have one, its split."""
    attach_columns(labelled, rows, pictures)
    take_split(labelled, rows, pictures)


def attach_columns(labelled: LabelledFiles, rows: Rows, pictures: list[File]) -> None:
    labelled.columns = cells_of(labelled, rows, pictures) | labelled.columns
    _keep_unlabelled_cells(labelled, rows, pictures)
    note_unmatched_rows(labelled, rows)


def cells_of(labelled: LabelledFiles, rows: Rows, pictures: list[File]) -> dict[str, list[str]]:
    """The table's columns, with a cell for each labelled file."""
    found = _rows_of(labelled, rows, pictures)
    return {name: ["" if row is None else cells[row] for row in found] for name, cells in rows.columns.items()}


def _keep_unlabelled_cells(labelled: LabelledFiles, rows: Rows, pictures: list[File]) -> None:
    unlabelled = set(labelled.unlabelled)
    for row, picture in enumerate(rows.pictures):
        if (path := pictures[picture].path) in unlabelled:
            labelled.unlabelled_cells.setdefault(path, {}).update(
                {name: cells[row] for name, cells in rows.columns.items()}
            )


def take_split(labelled: LabelledFiles, rows: Rows, pictures: list[File]) -> None:
    if labelled.has_own_split or not rows.gives_a_split or rows.matched_by_number:
        return
    splits = [UNSPLIT if row is None else rows.splits[row] for row in _rows_of(labelled, rows, pictures)]
    if max(splits, default=UNSPLIT) > TRAIN:  # The test rows may have no labels.
        labelled.folder_splits = splits
        labelled.sources += rows.files
        labelled.remarks.append(f"The split is from {rows.title}.")


def _rows_of(labelled: LabelledFiles, rows: Rows, pictures: list[File]) -> list[int | None]:
    """Of several rows for a file, the one in the highest split."""
    highest_last = sorted(range(len(rows.pictures)), key=lambda row: rows.splits[row])
    row_of = {pictures[rows.pictures[row]].path: row for row in highest_last}
    return [row_of.get(file.path) for file in labelled.files]


def read_known_classes(tables: list[Rows], classes: list[str], pictures: list[File]) -> LabelledFiles | None:
    """For held-out pictures: the first reading of any table whose labels are mostly these classes."""
    known = ClassNames(classes)
    for rows in tables:
        for column in [None] * _has_one_yes_a_row(rows) + list(rows.columns):
            names = [known.find(name) for name in _class_names(rows, column) if name]
            # One label in every row is a placeholder.
            if len(set(names) - {None}) > 1 and names.count(None) <= (1 - LEAST_KNOWN) * len(names):
                labelled = read_rows(rows, column, pictures)
                labelled.class_names = [known.find(name) or name for name in labelled.class_names]
                return labelled
    return None


def note_unmatched_rows(labelled: LabelledFiles, rows: Rows) -> None:
    message = f"Found no picture for {count(len(rows.without_a_file), 'row')} of {rows.title}. Check the file names."
    labelled.note("unmatched_rows", message, rows.without_a_file)
    ambiguous = count(len(rows.with_several_files), "row")
    message = f"Left out {ambiguous} of {rows.title} that could mean several pictures. Give whole paths."
    labelled.note("unmatched_rows", message, rows.with_several_files)


def _split_of(file: File, rows_split: int, class_name: str) -> int:
    """A picture that its row, its folder or its name holds out is held out."""
    folder, _, name = file.path.rpartition("/")
    by_name = split_named(prefix[1]) if (prefix := _SPLIT_PREFIX.match(name)) and prefix[1] != class_name else UNSPLIT
    return max(rows_split, split_by_place(folder, class_name), by_name)


def _has_one_yes_a_row(rows: Rows) -> bool:
    names = columns.yes_no_columns(rows)
    if not names:
        return False
    # A test table may have no labels at all.
    is_filled = columns.filled_rows(rows, names)
    ticks = Counter(
        min(len(each), 2) for each, filled in zip(columns.ticked(rows, names), is_filled, strict=True) if filled
    )
    return ticks[1] >= LEAST_TICKED * ticks.total() and ticks[2] <= columns.MAX_ODD_SHARE * ticks.total() / 2


def _class_names(rows: Rows, column: str | None) -> list[str]:
    """For each row: its class, "" or SEVERAL."""
    yes_no = columns.yes_no_columns(rows)
    if column in yes_no:
        assert column
        return columns.yes_or_no(rows, column, yes_no)
    if column:
        cells = rows.columns[column]
    else:
        cells = [SEVERAL if len(ticks) > 1 else "".join(ticks) for ticks in columns.ticked(rows, yes_no)]
    if confidences := rows.columns.get("Confidence"):  # In Open Images, 0 says that the label is wrong.
        cells = ["" if confidence == "0" else cell for cell, confidence in zip(cells, confidences, strict=True)]
    class_of = columns.spellings(cells)
    lists = columns.lists_of_labels(set(class_of.values()))
    class_of = {cell: SEVERAL if name in lists else name for cell, name in class_of.items()}
    return [class_of[cell] for cell in cells]


def _source(rows: Rows, column: str | None) -> str:
    if not column:
        return f"the columns of {rows.title}, one for each class"
    return f'the column "{column}" of {rows.title}' if rows.has_header else f"column {column} of {rows.title}"


def _note_respelled(labelled: LabelledFiles, rows: Rows, column: str | None, names: list[str]) -> None:
    pairs = set(zip(rows.columns[column], names, strict=True)) if column else set()
    respelled = sorted(
        f"{cell} as {name}" for cell, name in pairs if cell != name and cell.casefold() == name.casefold()
    )
    labelled.note("similar_names", "Some labels differ only in case. They count as one class.", respelled)
