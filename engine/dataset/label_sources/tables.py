"""Finding a dataset's label tables, and joining their rows to its pictures."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from imgtui.engine.dataset.label_sources.listing import Listing
from imgtui.engine.dataset.label_sources.matching import AMBIGUOUS, PictureFinder
from imgtui.engine.dataset.label_sources.table_files import Table, read_table
from imgtui.engine.dataset.label_sources.words import split_named, split_of_folder, without_split_words
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT, VAL
from imgtui.engine.dataset.options import FOLDER_COLUMN
from imgtui.engine.errors import InputError
from imgtui.engine.text import some

# A folder with more documents of one kind has one for each picture.
MOST_TABLES_IN_A_FOLDER = 12
MOST_TABLES = 40
SAMPLE = 200
_NO_LABELS = re.compile(
    r"submission|readme|licen[cs]e|predict|requirements|result|(?<![a-z])(log|loss)(?![a-z])|\.xml$", re.IGNORECASE
)
_INDEX_COLUMN = re.compile(r"|unnamed: ?\d+|index|idx|row|no\.?|nr\.?|#", re.IGNORECASE)
_FILE_COLUMN = re.compile(r"file|image|img|path|photo|picture|name", re.IGNORECASE)
_ID_COLUMN = re.compile(rf"{_FILE_COLUMN.pattern}|id$|^id", re.IGNORECASE)
_SPLIT_FILE = re.compile(r"split|partition|^(train|val|test)\d\d?\.", re.IGNORECASE)
_SPLIT_SWITCH = re.compile(r"is[ _]?(train|val|test).*", re.IGNORECASE)
_SPLIT_COLUMN = re.compile(r"(data[ _]?)?(split|set|subset|partition|usage)", re.IGNORECASE)


@dataclass
class Rows:
    """The rows that name a picture, from one table or from one for each split."""

    files: list[str] = field(default_factory=list)
    # Every column's name in the first table, the file's too. Without a header it is its number, from 1.
    names: list[str] = field(default_factory=list)
    # For each row: its picture's position in the listing, its split, and its cell in each of the other columns.
    pictures: list[int] = field(default_factory=list)
    splits: list[int] = field(default_factory=list)
    columns: dict[str, list[str]] = field(default_factory=dict)
    # Rows as `labels.csv:12 (x.jpg)`.
    without_a_file: list[str] = field(default_factory=list)
    with_several_files: list[str] = field(default_factory=list)
    # The rows have only a number in common with the files, which is too little to act on unasked.
    matched_by_number: bool = False
    has_header: bool = True

    @property
    def gives_a_split(self) -> bool:
        """A lone table of validation or test pictures is more likely a report, unless it is a bare list."""
        return max(self.splits) > TRAIN and (min(self.splits) <= TRAIN or not self.columns)

    @property
    def title(self) -> str:
        return some(self.files, 3)


class Tables:
    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._finder = PictureFinder(
            [file.path for file in listing.pictures] + listing.set_aside, len(listing.pictures)
        )
        self._joined: dict[frozenset[str], Rows] = {}
        # Why documents that look like tables could not be used.
        self.errors: list[str] = []

    @cached_property
    def found(self) -> list[Rows]:
        """Those that name pictures, the fullest first. Tables of a model's predictions hold no labels."""
        sets = defaultdict(list)
        for path in list(self._documents())[:MOST_TABLES]:
            sets[without_split_words(path)].append(path)
        found = []
        for paths in sets.values():
            try:
                rows = self._join(paths)
            except InputError as error:
                if not paths[0].lower().endswith(".txt"):
                    self.errors.append(str(error))
                continue
            names_its_files = len(set(rows.pictures)) >= min(len(rows.without_a_file), len(self._finder.paths) / 2)
            if names_its_files and not {"confidence", "unsure"} <= set(rows.names):
                found.append(rows)
        return sorted(found, key=lambda rows: (rows.matched_by_number, -len(rows.pictures)))

    def named(self, path: str) -> Rows:
        """That table, with those of the other splits that are named and placed like it."""
        if not (self._listing.root / path).is_file():
            raise InputError(
                f"The label table {self._listing.root / path} is missing. Give its place with --labels FILE, or use "
                "`--labels folders` or `--labels names`."
            )
        siblings = [other for other in self._documents() if without_split_words(other) == without_split_words(path)]
        return self._join([path, *(other for other in siblings if other != path)])

    def _documents(self) -> Iterator[str]:
        for folder in self._listing.top.all_folders():
            kinds = Counter(path.rpartition(".")[2] for path in folder.documents)
            for path in folder.documents:
                is_one_of_few = kinds[path.rpartition(".")[2]] <= MOST_TABLES_IN_A_FOLDER
                if is_one_of_few and not _NO_LABELS.search(path.rpartition("/")[2]):
                    yield path

    def unused_splits(self) -> list[str]:
        """The documents whose names suggest that they hold a split."""
        paths = (path for folder in self._listing.top.all_folders() for path in folder.documents)
        return [path for path in paths if _SPLIT_FILE.search(path.rpartition("/")[2])]

    def _join(self, paths: list[str]) -> Rows:
        if rows := self._joined.get(frozenset(paths)):
            return rows
        rows = Rows()
        # The training table has the labels, where the test's may have none.
        for path in sorted(paths, key=lambda path: max(split_of_folder(path), TRAIN)):
            table = read_table(self._listing.root / path, lambda cell: bool(self._finder.candidates(cell)))
            if table.lines:
                self._append(rows, path, table, has_siblings=len(paths) > 1)
        if not rows.pictures and rows.with_several_files:
            raise InputError(
                f"The rows of {paths[0]} each fit several pictures, as {rows.with_several_files[0]} does. Give their "
                "paths, or leave the other pictures out with --exclude."
            )
        if not rows.pictures:
            example = f", as in {rows.without_a_file[0]}" if rows.without_a_file else ""
            raise InputError(
                f"No column of {paths[0]} names the pictures in {self._listing.root}{example}. It needs a column of "
                "their names or paths."
            )
        self._joined[frozenset(paths)] = rows
        return rows

    def _append(self, rows: Rows, path: str, table: Table, *, has_siblings: bool) -> None:
        spelling = {name.casefold(): name for name in rows.names}
        names = [spelling.get(name.casefold(), name) for name in _column_names(table)]
        columns = dict(zip(names, table.columns, strict=True))
        headings = table.header or names
        file_column = max(range(len(names)), key=lambda at: self._merit(headings[at], table.columns[at]))
        cells = columns.pop(names[file_column])
        columns = {name: column for name, column in columns.items() if not _is_an_index(name, names, headings)}
        place = path if has_siblings or not path.startswith("/") else ""
        splits = _take_split_column(columns) or [split_of_folder(place)] * len(cells)
        found = self._finder.find(cells, "" if path.startswith("/") else path.rpartition("/")[0], splits).tolist()

        kept = [row for row, picture in enumerate(found) if 0 <= picture < len(self._listing.pictures)]
        for row in (row for row, picture in enumerate(found) if picture < 0):
            unmatched = rows.with_several_files if found[row] == AMBIGUOUS else rows.without_a_file
            unmatched.append(
                f"{path.rpartition('/')[2] if path.startswith('/') else path}:{table.lines[row]} ({cells[row]})"
            )
        if not rows.files:
            rows.names, rows.has_header = names, table.header is not None
            sample = [cells[row] for row in kept[:SAMPLE]]
            rows.matched_by_number = 2 * sum(bool(self._finder.by_name(cell)) for cell in sample) < len(sample)
            # Epochs and ranks would name `1.jpg` and `2.jpg` too.
            are_counts = all(cell.isdecimal() and str(int(cell)) == cell for cell in sample)
            rows.matched_by_number |= are_counts and not _ID_COLUMN.search(headings[file_column])
        rows.files.append(path)
        for name in {**rows.columns, **columns}:
            added = [columns[name][row] for row in kept] if name in columns else [""] * len(kept)
            rows.columns.setdefault(name, [""] * len(rows.pictures)).extend(added)
        rows.pictures += [found[row] for row in kept]
        rows.splits += [splits[row] for row in kept]

    def _merit(self, heading: str, cells: list[str]) -> float:
        """As the column of files. Row numbers and small labels may match some by accident."""
        sample = set(cells[:: len(cells) // SAMPLE + 1])
        merit = sum(1 if self._finder.by_name(cell) else 0.5 * bool(self._finder.by_number(cell)) for cell in sample)
        if _INDEX_COLUMN.fullmatch(heading):
            return 0.4 * merit
        merit *= 1 + sum(not cell.isdecimal() for cell in sample) / len(sample)
        return 1.2 * merit if _FILE_COLUMN.search(heading) else merit


def _column_names(table: Table) -> list[str]:
    """A column without a name of its own goes by its number."""
    header = table.header or [""] * len(table.columns)
    return [
        name if name not in ("", FOLDER_COLUMN) and header.count(name) == 1 else str(number)
        for number, name in enumerate(header, 1)
    ]


def _is_an_index(name: str, names: list[str], headings: list[str]) -> bool:
    return names.index(name) == 0 and bool(_INDEX_COLUMN.fullmatch(headings[0]))


def _take_split_column(columns: dict[str, list[str]]) -> list[int] | None:
    for name, cells in columns.items():
        values = set(cells) - {""}
        if not 0 < len(values) <= 8:
            continue
        split_of = {value: split_named(value) for value in values}
        if _SPLIT_COLUMN.fullmatch(name) and values == {"0", "1", "2"}:
            split_of = {"0": TRAIN, "1": VAL, "2": TEST}
        elif switch := _SPLIT_SWITCH.fullmatch(name):
            if_true = split_named(switch[1])
            if_false = TEST if if_true == TRAIN else TRAIN
            split_of = {value: if_true if value.lower() in ("1", "true", "yes") else if_false for value in values}
        known = sum(split != UNSPLIT for split in split_of.values())
        if known == len(values) or (known and _SPLIT_COLUMN.fullmatch(name)):
            return [split_of.get(cell, UNSPLIT) for cell in columns.pop(name)]
    return None
