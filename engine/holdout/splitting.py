"""Opening a dataset: scan its folder, give each image a split, and store that split."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array
from imgtui.engine.dataset.corrected import Corrected, apply_corrections, decided_and_added
from imgtui.engine.dataset.corrections import CorrectionLog
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.labels import LabelledFiles, UndecidedLabels, UnusedGroups
from imgtui.engine.dataset.manifest import SPLITS, TEST, TRAIN, UNSPLIT, VAL, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.places import existing_folder, label_source
from imgtui.engine.dataset.problems import Problem, class_problems, unused_fraction, worst_first
from imgtui.engine.dataset.relatives import recognisable
from imgtui.engine.dataset.scan import ScannedFolder, scan_all_pictures, scan_dataset
from imgtui.engine.dataset.selection import Selection, select_images
from imgtui.engine.dataset.shortcuts import find_shortcuts
from imgtui.engine.dataset.statistics import darkness_problems, statistics_of
from imgtui.engine.errors import InputError
from imgtui.engine.helper import sharing_helpers
from imgtui.engine.holdout import ledger
from imgtui.engine.holdout.first_labels import relabelled_since_first_use, share_passed_over
from imgtui.engine.holdout.lineage import inherited_split, known_datasets, splits_elsewhere
from imgtui.engine.holdout.placement import Bonds, History, place, with_a_relative_below
from imgtui.engine.holdout.predicted import PredictedImages, predicted_by_others
from imgtui.engine.holdout.resplit import Resplit, apply_options, is_in_use, refuse_useless_resplit, small_test_problems
from imgtui.engine.holdout.split_problems import split_problems
from imgtui.engine.holdout.stored_split import StoredSplit, locked_split, split_file
from imgtui.engine.images.by_products import ShapeGuess
from imgtui.engine.images.related.store import keep_descriptions
from imgtui.engine.images.signatures import content_hash
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.text import as_flag, some

# If more than this share of the held-out images have a relative in a lower split, leaving images out is no cure.
MAX_LEAKING_SHARE = 0.2
MAX_PREDICTED_BY_OTHERS = 0.6


def open_dataset(
    path: Path | str,
    options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    *,
    resplit: Resplit | None = None,
    save: bool = True,
    on_listed: Callable[[LabelledFiles], None] | None = None,
    guess_shape: ShapeGuess | None = None,
) -> Dataset:
    """`options` has the fields of `SplitOptions` that the user set. The others are as stored with the split."""
    root = existing_folder(path, progress=progress)
    given = dict(options or {})
    if given.get("test_dir"):
        given["test_dir"] = str(existing_folder(given["test_dir"], "test folder", progress))
    if given.get("labels"):
        given["labels"] = label_source(root, given["labels"])
    with locked_split(root), sharing_helpers():
        stored, scanned = _load_and_scan(root, given, resplit, progress, on_listed, guess_shape)
        contents = _contents(stored)
        before = replace(stored, entries=stored.entries.copy()) if resplit is Resplit.UNUSED else None
        apply_options(stored, given, scanned.labelled.choices, resplit)
        scanned, corrected = _with_corrections(scanned, stored, progress)
        selection = select_images(scanned, stored.options, progress)
        try:
            dataset = _split(stored, selection, scanned.labelled, corrected, given, resplit)
        except InputError as error:
            if corrected:
                raise InputError(
                    f"{error} If your corrections are the cause, use `imgtui label DATA --undo`."
                ) from None
            raise
        if before:
            refuse_useless_resplit(before, dataset)
        if save and (_contents(stored) != contents or not split_file(root).exists()):
            images = dataset.manifest
            keep_descriptions(images.file_hashes[(images.splits == TEST) & recognisable(images)])
            stored.save()
    return dataset


def _load_and_scan(
    root: Path,
    given: Mapping[str, Any],
    resplit: Resplit | None,
    progress: Progress,
    on_listed: Callable[[LabelledFiles], None] | None,
    guess_shape: ShapeGuess | None,
) -> tuple[StoredSplit, ScannedFolder]:
    """A folder without a split of its own may inherit one, and with it the options to read it by."""

    def scan(stored: StoredSplit, *, has_a_split: bool = True) -> ScannedFolder:
        options = stored.options.updated(given)
        return scan_dataset(root, options, progress, on_listed, has_a_split=has_a_split, guess_shape=guess_shape)

    if split_file(root).exists():
        stored = StoredSplit.load(split_file(root))
        scanned = scan(stored)
        if scanned.labelled.unused_groups and (resplit or not is_in_use(stored)):
            scanned = scan(stored, has_a_split=False)
        return stored, scanned
    fresh = StoredSplit(root)
    try:
        scanned = scan(fresh, has_a_split=False)
    except UndecidedLabels:
        # The user may have chosen a reading before the folder was moved.
        inherited = known_datasets() and inherited_split(root, scan_all_pictures(root, progress))
        if not inherited:
            raise
        return inherited, scan(inherited)
    inherited = inherited_split(root, scanned)
    if not inherited:
        return fresh, scanned
    is_read_alike = inherited.options.updated(given) == fresh.options.updated(given)
    scanned = scanned if is_read_alike else scan(inherited)
    # A copy in another layout has forgotten which column gave its groups.
    return inherited, scan(inherited, has_a_split=False) if scanned.labelled.unused_groups else scanned


def _with_corrections(
    scanned: ScannedFolder, stored: StoredSplit, progress: Progress
) -> tuple[ScannedFolder, list[Corrected]]:
    def as_known(paths: list[str], signatures: Array) -> tuple[Array, Array]:
        entries, _ = stored.entries_for(paths, signatures)
        folder_splits = np.where(entries["retired"], TRAIN, scanned.labelled.folder_splits)
        return entries["signature"], np.maximum(entries["split"], folder_splits)

    return apply_corrections(scanned, CorrectionLog(stored.lineage).steps(), stored.options, as_known, progress)


def _contents(stored: StoredSplit) -> tuple[object, ...]:
    """Equal for two states of a split exactly when there is nothing to save."""
    return stored.options, stored.seed, stored.keeps_families, stored.paths, content_hash(stored.entries.data)


def _split(
    stored: StoredSplit,
    selection: Selection,
    labelled: LabelledFiles,
    corrected: list[Corrected],
    given: Mapping[str, Any],
    resplit: Resplit | None,
) -> Dataset:
    """Place the selected images, and bring `stored` up to date with them."""
    root, options = stored.root, stored.options
    _refuse_one_class(root, selection)
    history = _history(stored, selection, resplit)
    # A label that was given in imgtui may be a model's opinion, so it never becomes the test's truth.
    is_decided, is_added = decided_and_added(corrected, selection.paths)
    is_changed = is_decided | relabelled_since_first_use(history.entries, selection, options)
    history = replace(history, unsealable=history.unsealable | is_changed, predicted=history.predicted | is_added)
    if resplit is Resplit.EVERYTHING:
        stored.passed_over = share_passed_over(stored, history.entries[is_changed & ~is_added], selection, corrected)
    history.entries["split"][is_added & (history.entries["split"] == VAL)] = TRAIN
    entries = history.entries
    refusal = None if stored.keeps_families else _refusal_if_leaking(entries, selection)
    bonds = _bonds(selection, options, refusal)
    placement = place(selection.labels, selection.folder_splits, bonds, history, options, stored.seed)
    # Such a picture may still turn out to be sealed in another dataset.
    placement = replace(placement, leaks=placement.leaks | (is_decided & (placement.splits == TEST)))
    manifest = selection.to_manifest(placement.splits, placement.families)
    if not placement.in_use.all():
        manifest = manifest.take(placement.in_use)
    problems = split_problems(selection, placement, options, stored.sealed_signatures())
    _refuse_unusable_split(root, manifest, selection, problems)

    entries["split"] = placement.splits
    entries["folder_split"] = selection.folder_splits
    entries["used"] &= (placement.splits != TEST) | (resplit is not Resplit.EVERYTHING)
    stored.update(selection.paths, entries)
    stored.added = selection.signatures["file"][is_added]
    stored.keeps_families = options.finds_relatives and not refusal

    statistics = statistics_of(selection.metadata[placement.in_use & (placement.splits == TRAIN)])
    own_splits = [SPLITS[split] for split in (VAL, TEST) if (selection.folder_splits == split).any()]
    seen = manifest.splits != TEST
    shortcuts = find_shortcuts(manifest.facts[seen], manifest.labels[seen], manifest.groups[seen], manifest.classes)
    problems += [Problem("shortcut", shortcut.message()) for shortcut in shortcuts]
    problems += class_problems(manifest) + darkness_problems(statistics)
    problems += [unused_fraction(split) for split in own_splits if f"{split}_fraction" in given]
    if "test" not in own_splits:
        problems += small_test_problems(manifest, stored)
    refusal = refusal or _refusal_if_groups_are_unused(labelled.unused_groups)
    if refusal:
        problems.insert(0, Problem("leak", refusal))
    leaking = with_a_relative_below(np.where(placement.in_use, placement.splits, UNSPLIT), selection.kept_pairs())
    return Dataset(
        root=root,
        lineage=stored.lineage,
        options=options,
        manifest=manifest,
        statistics=statistics,
        problems=worst_first(problems),
        own_splits=own_splits,
        remarks=labelled.remarks,
        unlabelled=labelled.unlabelled,
        corrected=corrected,
        shortcuts=shortcuts,
        has_named_groups=bool(labelled.unused_groups) or options.group_column in labelled.columns,
        leaking_validation=int((leaking & (placement.splits == VAL)).sum()),
        refusal=refusal,
    )


def _history(stored: StoredSplit, selection: Selection, resplit: Resplit | None) -> History:
    signatures = selection.signatures
    entries, never_seen = stored.entries_for(selection.paths, signatures)
    signatures["origin"] = entries["signature"]["origin"]
    rows = np.flatnonzero((entries["split"] == UNSPLIT) & (selection.folder_splits <= TRAIN))
    images = selection.to_manifest(entries["split"], np.arange(len(entries)))
    unsplit = images if len(rows) == len(images) else images.take(rows)
    if len(rows) and resplit is not Resplit.EVERYTHING and not (selection.folder_splits == TEST).any():
        entries["split"][rows] = splits_elsewhere(stored, unsplit, never_seen[rows], recognisable(images)[rows])

    predicted = np.zeros(len(entries), bool)
    predicted[rows] = predicted_by_others(unsplit.signatures, stored.lineage, selection.classes)
    # Another dataset's model may have been tried on all of this one. Then only the test's caveat can say so.
    predicted &= predicted.mean() <= MAX_PREDICTED_BY_OTHERS
    predicted[rows] |= PredictedImages.of(stored.lineage).among(unsplit.signatures)
    if resplit is Resplit.EVERYTHING:
        return History(entries, ledger.count_looks(signatures) > 0, predicted)
    return History(entries, entries["used"].copy(), predicted)


def _refusal_if_leaking(entries: Array, selection: Selection) -> str | None:
    """For a split that was made without a search for relatives. The user's own folders are not for imgtui to redo."""
    splits = np.where(selection.folder_splits <= TRAIN, entries["split"], UNSPLIT)
    pairs = np.concatenate([selection.families.sure, selection.families.likely])
    leaking, held_out = int(with_a_relative_below(splits, pairs).sum()), int((splits > TRAIN).sum())
    if leaking <= MAX_LEAKING_SHARE * held_out:
        return None
    return (
        f"The stored split leaks: {leaking:,} of its {held_out:,} validation and test images have a related picture "
        "on another side, which inflates every score. Make a new split with `imgtui split DATA --restart`."
    )


