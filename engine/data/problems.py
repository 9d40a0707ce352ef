"""What a person should know about a dataset, and what imgtui did about it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from imgtui.engine.data.images import SPLITS, TEST, TRAIN, VAL, Images
from imgtui.engine.text import count, some

WORST_FIRST = (
    "leak",
    "label_conflict",
    "unknown_class",
    "unreadable",
    "unlabelled",
    "dark",
    "near_conflict",
    "bridge",
    "missing_class",
    "empty_class",
    "tiny_class",
    "unsupported",
    "ignored_folder",
    "sealed_before",
    "folder_decides",
    "imbalance",
    "similar",
    "duplicate",
    "near_copy",
    "ungrouped",
    "blank",
    "similar_names",
    "repeated_link",
    "subfolders",
)
TINY_CLASS = 10
UNEVEN = 5


@dataclass
class Problem:
    kind: str
    message: str
    paths: list[str] = field(default_factory=list)
    # How many images are not used because of it.
    left_out: int = 0
    # Pictures to see side by side. None of them is sealed, or a copy of a sealed one.
    exhibits: list[list[str]] = field(default_factory=list)


def worst_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: WORST_FIRST.index(problem.kind))


def unused_fraction(split: str) -> Problem:
    message = f"--{split}-fraction has no effect: you bring your own {split} images, and those are used."
    return Problem("folder_decides", message)


def class_problems(images: Images) -> list[Problem]:
    problems = []
    counts = {split: images.counts(split) for split in (TRAIN, VAL, TEST)}
    for split, numbers in counts.items():
        if numbers.any() and (missing := [images.classes[label] for label in (numbers == 0).nonzero()[0]]):
            effect = "cannot be learned" if split == TRAIN else "has no recall there"
            message = f"No {SPLITS[split]} images of {some(missing)}: such a class {effect}. Add some."
            problems.append(Problem("missing_class", message))
    training = dict(zip(images.classes, counts[TRAIN].tolist(), strict=True))
    if tiny := [f"{name} ({number})" for name, number in training.items() if 0 < number < TINY_CLASS]:
        message = f"Very few training images of {some(tiny)}: trained on, but too few to learn well or to judge."
        problems.append(Problem("tiny_class", message))
    present = {name: number for name, number in training.items() if number}
    most, least = max(present, key=present.__getitem__), min(present, key=present.__getitem__)
    if present[most] >= UNEVEN * present[least]:
        message = (
            f"Uneven classes: {most} has {count(present[most], 'training image')} and {least} has {present[least]:,}. "
            "Accuracy can hide a rare class, so read the balanced accuracy. --balance draws rare classes more often."
        )
        problems.append(Problem("imbalance", message))
    return problems
