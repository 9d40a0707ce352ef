"""Laying the log of corrections over a scanned folder."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, find_last
from imgtui.engine.dataset.corrections import Correction, Step, hashes_of, reading_of
from imgtui.engine.dataset.labels import ClassNames, LabelledFiles
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.scan import ScannedFolder
from imgtui.engine.images.pixels import read_unchanged
from imgtui.engine.images.scan import scan_files
from imgtui.engine.images.signatures import HASHES
from imgtui.engine.images.walk import File
from imgtui.engine.progress import Progress
from imgtui.engine.text import count

# The share of a class's witnesses that must agree on its new name.
AGREEMENT = 0.8

# For the files of a scan: their signatures as the dataset knows them, and their splits so far.
Placer = Callable[[list[str], Array], tuple[Array, Array]]


@dataclass(frozen=True)
class Corrected:
    """A correction as it stands today: under today's path and class names."""

    correction: Correction
    time: float
    split: int = UNSPLIT
    # Why it has no effect, or nothing.
    lapsed: str = ""


@dataclass
class _Overlay:
    scanned: ScannedFolder
    found: list[Corrected] = field(default_factory=list)
    left_out: list[int] = field(default_factory=list)


class _Witnesses:
    """Says which class a step's witnesses have today, in the user's own files."""

    def __init__(self, labelled: LabelledFiles, file_hashes: Array) -> None:
        self._class_of = dict(zip(file_hashes.tolist(), labelled.class_names, strict=True))

    def agreed_class(self, step: Step, name: str) -> str | None:
        votes = Counter(self._class_of[each] for each in step.witnesses.get(name, []) if each in self._class_of)
        return next((today for today, number in votes.items() if number >= AGREEMENT * votes.total()), None)


def apply_corrections(
    scanned: ScannedFolder, steps: list[Step], options: SplitOptions, placer: Placer, progress: Progress
) -> tuple[ScannedFolder, list[Corrected]]:
    """It changes `scanned.labelled`. A sealed picture keeps the label that the user's own files give it."""
    if not steps:
        return scanned, []
    labelled = scanned.labelled
    witnesses = _Witnesses(labelled, scanned.metadata["signature"]["file"])
    steps = _about_these_labels(steps, labelled, witnesses, options)
    if not steps:
        return scanned, []
    signatures, splits = placer([file.path for file in labelled.files], scanned.metadata["signature"])
    latest = _latest(steps, labelled, witnesses, options)
    matches = _matches(signatures, [each.correction for each in latest])
    matches[list(scanned.errors)] = -1

    overlay, classes = _Overlay(scanned), set(labelled.class_names)
    for row in np.flatnonzero(matches >= 0).tolist():
        logged = latest[matches[row]]
        # The file may have been saved anew since.
        logged = replace(logged, correction=replace(logged.correction, hashes=hashes_of(signatures[row])))
        _correct(overlay, row, logged, int(splits[row]), classes)
    unmatched = [latest[number] for number in np.setdiff1d(np.arange(len(latest)), matches).tolist()]
    overlay.found += [replace(each, lapsed="the picture is gone") for each in unmatched if each.correction.original]
    _leave_out(overlay)
    _add(overlay, [each for each in unmatched if each.correction.original is None], classes, options, progress)
    _tell(labelled, overlay.found)
    return overlay.scanned, sorted(overlay.found, key=lambda each: each.time)


def _about_these_labels(
    steps: list[Step], labelled: LabelledFiles, witnesses: _Witnesses, options: SplitOptions
) -> list[Step]:
    """The same labels may come from a new source, such as a table of the folders' classes. Other steps rest."""
    reading = reading_of(options)
    kept, resting = [], set[int]()
    for step in steps:
        is_another_column = step.column in labelled.columns
        if step.reading == reading or (
            not is_another_column and all(witnesses.agreed_class(step, name) == name for name in step.witnesses)
        ):
            kept.append(step)
        else:
            resting.update(each.hashes[2] for each in step.corrections)
    if resting:
        labelled.remarks.append(f"Not in use: your {count(len(resting), 'decision')} in imgtui about other labels.")
    return kept