def _refusal_if_groups_are_unused(unused: UnusedGroups | None) -> str | None:
    if not unused:
        return None
    return (
        f'{unused.source} gives each picture a "{unused.column}", and this split was made without that, so one can be '
        f"on both sides. Make a new split with `imgtui split DATA --restart {as_flag('group_column', unused.column)}`. "
        "If those are no groups, add --group-column none."
    )


def _bonds(selection: Selection, options: SplitOptions, refusal: str | None) -> Bonds:
    sure, likely = selection.families.sure, selection.families.better_together
    if refusal:  # No run will train on this split, so nothing is left out of it.
        return Bonds(NO_PAIRS, selection.group_keys, np.concatenate([sure, likely]))
    if options.keeps_own_split_whole:
        in_own_folder = (selection.folder_splits[sure] > TRAIN).any(axis=1)
        return Bonds(sure[~in_own_folder], selection.group_keys, np.concatenate([sure[in_own_folder], likely]))
    return Bonds(sure, selection.group_keys, likely)


def _why_left_out(problems: list[Problem]) -> str:
    return "".join(f" {problem.message}" for problem in worst_first(problems)[:3] if problem.left_out)


def _refuse_one_large_group(root: Path, manifest: Manifest, selection: Selection) -> None:
    largest = int(np.bincount(manifest.groups).max())
    if largest <= len(manifest) / 2:
        return
    cause = "They share a patient or another group. Add pictures of other groups"
    keys, paths, families = selection.group_keys, selection.paths, selection.families
    for one, other in np.concatenate([families.sure, families.better_together]).tolist():
        if keys[one] and keys[other] and keys[one] != keys[other]:
            cause = (
                f"Related pictures link their groups, as {paths[one]} and {paths[other]} do. Check whether such "
                "pictures are filed under the right group"
            )
            break
    raise InputError(
        f"{largest:,} of the {len(manifest):,} images of {root} must stay together, which leaves none for validation. "
        f"{cause}. If these are no real groups, give `--group-column none` or `--group-by none`."
    )


