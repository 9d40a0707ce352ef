"""Finding each picture's patient, or other group, wherever the labels come from: in any table, or in the folders."""

import contextlib
from collections import Counter
from dataclasses import dataclass

from imgtui.engine.dataset.label_sources import columns, table_labels
from imgtui.engine.dataset.label_sources.listing import Listing
from imgtui.engine.dataset.label_sources.tables import Rows, Tables
from imgtui.engine.dataset.label_sources.words import person_in
from imgtui.engine.dataset.labels import LabelledFiles, UnusedGroups
from imgtui.engine.dataset.manifest import UNSPLIT
from imgtui.engine.dataset.options import FOLDERS, NAMES, NONE, SplitOptions
from imgtui.engine.errors import InputError
from imgtui.engine.text import count


@dataclass(frozen=True)
class _Column:
    rows: Rows
    name: str
    # One for each labelled file.
    cells: list[str]

    @property
    def groups(self) -> int:
        """A file without a cell is a group of its own."""
        return len(set(self.cells) - {""}) + self.cells.count("")

    def divides(self, class_names: list[str]) -> bool:
        """With fewer than two groups to a class, they are more likely the classes themselves, or kinds of them."""
        pairs = {(cell, name) for cell, name in zip(self.cells, class_names, strict=True) if cell}
        return len(pairs) >= 2 * len(set(class_names))

    def holds_each_group_of(self, other: "_Column") -> bool:
        pairs = {(inner, outer) for inner, outer in zip(other.cells, self.cells, strict=True) if inner}
        return len(pairs) == len({inner for inner, outer in pairs if outer})


class GroupColumns:
    def __init__(self, labelled: LabelledFiles, listing: Listing, tables: Tables) -> None:
        self._labelled, self._listing, self._tables = labelled, listing, tables
        labels = labelled.choices.get("labels")
        self._label_table = None if labels in (None, FOLDERS, NAMES) else tables.named(str(labels))

    def choose(self, options: SplitOptions, *, has_a_split: bool) -> None:
        """A stored split takes up new groups by itself only if its own label table has them."""
        if options.group_by_column:
            self._use(*self._named(options.group_by_column))
        elif options.group_column != NONE and not options.group_by and (found := self._largest_groups()):
            rows, name = found
            if has_a_split and rows is not self._label_table:
                paths = (self._listing.pictures[picture].path for picture in rows.pictures)
                cells = dict(zip(paths, rows.columns[name], strict=True))
                self._labelled.unused_groups = UnusedGroups(rows.title or "The path", name, cells)
            else:
                self._use(rows, name)

    def use_if_present(self, wanted: str) -> None:
        """For a folder of test images, which need not say."""
        with contextlib.suppress(InputError):
            rows, name = self._named(wanted)
            self._use(rows, name)
            self._labelled.columns[wanted] = self._labelled.columns.pop(name)

    def _sources(self) -> list[Rows]:
        others = [rows for rows in self._tables.found if rows is not self._label_table]
        return [rows for rows in (self._label_table, *others, _people_in_folders(self._listing)) if rows]

    def _named(self, wanted: str) -> tuple[Rows, str]:
        """Several tables may have such a column, and then it is the fullest. A number counts in the first alone."""
        found, errors = [], []
        for rows in self._sources()[: 1 if wanted.isdecimal() else None]:
            try:
                found.append((rows, columns.find_column(rows, wanted, "--group-column")))
            except InputError as error:
                errors.append(str(error))
        if found:
            return max(found, key=lambda each: sum(map(bool, each[0].columns[each[1]])))
        no_table = f"--group-column {wanted}: no table in {self._listing.root.name} names the pictures."
        causes = errors[:1] or [no_table, *self._tables.errors]
        remedy = "To do without those groups, run `imgtui split DATA --redeal --group-column none`."
        raise InputError(" ".join([*causes, remedy]))

    def _largest_groups(self) -> tuple[Rows, str] | None:
        """People come first, since their lesions are related too. Only a column that holds each whole is larger."""
        labelled, found = self._labelled, []
        for rows in self._sources():
            covers_most = not rows.matched_by_number and 2 * len(rows.pictures) >= len(labelled.files)
            if (names := columns.group_columns(rows)) and (covers_most or rows is self._label_table):
                cells = table_labels.cells_of(labelled, rows, self._listing.pictures)
                found += [_Column(rows, name, cells[name]) for name in names]
        found = [each for each in found if each.divides(labelled.class_names)]
        if not found:
            return None
        first = min(found, key=lambda each: (not columns.names_people(each.name), each.groups))
        fewest = 2 * len(set(labelled.class_names))
        larger = [each for each in found if each.groups > fewest and each.holds_each_group_of(first)]
        chosen = min([first, *larger], key=lambda each: each.groups)
        return chosen.rows, chosen.name

    def _use(self, rows: Rows, name: str) -> None:
        labelled = self._labelled
        if rows is not self._label_table:
            labelled.columns.pop(name, None)
            table_labels.attach_columns(labelled, rows, self._listing.pictures)
            labelled.sources += rows.files
            if rows.gives_a_split and not labelled.has_own_split:
                labelled.remarks.append(f"{rows.title} also gives a split, which is not used; --labels FILE takes it.")
        labelled.choices["group_column"] = name
        source = f'the column "{name}" of {rows.title}' if rows.files else f"the {name} folders"
        groups = count(len(set(rows.columns[name]) - {""}), "group")
        labelled.remarks.append(f"Found {groups} in {source}. Each stays on one side; --group-column changes that.")


def _people_in_folders(listing: Listing) -> Rows | None:
    """Folders such as `patient0017`, as a table of one column."""
    people = {folder: person for folder in listing.top.all_folders() if (person := person_in(folder.path))}
    if not people:
        return None
    name = Counter(person[1].lower() for person in people.values()).most_common(1)[0][0]
    person_of = {file.path: person[0] for folder, person in people.items() for file in folder.files}
    pictures = [number for number, file in enumerate(listing.pictures) if file.path in person_of]
    cells = [person_of[listing.pictures[number].path] for number in pictures]
    return Rows(pictures=pictures, splits=[UNSPLIT] * len(pictures), columns={name: cells})
