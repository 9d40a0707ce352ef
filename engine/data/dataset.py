"""Opening a dataset: layout, survey, copies, the stored split and the training statistics."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.facts import Survey
from imgtui.engine.data.images import SPLITS, TEST, TRAIN, VAL, Array, Images, components
from imgtui.engine.data.layout import Layout, existing_folder, read_layout, read_test_layout
from imgtui.engine.data.placement import place
from imgtui.engine.data.prints import Known
from imgtui.engine.data.problems import Problem, class_problems, unused_fraction, worst_first
from imgtui.engine.data.selection import Selection, placement_problems, select
from imgtui.engine.data.split import SplitOptions, StoredSplit, inherited_split, label_hashes
from imgtui.engine.data.statistics import Statistics, darkness, statistics_of
from imgtui.engine.data.survey import survey
from imgtui.engine.errors import InputError
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.text import some


@dataclass(frozen=True)
class Dataset:
    root: Path
    lineage: str
    options: SplitOptions
    images: Images
    statistics: Statistics
    problems: list[Problem]
    # Relative to the root.
    folders: list[str]
    # The splits that the user's own folders decide.
    brought: list[str]

    @property
    def classes(self) -> list[str]:
        return self.images.classes

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        return {
            name: dict(zip(self.classes, self.images.counts(split).tolist(), strict=True))
            for split, name in enumerate(SPLITS)
        }

    def to_json(self, *, files: bool = False) -> dict[str, Any]:
        shape, images = self.statistics.shape, self.images
        document: dict[str, Any] = {
            "path": str(self.root),
            "classes": self.classes,
            "counts": self.counts,
            "shape": [shape.channels, shape.height, shape.width],
            "mean": self.statistics.mean,
            "std": self.statistics.std,
            "split": vars(self.options),
            "problems": [
                {"kind": problem.kind, "message": problem.message, "paths": problem.paths, "left_out": problem.left_out}
                for problem in self.problems
            ],
        }
        if files:
            rows = zip(images.paths, images.labels.tolist(), images.splits.tolist(), strict=True)
            document["files"] = [
                {"path": path, "class": self.classes[label], "split": SPLITS[split]} for path, label, split in rows
            ]
        return document


def open_dataset(
    path: Path | str,
    given: Mapping[str, Any] | None = None,
    progress: Progress = quietly,
    *,
    redeal: bool = False,
    on_trial: bool = False,
) -> Dataset:
    """`given` has the fields of `SplitOptions` that the user set. The others are as stored with the split.

    A split `on_trial` is not stored.
    """
    root, given = existing_folder(path), dict(given or {})
    if given.get("test_dir"):
        given["test_dir"] = str(existing_folder(given["test_dir"], "test folder"))
    file = StoredSplit.file_for(root)
    with storage.locked(file.with_suffix(".lock")):
        is_new = not file.exists()
        stored = StoredSplit(root) if is_new else StoredSplit.load(file)
        test_dir = given.get("test_dir", stored.options.test_dir)
        layout, found = _read(root, test_dir, progress)
        if is_new and (inherited := inherited_split(root, found.facts["print"])):
            stored = inherited
            if (inherited_dir := given.get("test_dir", stored.options.test_dir)) != test_dir:
                layout, found = _read(root, inherited_dir, progress)
        before = (stored.options, stored.paths, stored.entries.tobytes())
        _apply(stored, given, redeal=redeal)
        options = stored.options

        progress("looking for copies", 0, 0)
        selection = select(root, layout, found, options.group_by, near=options.copies == "near")
        _refuse_unusable(root, selection)
        entries = stored.recall(selection.paths, selection.facts["print"])
        selection.facts["print"]["origin"] = entries["print"]["origin"]
        placement = place(
            entries, selection.labels, selection.areas, selection.copies.pairs, selection.keys, options, stored.seed
        )
        everything = _images(selection, placement.splits, placement.families)
        images = everything if placement.in_use.all() else everything.take(placement.in_use)
        problems = placement_problems(selection, placement, options.group_by, stored.sealed())
        _refuse_lopsided(root, images, problems)

        entries["split"], entries["area"] = placement.splits, selection.areas
        stored.update(selection.paths, entries)
        if not on_trial and (is_new or redeal or before != (options, stored.paths, stored.entries.tobytes())):
            stored.save()
    statistics = statistics_of(selection.facts[placement.in_use & (placement.splits == TRAIN)])
    brought = [SPLITS[split] for split in (VAL, TEST) if (selection.areas == split).any()]
    problems += class_problems(images) + darkness(statistics)
    problems += [unused_fraction(split) for split in brought if f"{split}_fraction" in given]
    problems = worst_first(problems)
    return Dataset(root, stored.lineage, options, images, statistics, problems, layout.folders, brought)


def _read(root: Path, test_dir: str | None, progress: Progress) -> tuple[Layout, Survey]:
    progress("listing files", 0, 0)
    layout = read_layout(root, _test_folder(test_dir, root))
    return layout, survey(root, layout.files, progress)


def open_test_folder(
    path: Path | str, classes: list[str], options: SplitOptions, progress: Progress
) -> tuple[Path, Images, list[Problem]]:
    """Test images that are no part of a dataset."""
    root = existing_folder(path, "test folder")
    layout = read_test_layout(root, classes)
    found = survey(root, layout.files, progress)
    selection = select(root, layout, found, options.group_by, near=options.copies == "near", classes=classes)
    families = components(len(selection.paths), selection.links())
    return root, _images(selection, selection.areas, families), selection.problems


@contextmanager
def changing_split(root: Path) -> Iterator[StoredSplit]:
    file = StoredSplit.file_for(root)
    with storage.locked(file.with_suffix(".lock")):
        stored = StoredSplit.load(file)
        yield stored
        stored.save()


def record_use(dataset: Dataset) -> tuple[int, int]:
    """Note that a run uses the dataset. Returns how many validation labels have changed, and how many as advised."""
    used = dataset.images.only(TRAIN, VAL)
    with changing_split(dataset.root) as stored:
        entries, rows = stored.entries, Known(stored.entries["print"]).same(used.prints)
        labels = label_hashes(used.classes)[used.labels]
        first = np.where(entries["first_label"][rows] == 0, labels, entries["first_label"][rows])
        entries["used"][rows], entries["first_label"][rows] = True, first
        stored.runs += 1
    changed = (used.splits == VAL) & (first != labels)
    return int(changed.sum()), int((changed & (entries["advised"][rows] == labels)).sum())


def record_advice(root: Path, prints: Array, labels: list[str]) -> None:
    """Remember suggested labels, so that a report can count the ones that the user took."""
    with changing_split(root) as stored:
        rows = Known(stored.entries["print"]).same(prints)
        stored.entries["advised"][rows[rows >= 0]] = label_hashes(labels)[rows >= 0]


def _images(selection: Selection, splits: Array, families: Array) -> Images:
    labels, prints = selection.labels.astype(np.int32), selection.facts["print"]
    return Images(selection.classes, selection.paths, labels, splits.astype(np.int8), families.astype(np.int32), prints)


def _test_folder(test_dir: str | None, root: Path) -> Path | None:
    if test_dir and not Path(test_dir).is_dir():
        raise InputError(
            f"The test folder of {root}, {test_dir}, is gone. Give its new place with --test-dir, or do without it: "
            "`imgtui split DATA --no-test-dir`."
        )
    if test_dir and root.is_relative_to(test_dir):
        raise InputError(f"The test folder {test_dir} holds the training images too. Give a folder of its own.")
    return Path(test_dir) if test_dir else None


def _apply(stored: StoredSplit, given: Mapping[str, Any], *, redeal: bool) -> None:
    options = replace(stored.options, **given)
    if (changed := stored.options.redealt_by(given)) and stored.runs and not redeal:
        flags = {name: f"--{name.replace('_', '-')}" for name in changed}
        was = " and ".join(f"{flag} {getattr(stored.options, name) or 'none'}" for name, flag in flags.items())
        raise InputError(
            f"Runs have used this split, which was made with {was}. To change it, run `imgtui split DATA --redeal` "
            f"with the new {' and '.join(flags.values())}: no image that a run has used will be sealed."
        )
    if redeal or (options != stored.options and not stored.runs):
        stored.forget_deal()
        stored.seed += redeal
    stored.options = options


def _left_out(problems: list[Problem]) -> str:
    return "".join(f" {problem.message}" for problem in worst_first(problems)[:3] if problem.left_out)


def _refuse_unusable(root: Path, selection: Selection) -> None:
    if len(selection.classes) < 2:
        raise InputError(
            f"{root} has usable images of {some(selection.classes) or 'no class'} alone, and a classifier needs two "
            f"classes.{_left_out(selection.problems)}"
        )


def _refuse_lopsided(root: Path, images: Images, problems: list[Problem]) -> None:
    if np.count_nonzero(images.counts(TRAIN)) < 2:
        raise InputError(f"{root} is left with training images of fewer than two classes.{_left_out(problems)}")
    if not images.counts(VAL).any():
        raise InputError(
            f"{root} has too few images to keep any for validation. Add images (or groups, with --group-by), or run "
            f"`imgtui split DATA --redeal --test-fraction 0`.{_left_out(problems)}"
        )
