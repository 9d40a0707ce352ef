"""Files with their class names, as every label source gives them, and matching classes by name."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.images.walk import File, Skipped


@dataclass
class LabelledFiles:
    files: list[File] = field(default_factory=list)
    # For each file, its class and the split that the user gave it: TRAIN, VAL, TEST or UNSPLIT.
    class_names: list[str] = field(default_factory=list)
    folder_splits: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)
    # Every folder that was listed.
    folders: list[str] = field(default_factory=list)

    def add(self, files: list[File], class_name: str, folder_split: int) -> None:
        self.files += files
        self.class_names += [class_name] * len(files)
        self.folder_splits += [folder_split] * len(files)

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
