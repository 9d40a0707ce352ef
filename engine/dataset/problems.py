"""What a person should know about a dataset, and what imgtui did about it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.manifest import SPLITS, TEST, TRAIN, VAL, Manifest
from imgtui.engine.text import count, some

WORST_FIRST = (
    "leak",
    "shortcut",
    "label_conflict",
    "unknown_class",
    "unreadable",
    "masks",
    "unlabelled",
    "unmatched_rows",
    "lapsed_labels",
    "partly_read",
    "dark",
    "near_conflict",
    "bridge",
    "one_recording",
    "small_test",
    "missing_class",
    "empty_class",
    "tiny_class",
    "unsupported",
    "archive",
    "ignored_folder",
    "excluded",
    "sealed_before",
    "folder_decides",
    "imbalance",
    "similar",
    "duplicate",
    "related",
    "near_copy",
    "ungrouped",
    "blank",
    "similar_names",
    "repeated_link",
    "subfolders",
)
# imgtui has dealt with these, and they ask nothing of the user.
HANDLED = ("masks", "excluded", "sealed_before", "duplicate", "related", "near_copy", "repeated_link", "subfolders")
TINY_CLASS = 10
UNEVEN_RATIO = 5


@dataclass
class Problem:
    kind: str
    message: str
    paths: list[str] = field(default_factory=list)
    # How many images are not used because of it.
    left_out: int = 0
    # Sets of pictures to see side by side. None of them is sealed, or a copy of a sealed one.
    examples: list[list[str]] = field(default_factory=list)

    @property
    def needs_a_look(self) -> bool:
        return self.kind not in HANDLED

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "message": self.message, "paths": self.paths, "left_out": self.left_out}


def problem_with_examples(
    kind: str, message: str, paths: list[str], rows: Array, sets: Array, *, left_out: int
) -> Problem:
    """A problem of the images at `rows`. Those with one number in `sets` are shown side by side."""
    members = defaultdict(list)
    for row, number in zip(rows.tolist(), sets.tolist(), strict=True):
        members[number].append(paths[row])
    examples = list(members.values())
    return Problem(kind, message, [path for example in examples for path in example], left_out, examples)


def worst_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: (not problem.needs_a_look, WORST_FIRST.index(problem.kind)))


def unused_fraction(split: str) -> Problem:
    message = f"--{split}-fraction has no effect: you bring your own {split} images, and those are used."
    return Problem("folder_decides", message)


def class_problems(manifest: Manifest) -> list[Problem]:
    problems = []
    for split in (TRAIN, VAL, TEST):
        counts = manifest.counts(split)
        missing = [manifest.classes[label] for label in (counts == 0).nonzero()[0]]
        if missing and counts.any():
            effect = "learned" if split == TRAIN else "measured there"
            message = f"Add {SPLITS[split]} images of {some(missing)}. A class without any cannot be {effect}."
            problems.append(Problem("missing_class", message))

    training_counts = zip(manifest.classes, manifest.counts(TRAIN).tolist(), strict=True)
    sizes = {name: size for name, size in training_counts if size}
    tiny = [f"{name} ({size})" for name, size in sizes.items() if size < TINY_CLASS]
    if tiny:
        message = f"There are too few training images of {some(tiny)} to learn well. Add more if you can."
        problems.append(Problem("tiny_class", message))
    largest, smallest = max(sizes, key=lambda name: sizes[name]), min(sizes, key=lambda name: sizes[name])
    if sizes[largest] >= UNEVEN_RATIO * sizes[smallest]:
        message = (
            f"The classes are uneven: {largest} has {count(sizes[largest], 'training image')} and {smallest} has "
            f"{sizes[smallest]:,}. Accuracy can hide a rare class, so read the balanced accuracy."
        )
        problems.append(Problem("imbalance", message))
    return problems
