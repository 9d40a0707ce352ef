"""Finding each picture's patient, or other group, wherever the labels come from: in any table, or in the folders."""

import contextlib
from collections import Counter

from imgtui.engine.dataset.label_sources import columns, table_labels
from imgtui.engine.dataset.label_sources.listing import Listing
from imgtui.engine.dataset.label_sources.tables import Rows, Tables
from imgtui.engine.dataset.label_sources.words import person_in
from imgtui.engine.dataset.labels import LabelledFiles, UnusedGroups
from imgtui.engine.dataset.manifest import UNSPLIT
from imgtui.engine.dataset.options import FOLDERS, NAMES, NONE, SplitOptions
from imgtui.engine.errors import InputError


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
        errors = []
        for rows in self._sources():
            try:
                return rows, columns.find_column(rows, wanted, "--group-column")
            except InputError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        cause = (
            f"--group-column {wanted} needs a table that names the pictures. Put it into {self._listing.root.name}, "
            "or use --group-by if the files' names tell the groups."
        )
        raise InputError(" ".join([*self._tables.errors, cause]))

    def _largest_groups(self) -> tuple[Rows, str] | None:
        """Of several columns, that with the fewest groups, since a patient's lesions are related too."""
        labelled, found = self._labelled, []
        for rows in self._sources():
            covers_most = not rows.matched_by_number and 2 * len(rows.pictures) >= len(labelled.files)
            if (names := columns.group_columns(rows)) and (covers_most or rows is self._label_table):
                cells = table_labels.cells_of(labelled, rows, self._listing.pictures)
                found += [(rows, name) for name in names if _divides_the_classes(cells[name], labelled.class_names)]
        return min(found, key=lambda each: len(set(each[0].columns[each[1]])), default=None)

    def _use(self, rows: Rows, name: str) -> None:
        labelled = self._labelled
        if rows is not self._label_table:
            table_labels.attach_columns(labelled, rows, self._listing.pictures)
            labelled.sources += rows.files
        labelled.choices["group_column"] = name
        labelled.remarks.append(f'Pictures with the same "{name}" stay on one side; --group-column changes that.')


def _divides_the_classes(groups: list[str], class_names: list[str]) -> bool:
    """With fewer than two groups to a class, they are more likely the classes themselves, or kinds of them."""
    pairs = {(group, name) for group, name in zip(groups, class_names, strict=True) if group}
    return len(pairs) >= 2 * len(set(class_names))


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