def _latest(
    steps: list[Step], labelled: LabelledFiles, witnesses: _Witnesses, options: SplitOptions
) -> list[Corrected]:
    """The last correction of each picture, oldest first, under the names that its classes have today."""
    known = ClassNames(sorted(set(labelled.class_names)))
    merged_into = {old.casefold(): new.casefold() for old, new in options.merged_into.items()}
    latest: dict[int, Corrected] = {}

    def today(name: str | None, step: Step) -> str | None:
        if name is None:
            return None
        if len({merged_into.get(old.casefold(), old.casefold()) for old in step.merged.get(name, [])}) > 1:
            return f"{name} (merged)"  # Which of its parts was meant, nobody has said.
        # The witnesses come first, since another class may have taken the name.
        return witnesses.agreed_class(step, name) or known.find(name) or name

    for step in steps:
        names = {name: today(name, step) for name in (None, *step.witnesses)}
        for each in step.corrections:
            original, label, suggested = (names.get(name, name) for name in (each.original, each.label, each.suggested))
            latest.pop(each.hashes[2], None)
            latest[each.hashes[2]] = Corrected(
                replace(each, original=original, label=label, suggested=suggested), step.time
            )
    return list(latest.values())


def _matches(signatures: Array, corrections: list[Correction]) -> Array:
    """For each picture, the position of the last correction that has any of its hashes, or -1."""
    hashes = np.array([each.hashes for each in corrections], np.uint64)
    return np.asarray(np.max([find_last(signatures[name], hashes[:, at]) for at, name in enumerate(HASHES)], axis=0))


def _correct(overlay: _Overlay, row: int, logged: Corrected, split: int, classes: set[str]) -> None:
    labelled, correction = overlay.scanned.labelled, logged.correction
    own_label, lapsed = labelled.class_names[row], ""
    if split == TEST:
        lapsed = "the picture is sealed now"
    elif own_label not in (correction.original, correction.label) and correction.original in (None, *classes):
        lapsed = f"your files have since labelled it {own_label}"
    elif correction.label is None:
        overlay.left_out.append(row)
    elif correction.label in classes:
        labelled.class_names[row] = correction.label
    else:
        lapsed = f"there is no class {correction.label} any more"
    today = replace(correction, path=labelled.files[row].path, original=own_label)
    overlay.found.append(Corrected(today, logged.time, split, lapsed))


def _leave_out(overlay: _Overlay) -> None:
    if not overlay.left_out:
        return
    scanned, labelled = overlay.scanned, overlay.scanned.labelled
    paths = [labelled.files[row].path for row in overlay.left_out]
    message = f"{count(len(paths), 'picture')} that you left out in imgtui. `imgtui label DATA --list` names them."
    labelled.note("excluded", message, paths, len(paths))
    kept = np.delete(np.arange(len(labelled.files)), overlay.left_out)
    labelled.keep(kept.tolist())
    errors = {int(np.searchsorted(kept, row)): why for row, why in scanned.errors.items()}
    overlay.scanned = replace(scanned, metadata=scanned.metadata[kept], errors=errors)


def _add(overlay: _Overlay, new: list[Corrected], classes: set[str], options: SplitOptions, progress: Progress) -> None:
    """New pictures stay where they lie, and become training images."""
    scanned, labelled = overlay.scanned, overlay.scanned.labelled
    finder, files, names = _Finder(scanned.root, labelled.unlabelled), [], []
    for logged in new:
        correction, lapsed = logged.correction, ""
        if not (file := finder.find(correction)):
            lapsed = "the picture is gone"
        elif correction.label and lacks_its_group(file.path, labelled, options):
            lapsed = f'the dataset no longer gives its "{options.group_by_column}"'
        elif correction.label in classes:
            files.append(file)
            names.append(str(correction.label))
        elif correction.label:
            lapsed = f"there is no class {correction.label} any more"
        today = replace(correction, path=file.path) if file else correction
        overlay.found.append(Corrected(today, logged.time, TRAIN if correction.label else UNSPLIT, lapsed))

    decided = {each.correction.path for each in overlay.found if not each.lapsed}
    labelled.set_unlabelled([path for path in labelled.unlabelled if path not in decided])
    if not files:
        return
    scan = scan_files(scanned.root, files, progress, describe=options.finds_relatives, cache_name="added")
    errors = scanned.errors | {len(labelled.files) + row: why for row, why in scan.errors.items()}
    labelled.add(files, names, [TRAIN] * len(files))
    overlay.scanned = replace(scanned, metadata=np.concatenate([scanned.metadata, scan.metadata]), errors=errors)