def _refuse_one_class(root: Path, selection: Selection) -> None:
    if len(selection.classes) < 2:
        raise InputError(
            f"{root} has usable images of {some(selection.classes) or 'no class'} alone, and a classifier needs two "
            f"classes.{_why_left_out(selection.problems)}"
        )


def _refuse_unusable_split(root: Path, manifest: Manifest, selection: Selection, problems: list[Problem]) -> None:
    if len(manifest) and (manifest.splits == TEST).all() and not _why_left_out(problems):
        raise InputError(
            f"All the images of {root} are sealed, as the test set of another dataset. To train on them all the same, "
            "run `imgtui split DATA --restart`."
        )
    if np.count_nonzero(manifest.counts(TRAIN)) < 2:
        cause = f"{root} is left with training images of fewer than two classes.{_why_left_out(problems)}"
        remedy = " If the groups came after the split, run `imgtui split DATA --restart`."
        raise InputError(cause + remedy if any(selection.group_keys) else cause)
    if not manifest.counts(VAL).any():
        _refuse_one_large_group(root, manifest, selection)
        raise InputError(
            f"{root} has too few images to keep any for validation. Add images (or groups, with --group-by), or run "
            f"`imgtui split DATA --redeal --test-fraction 0`.{_why_left_out(problems)}"
        )
