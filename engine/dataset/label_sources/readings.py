"""Choosing among folders, file names and tables. One sensible reading is taken, and the user settles among several."""

import contextlib
from functools import cached_property

from imgtui.engine.dataset.label_sources import columns, file_names, table_labels
from imgtui.engine.dataset.label_sources.folders import LEAF, read_class_folders
from imgtui.engine.dataset.label_sources.group_columns import GroupColumns
from imgtui.engine.dataset.label_sources.listing import Listing
from imgtui.engine.dataset.label_sources.tables import Rows, Tables
from imgtui.engine.dataset.label_sources.unreadable_layouts import why_no_labels
from imgtui.engine.dataset.label_sources.words import (
    is_container,
    is_numbered_part,
    person_in,
    split_named,
    split_of_folder,
)
from imgtui.engine.dataset.labels import LabelledFiles, Reading, UndecidedLabels
from imgtui.engine.dataset.manifest import TRAIN, UNSPLIT
from imgtui.engine.dataset.options import FOLDER_COLUMN, FOLDERS, NAMES, SplitOptions
from imgtui.engine.errors import InputError
from imgtui.engine.text import count, some

DEEPEST_OFFERED = 3
INNERMOST_FOLDER = "([^/]+)/[^/]+$"


class LabelReader:
    def __init__(self, listing: Listing, options: SplitOptions) -> None:
        self._listing = listing
        self._options = options
        self._tables = Tables(listing)

    def read(self, *, has_a_split: bool) -> LabelledFiles:
        """Class folders that have a stored split stay the labels, whatever table is put beside them."""
        labelled = self._read(has_a_split=has_a_split)
        if labelled.choices and not labelled.has_own_split:
            for rows in self._tables.found:
                table_labels.take_split(labelled, rows, self._listing.pictures)
        if not labelled.has_own_split and (unused := self._tables.unused_splits()):
            labelled.remarks.append(f"{some(unused, 3)} may hold a split, which imgtui cannot read: it makes its own.")
        GroupColumns(labelled, self._listing, self._tables).choose(self._options, has_a_split=has_a_split)
        return labelled

    def _read(self, *, has_a_split: bool) -> LabelledFiles:
        options = self._options
        if options.labels == NAMES:
            return self._read_names(options.label_pattern)
        if options.labels == FOLDERS:
            return self._read_folders()
        if options.labels:
            return self._read_table(self._tables.named(options.labels), options.label_column)
        if options.label_column:
            return self._read_table_with(options.label_column)
        if not _are_classes(self._folders, trusting=has_a_split):
            return self._read_without_folders()
        return self._read_folders() if has_a_split else self._read_folders_or_table()

    def readings(self) -> list[Reading]:
        """All that the user can choose from."""
        found = [self._folder_reading(None), *self._deeper_readings()] if _are_classes(self._folders) else []
        found += [reading for rows in self._tables.found for reading in table_labels.table_readings(rows)]
        return found + self._name_readings()

    @cached_property
    def _folders(self) -> LabelledFiles:
        return read_class_folders(self._listing.top, self._options.class_depth)

    def _read_without_folders(self) -> LabelledFiles:
        tables = [rows for rows in self._tables.found if table_labels.table_readings(rows)]
        tables = [rows for rows in tables if not columns.holds_only_groups(rows)] or tables
        names = self._name_readings()
        if len(tables) == 1 and not tables[0].matched_by_number and (not names or self._agrees_with_names(tables[0])):
            return self._read_table(tables[0], None)
        if len(names) == 1 and not tables and not self._tables.errors:
            return self._read_names(None)
        if tables or names:
            readings = [reading for rows in tables for reading in table_labels.table_readings(rows)] + names
            cause = f"imgtui cannot be sure where the labels of {self._listing.root.name} are."
            raise UndecidedLabels(" ".join([cause, *self._tables.errors]), readings)
        raise why_no_labels(self._listing, self._folders, self._tables)

    def _read_folders_or_table(self) -> LabelledFiles:
        folders = self._folders
        are_parts = all(map(is_numbered_part, set(folders.class_names)))
        are_people = all(map(person_in, set(folders.class_names)))
        class_of = {file.path: name for file, name in zip(folders.files, folders.class_names, strict=True)}
        for rows in self._tables.found:
            theirs = [class_of.get(self._listing.pictures[picture].path) for picture in rows.pictures]
            covered = [row for row, name in enumerate(theirs) if name]
            if rows.matched_by_number or 2 * len(covered) < len(class_of):
                continue
            ours = [theirs[row] or "" for row in covered]
            agrees = any(columns.same_classes(ours, [cells[row] for row in covered]) for cells in rows.columns.values())
            has_labels = any(map(columns.is_called_a_label, rows.columns)) or columns.yes_no_columns(rows)
            if are_parts and table_labels.table_readings(rows):
                return self._read_table(rows, None)
            if (has_labels and not agrees) or (are_people and table_labels.table_readings(rows)):
                cause = f"The class folders of {self._listing.root.name} and {rows.title} give different labels."
                raise UndecidedLabels(cause, [self._folder_reading(None), *table_labels.table_readings(rows)])
            if rows.columns or max(rows.splits) > TRAIN:
                return self._read_table(rows, FOLDER_COLUMN)
        if are_parts and self._shared_subfolder_readings():
            return self._read_names(INNERMOST_FOLDER)
        return self._read_names(None) if are_parts and len(self._name_readings()) == 1 else self._read_folders()

    def _read_folders(self) -> LabelledFiles:
        labelled = self._folders
        self._label_held_out_pictures(labelled)
        subfolders = [path for problem in labelled.problems if problem.kind == "subfolders" for path in problem.paths]
        if not self._options.class_depth and not all(map(person_in, subfolders)):
            offers = [f"{each.flags} gives {count(len(each.class_sizes), 'class')}" for each in self._deeper_readings()]
            if offers:
                labelled.remarks.append(f"The classes are the top folders; {', and '.join(offers)}.")
        return labelled

    def _label_held_out_pictures(self, labelled: LabelledFiles) -> None:
        """Beside class folders for training, loose validation or test pictures may have a table."""
        held_out = {path for path in labelled.unlabelled if split_of_folder(path.rpartition("/")[0]) > TRAIN}
        if not held_out:
            return
        pictures, classes = self._listing.pictures, sorted(set(labelled.class_names))
        for rows in self._tables.found:
            if not held_out.isdisjoint(pictures[picture].path for picture in rows.pictures) and (
                found := table_labels.read_known_classes([rows], classes, pictures)
            ):
                found.keep([row for row, file in enumerate(found.files) if file.path in held_out])
                labelled.add(found.files, found.class_names, found.folder_splits)
                held_out -= (now_labelled := {file.path for file in found.files})
                labelled.unlabelled = [path for path in labelled.unlabelled if path not in now_labelled]
                labelled.problems += found.problems
                labelled.sources += rows.files
                labelled.remarks.append(
                    f"The labels of {count(len(found.files), 'held-out picture')} are from {rows.title}."
                )

    def _read_names(self, pattern: str | None) -> LabelledFiles:
        labelled = file_names.read_file_names(self._listing.pictures, pattern)
        if len(set(labelled.class_names)) < 2:
            example = self._listing.pictures[0].path if self._listing.pictures else "any"
            raise InputError(
                f"The files' names, such as {example}, give fewer than two classes. Give a --label-pattern whose "
                "brackets capture the class: '_([a-z]+)\\.' for 12_cat.jpg."
            )
        labelled.choices = {"labels": NAMES, "label_pattern": pattern}
        source = f"what {pattern} captures in each path" if pattern else "the files' names"
        labelled.remarks.append(f"Labels are from {source}.")
        return labelled

    def _read_table_with(self, wanted: str) -> LabelledFiles:
        for rows in self._tables.found:
            with contextlib.suppress(InputError):
                columns.find_column(rows, wanted, "--label-column")
                break
        else:
            if not self._tables.found:
                cause = "--label-column needs a table that names the pictures. Give one with --labels FILE."
                raise InputError(" ".join([*self._tables.errors, cause]))
            rows = self._tables.found[0]
        return self._read_table(rows, wanted)

    def _read_table(self, rows: Rows, wanted: str | None) -> LabelledFiles:
        if wanted == FOLDER_COLUMN:
            column: str | None = wanted
            labelled = self._read_folders()
            table_labels.attach_rows(labelled, rows, self._listing.pictures)
            if rows.columns:
                labelled.remarks.append(
                    f"The classes are the folders; --label-column takes a column of {rows.title} instead."
                )
        else:
            column = columns.find_column(rows, wanted, "--label-column") if wanted else table_labels.choose_column(rows)
            labelled = table_labels.read_rows(rows, column, self._listing.pictures)
        labelled.sources += rows.files
        labelled.choices = {"labels": rows.files[0], "label_column": column}
        return labelled

    def _agrees_with_names(self, rows: Rows) -> bool:
        """Or else its column is plainly called a label."""
        names = file_names.names_of([self._listing.pictures[picture] for picture in rows.pictures], None)
        is_plain = any(map(columns.is_called_a_label, rows.columns)) or bool(columns.yes_no_columns(rows))
        return is_plain or any(columns.same_classes(names, cells) for cells in rows.columns.values())

    def _folder_reading(self, depth: str | None) -> Reading:
        names = read_class_folders(self._listing.top, depth).class_names
        if not depth:
            return Reading.of({"labels": FOLDERS, "class_depth": "1"}, "the top folders", names)
        return Reading.of(
            {"class_depth": depth}, "the innermost folders" if depth == LEAF else f"the folders at depth {depth}", names
        )

    def _deeper_readings(self) -> list[Reading]:
        readings = {}
        for depth in (LEAF, *map(str, range(DEEPEST_OFFERED, 0, -1))):
            reading = self._folder_reading(depth)
            classes = len(reading.class_sizes)
            if classes not in readings or depth == "1":
                readings[classes] = reading
        return [readings[classes] for classes in sorted(readings)][1:] + self._shared_subfolder_readings()

    def _name_readings(self) -> list[Reading]:
        pictures = self._listing.pictures
        names = file_names.names_of(pictures, None)
        if not file_names.fall_into_classes(pictures, names):
            return []
        readings = [Reading.of({"labels": NAMES}, "the files' names", names)]
        # In `audi_a4_001.jpg` the first number belongs to the class.
        longer = file_names.names_of(pictures, file_names.BEFORE_THE_LAST_NUMBER)
        if len(set(longer)) > len(set(names)) and file_names.fall_into_classes(pictures, longer):
            options = {"label_pattern": file_names.BEFORE_THE_LAST_NUMBER}
            readings.append(Reading.of(options, "the files' names up to their last number", longer))
        return readings

    def _shared_subfolder_readings(self) -> list[Reading]:
        """For `fold_1/cat/` beside `fold_2/cat/`, where the inner folders are the classes."""
        names = file_names.names_of(self._folders.files, INNERMOST_FOLDER)
        inner, outer = set(names), set(self._folders.class_names)
        each_has_all = len(set(zip(names, self._folders.class_names, strict=True))) == len(inner) * len(outer)
        if len(inner) < 2 or not each_has_all or inner & outer:
            return []
        return [Reading.of({"label_pattern": INNERMOST_FOLDER}, "the inner folders, pooled by name", names)]


def _are_classes(folders: LabelledFiles, *, trusting: bool = False) -> bool:
    """Whether the folders say what the pictures show, and not merely how they are filed.

    If `trusting`, only splits are ruled out.
    """
    names = set(folders.class_names)
    plain = [name for name in names if name != "dev" and (name.isalpha() or any(map(str.isdigit, name)))]
    splits = set(map(split_named, plain)) - {UNSPLIT}
    are_splits = TRAIN in splits and len(splits) > 1
    all_filing = all(is_container(name) or split_named(name) != UNSPLIT for name in names)
    return len(names) > 1 and not are_splits and (trusting or not all_filing)