def lacks_its_group(path: str, labelled: LabelledFiles, options: SplitOptions) -> bool:
    """For a new picture. Without a row in the table, it may be of a patient who is in the test."""
    column = options.group_by_column
    return column is not None and not labelled.unlabelled_cells.get(path, {}).get(column)


class _Finder:
    """Finds a new picture at its path or, by its content, in its old folder and among the unlabelled pictures."""

    def __init__(self, root: Path, unlabelled: list[str]) -> None:
        self._root = root
        self._unlabelled = unlabelled
        # For each folder that has been searched, and None for the unlabelled pictures: their files, by size.
        self._by_size: dict[str | None, dict[int, list[File]]] = {}

    def find(self, correction: Correction) -> File | None:
        path = os.path.relpath(self._root / correction.path, self._root)
        if (file := self._file(path)) and self._is_the_picture(file, correction):
            return file
        for folder in (path.rpartition("/")[0], None):
            for file in self._files_in(folder).get(correction.size, []):
                if self._is_the_picture(file, correction):
                    return file
        return None

    def _is_the_picture(self, file: File, correction: Correction) -> bool:
        return read_unchanged(f"{self._root}/{file.path}", correction.hashes[0]) is not None

    def _files_in(self, folder: str | None) -> dict[int, list[File]]:
        if folder not in self._by_size:
            paths = self._unlabelled
            if folder is not None:
                paths = [os.path.relpath(each, self._root) for each in (self._root / folder).glob("*")]
            by_size = self._by_size[folder] = {}
            for file in filter(None, map(self._file, paths)):
                by_size.setdefault(file.size, []).append(file)
        return self._by_size[folder]

    def _file(self, path: str) -> File | None:
        with contextlib.suppress(OSError):
            status = (self._root / path).stat()
            return File(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return None


def _tell(labelled: LabelledFiles, found: list[Corrected]) -> None:
    actions = Counter(each.correction.action for each in found if not each.lapsed)
    done = {"relabel": "relabelled", "add": "added"}
    if parts := [f"{done[action]} {count(actions[action], 'picture')}" for action in done if actions[action]]:
        labelled.remarks.append(f"In imgtui, you have {' and '.join(parts)}.")
    lapsed = [each for each in found if each.lapsed and each.correction.action not in ("keep", "leave out")]
    reasons = "; ".join(dict.fromkeys(each.lapsed for each in lapsed[:20]))
    message = f"{count(len(lapsed), 'label')} that you gave in imgtui cannot be used: {reasons}."
    labelled.note("lapsed_labels", message, [each.correction.path for each in lapsed])


def decided_and_added(found: list[Corrected], paths: list[str]) -> tuple[Array, Array]:
    """Which of these pictures have their label from a decision, and which have no other."""
    actions = {each.correction.path: each.correction.action for each in found if not each.lapsed}
    actions = {path: action for path, action in actions.items() if action != "keep"}
    if not actions:
        return np.zeros(len(paths), bool), np.zeros(len(paths), bool)
    return np.array([path in actions for path in paths]), np.array([actions.get(path) == "add" for path in paths])


def changed_among(found: list[Corrected], splits: tuple[int, ...]) -> tuple[set[str], int]:
    """The paths of these splits' images that were relabelled as a model suggested, and how many were left out."""
    corrections = [each.correction for each in found if each.split in splits and not each.lapsed]
    as_suggested = {each.path for each in corrections if each.action == "relabel" and each.label == each.suggested}
    return as_suggested, sum(each.label is None for each in corrections)
