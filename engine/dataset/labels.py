"""Files with their class names, as every label source gives them, and matching classes by name."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.label_sources.words import split_of_folder
from imgtui.engine.dataset.manifest import TRAIN, UNSPLIT
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.errors import InputError
from imgtui.engine.images.walk import File, Skipped
from imgtui.engine.text import as_flag, count, some


@dataclass(frozen=True)
class Reading:
    """One way to get labels out of a folder."""

    # The fields of `SplitOptions` that choose it.
    options: dict[str, Any]
    # `the column "finding" of metadata.csv`
    source: str
    class_sizes: dict[str, int]

    @classmethod
    def of(cls, options: dict[str, Any], source: str, class_names: Iterable[str]) -> "Reading":
        sizes = Counter(class_names)
        return cls(options, source, {name: size for name, size in sizes.most_common() if name})

    @property
    def flags(self) -> str:
        return " ".join(as_flag(name, value) for name, value in self.options.items())

    def preview(self, most: int = 4) -> str:
        sizes = [f"{name} {size:,}" for name, size in self.class_sizes.items()]
        return f"{count(len(sizes), 'class')}: {some(sizes, most)}"


class UndecidedLabels(InputError):
    """The user has to choose among the readings."""

    def __init__(self, cause: str, readings: Sequence[Reading] = ()) -> None:
        offers = [f"`{reading.flags}` takes {reading.source} ({reading.preview()})." for reading in readings]
        super().__init__(" ".join([cause, *offers]))
        self.cause = cause
        self.readings = list(readings)

    def lines(self) -> list[str]:
        return [
            self.cause,
            *(line for each in self.readings for line in (f"  {each.flags}", f"      {each.preview()}")),
        ]


@dataclass(frozen=True)
class UnusedGroups:
    """Groups that came after the split. A first reading of the folder would have taken them."""

    source: str
    column: str
    # By path.
    cells: dict[str, str]


@dataclass
class LabelledFiles:
    files: list[File] = field(default_factory=list)
    # For each file, its class and the split that the user gave it: TRAIN, VAL, TEST or UNSPLIT.
    class_names: list[str] = field(default_factory=list)
    folder_splits: list[int] = field(default_factory=list)
    # The other columns of a label table, each with a cell for each file.
    columns: dict[str, list[str]] = field(default_factory=dict)
    # The paths of the pictures that have no label. They take no part in the split.
    unlabelled: list[str] = field(default_factory=list)
    # For those of them that have a row in the label table, its cells. A patient's id still matters to the split.
    unlabelled_cells: dict[str, dict[str, str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)
    # Every folder and table that was read.
    sources: list[str] = field(default_factory=list)
    # The fields of `SplitOptions` that give this reading again, and what to tell the user of it.
    choices: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    unused_groups: UnusedGroups | None = None

    @property
    def has_own_split(self) -> bool:
        return max(self.folder_splits, default=TRAIN) > TRAIN

    def add(self, files: list[File], class_names: list[str], folder_splits: list[int]) -> None:
        self.files += files
        self.class_names += class_names
        self.folder_splits += folder_splits
        for name, cells in self.columns.items():
            cells += [self.unlabelled_cells.get(file.path, {}).get(name, "") for file in files]

    def set_unlabelled(self, paths: list[str]) -> None:
        self.unlabelled = paths
        self.problems = [problem for problem in self.problems if problem.kind != "unlabelled"]
        message = f"Left out {count(len(paths), 'picture')} without a label. To label them, press N in the dashboard."
        held_out = {split_of_folder(path.rpartition("/")[0]) for path in paths} - {UNSPLIT, TRAIN, *self.folder_splits}
        if held_out:
            message += " Their split is taken from the training pictures instead."
        self.note("unlabelled", message, paths, len(paths))

    def keep(self, rows: list[int]) -> None:
        self.files = [self.files[row] for row in rows]
        self.class_names = [self.class_names[row] for row in rows]
        self.folder_splits = [self.folder_splits[row] for row in rows]
        self.columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}

    def note(self, kind: str, message: str, paths: Sequence[str], left_out: int = 0) -> None:
        """Add a problem, unless no path has it."""
        if paths:
            self.problems.append(Problem(kind, message, list(paths), left_out))


class ClassNames:
    """Finds a class by its name, whatever the case."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._label_of = {name: label for label, name in enumerate(classes)}
        spellings = Counter(name.casefold() for name in classes)
        # `A` and `a` side by side are two classes, and then only the exact spelling will do.
        self._by_folded_name = {name.casefold(): name for name in classes if spellings[name.casefold()] == 1}

    def find(self, name: str) -> str | None:
        return name if name in self._label_of else self._by_folded_name.get(name.casefold())

    def labels(self, names: Sequence[str]) -> Array:
        """Each name's position among the classes, or -1."""
        found = [self.find(name) for name in names]
        return np.array([-1 if name is None else self._label_of[name] for name in found], np.int32)

    def include_most(self, names: Sequence[str]) -> bool:
        """Whether those classes pose the same question as these."""
        return bool((self.labels(names) >= 0).mean() >= 0.5)
