"""Opening a dataset: scan its folder, give each image a split, and store that split."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import SPLITS, TEST, TRAIN, UNSPLIT, VAL, Manifest
from imgtui.engine.dataset.problems import Problem, class_problems, unused_fraction, worst_first
from imgtui.engine.dataset.scan import ScannedFolder, existing_folder, scan_dataset
from imgtui.engine.dataset.selection import Selection, select_images
from imgtui.engine.dataset.statistics import darkness_problems, statistics_of
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.lineage import inherited_split
from imgtui.engine.holdout.placement import place
from imgtui.engine.holdout.split_problems import split_problems
from imgtui.engine.holdout.stored_split import StoredSplit, locked_split, split_file
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.text import some


def open_dataset(
    path: Path | str,
    options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    *,
    resplit: bool = False,
    save: bool = True,
) -> Dataset:
    """`options` has the fields of `SplitOptions` that the user set. The others are as stored with the split."""
    root = existing_folder(path)
    given = dict(options or {})
    if given.get("test_dir"):
        given["test_dir"] = str(existing_folder(given["test_dir"], "test folder"))
    with locked_split(root):
        stored, scanned = _load_and_scan(root, given, progress)
        before = _contents(stored)
        _apply_options(stored, given, resplit=resplit)
        progress("looking for copies", 0, 0)
        dataset = _split(stored, scanned, given)
        if save and (_contents(stored) != before or not split_file(root).exists()):
            stored.save()
    return dataset


def _load_and_scan(root: Path, given: Mapping[str, Any], progress: Progress) -> tuple[StoredSplit, ScannedFolder]:
    """A folder without a split of its own may inherit one, and with it a test folder to scan."""
    if split_file(root).exists():
        stored = StoredSplit.load(split_file(root))
        return stored, scan_dataset(root, given.get("test_dir", stored.options.test_dir), progress)
    scanned = scan_dataset(root, given.get("test_dir"), progress)
    stored = inherited_split(root, scanned.metadata["signature"]) or StoredSplit(root)
    if stored.options.test_dir and "test_dir" not in given:
        scanned = scan_dataset(root, stored.options.test_dir, progress)
    return stored, scanned


def _contents(stored: StoredSplit) -> tuple[object, ...]:
    """Equal for two states of a split exactly when there is nothing to save."""
    return stored.options, stored.seed, stored.paths, stored.entries.tobytes()


def _apply_options(stored: StoredSplit, given: Mapping[str, Any], *, resplit: bool) -> None:
    options = replace(stored.options, **given)
    changed = stored.options.needing_a_resplit(given)
    if changed and stored.runs and not resplit:
        flags = {name: f"--{name.replace('_', '-')}" for name in changed}
        old = stored.options.to_json()
        was = " and ".join(f"{flag} {'none' if old[name] is None else old[name]}" for name, flag in flags.items())
        raise InputError(
            f"Runs have used this split, which was made with {was}. To change it, run `imgtui split DATA --redeal` "
            f"with the new {' and '.join(flags.values())}: no image that a run has used will be sealed."
        )
    if resplit or (options != stored.options and not stored.runs):
        stored.entries["split"] = UNSPLIT
    if resplit:
        stored.seed += 1
    stored.options = options


def _split(stored: StoredSplit, scanned: ScannedFolder, given: Mapping[str, Any]) -> Dataset:
    """Place the scanned images, and bring `stored` up to date with them."""
    root, options = stored.root, stored.options
    selection = select_images(scanned, options)
    _refuse_one_class(root, selection)
    entries = stored.entries_for(selection.paths, selection.signatures)
    selection.signatures["origin"] = entries["signature"]["origin"]
    placement = place(
        entries,
        selection.labels,
        selection.folder_splits,
        selection.copies.pairs,
        selection.group_keys,
        options,
        stored.seed,
    )
    manifest = selection.to_manifest(placement.splits, placement.families)
    if not placement.in_use.all():
        manifest = manifest.take(placement.in_use)
    problems = split_problems(selection, placement, options.group_by, stored.sealed_signatures())
    _refuse_unusable_split(root, manifest, problems)

    entries["split"] = placement.splits
    entries["folder_split"] = selection.folder_splits
    stored.update(selection.paths, entries)

    statistics = statistics_of(selection.metadata[placement.in_use & (placement.splits == TRAIN)])
    own_splits = [SPLITS[split] for split in (VAL, TEST) if (selection.folder_splits == split).any()]
    problems += class_problems(manifest) + darkness_problems(statistics)
    problems += [unused_fraction(split) for split in own_splits if f"{split}_fraction" in given]
    folders = scanned.labelled.folders
    return Dataset(root, stored.lineage, options, manifest, statistics, worst_first(problems), folders, own_splits)


def _why_left_out(problems: list[Problem]) -> str:
    return "".join(f" {problem.message}" for problem in worst_first(problems)[:3] if problem.left_out)


def _refuse_one_class(root: Path, selection: Selection) -> None:
    if len(selection.classes) < 2:
        raise InputError(
            f"{root} has usable images of {some(selection.classes) or 'no class'} alone, and a classifier needs two "
            f"classes.{_why_left_out(selection.problems)}"
        )


def _refuse_unusable_split(root: Path, manifest: Manifest, problems: list[Problem]) -> None:
    if np.count_nonzero(manifest.counts(TRAIN)) < 2:
        raise InputError(f"{root} is left with training images of fewer than two classes.{_why_left_out(problems)}")
    if not manifest.counts(VAL).any():
        raise InputError(
            f"{root} has too few images to keep any for validation. Add images (or groups, with --group-by), or run "
            f"`imgtui split DATA --redeal --test-fraction 0`.{_why_left_out(problems)}"
        )
