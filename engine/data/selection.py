"""From surveyed files to the images in use, with a problem for everything that is left out or looks wrong."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine.data.copies import Copies, find_copies, group_keys, group_pairs
from imgtui.engine.data.facts import Survey
from imgtui.engine.data.images import TEST, Array, components, find
from imgtui.engine.data.layout import Layout
from imgtui.engine.data.placement import Placement
from imgtui.engine.data.problems import Problem
from imgtui.engine.text import count, some

MOST_EXHIBITS = 200


@dataclass
class Selection:
    """The readable, distinct, labelled images of a layout."""

    classes: list[str]
    paths: list[str]
    labels: Array
    areas: Array
    facts: Array
    copies: Copies
    keys: list[str | None]
    problems: list[Problem]
    # The pixel hash of each file that a problem may exhibit, and those of the files in a test folder.
    identities: dict[str, int]
    in_test_folder: Array

    def links(self) -> Array:
        return np.concatenate([self.copies.pairs, group_pairs(self.keys, np.arange(len(self.paths)))])


def select(
    root: Path, layout: Layout, found: Survey, group_by: str | None, *, near: bool, classes: list[str] | None = None
) -> Selection:
    """Without `classes`, they are those that have a readable training image."""
    paths, areas = [file.path for file in layout.files], np.array(layout.areas)
    pixels = found.facts["print"]["pixels"].copy()
    problems = layout.problems + _skipped_problems(layout, {paths[row]: why for row, why in found.faults.items()})
    rows = np.delete(np.arange(len(paths)), list(found.faults))
    names = sorted(set(layout.names))
    position = {name: label for label, name in enumerate(names)}
    named = np.array([position[name] for name in layout.names])
    rows = _without_identical(rows, pixels, named, areas, paths, problems)

    classes = classes or [names[label] for label in np.unique(named[rows[areas[rows] <= 0]])]
    position = {name: label for label, name in enumerate(classes)}
    labels = np.array([position.get(name, -1) for name in names])[named]
    if len(unknown := rows[labels[rows] < 0]):
        message = (
            f"No training images of {some([names[label] for label in np.unique(named[unknown])])}, so "
            f"{count(len(unknown), 'held-out image')} cannot be scored: left out. Add the class to the training images."
        )
        problems.append(Problem("unknown_class", message, [paths[row] for row in unknown], len(unknown)))
    rows = rows[labels[rows] >= 0]

    exhibited = {path for problem in problems for exhibit in problem.exhibits for path in exhibit}
    identities = {path: int(pixels[row]) for row, path in enumerate(paths) if path in exhibited}
    facts, paths = found.facts[rows], [paths[row] for row in rows.tolist()]
    copies = find_copies(root, facts["print"], labels[rows], near=near)
    facts["print"]["reach"] = copies.reach
    keys, in_test_folder = group_keys(paths, group_by), pixels[areas == TEST]
    return Selection(
        classes, paths, labels[rows], areas[rows], facts, copies, keys, problems, identities, in_test_folder
    )


def _skipped_problems(layout: Layout, faults: dict[str, str]) -> list[Problem]:
    problems, skipped = [], layout.skipped
    by_cause = defaultdict(list)
    for path, why in (skipped.unreadable | faults).items():
        # Pillow adds a byte count to some causes, which would make each an entry of its own.
        by_cause[why.partition(" (")[0]].append(path)
    for why, paths in by_cause.items():
        message = f"{count(len(paths), 'file')} cannot be read ({why}): left out. Replace or remove: {some(paths, 3)}"
        problems.append(Problem("unreadable", message, paths, len(paths)))
    if paths := skipped.unsupported:
        message = (
            f"{count(len(paths), 'file')} in a format that imgtui does not read: left out. Convert to PNG or TIFF."
        )
        problems.append(Problem("unsupported", message, paths, len(paths)))
    if paths := skipped.repeated:
        message = f"{count(len(paths), 'link')} to a folder that is read anyway, or that lies above: not followed."
        problems.append(Problem("repeated_link", message, paths))
    return problems


def _without_identical(
    rows: Array, pixels: Array, labels: Array, areas: Array, paths: list[str], problems: list[Problem]
) -> Array:
    """Of identical pictures, keep the first in the highest split, or none if their labels disagree."""
    order = rows[np.lexsort((-rows, areas[rows]))]
    keeper = order[find(pixels[rows], pixels[order])]
    conflict = np.isin(keeper, keeper[labels[keeper] != labels[rows]])
    spare = ~conflict & (keeper != rows)
    leak = spare & (areas[keeper] > np.maximum(areas[rows], 0))
    for kind, chosen, message in (
        (
            "label_conflict",
            conflict,
            "with identical pixels under different labels: all left out. Keep one label each.",
        ),
        ("leak", leak, "identical to one in a higher split (train < val < test): left out of the lower."),
        ("duplicate", spare & ~leak, "identical to another: counted once."),
    ):
        if number := int(chosen.sum()):
            concerned = chosen | (np.isin(keeper, keeper[chosen]) & (keeper == rows))
            sets = _sets(rows[concerned], keeper[concerned], paths)
            problems.append(_about(kind, f"{count(number, 'image')} {message}", sets, number))
    return np.asarray(rows[~conflict & ~spare])


def placement_problems(
    selection: Selection, placement: Placement, group_by: str | None, sealed: Array
) -> list[Problem]:
    """All the selection's problems, with those of its placement, and with nothing sealed among their exhibits."""
    copies, paths, problems = selection.copies, selection.paths, list(selection.problems)
    size = len(paths)
    family = components(size, copies.pairs)
    linked = components(size, selection.links())

    def report(kind: str, chosen: Array, message: str, together: Array | None = None, *, left_out: bool) -> None:
        if number := int(chosen.sum()):
            rows = np.flatnonzero(chosen if together is None else np.isin(together, together[chosen]))
            sets = _sets(rows, np.arange(len(rows)) // 8 if together is None else together[rows], paths)
            problems.append(_about(kind, f"{count(number, 'image')} {message}", sets, number * left_out))

    kin = "near-copy or group-mate" if group_by else "near-copy"
    message = f"with a {kin} in a higher split (train < val < test): left out of the lower."
    report("leak", placement.leaks, message, linked, left_out=True)
    report("bridge", placement.bridges, f"new, with a {kin} in each of two splits: left out.", linked, left_out=True)
    message = "sealed before you brought test images: kept unseen. `imgtui split DATA --redeal` returns them."
    report("sealed_before", placement.sealed_before, message, left_out=True)
    kept_together = placement.in_use & (np.bincount(family[placement.in_use], minlength=size)[family] > 1)
    message = "in families of near-copies: each family is kept on one side of the split."
    report("near_copy", kept_together, message, family, left_out=False)
    message = "with a near-copy under another label: all kept. Check the labels."
    disputed = np.isin(np.arange(size), copies.conflicts)
    report("near_conflict", disputed, message, components(size, copies.conflicts), left_out=False)
    message = (
        "so like much of their class (a fixed camera?) that near-copies cannot be told: all kept, and split one by "
        "one. If several show one object or video, use --group-by."
    )
    report("similar", copies.crowded, message, left_out=False)
    blank = (selection.facts["variance"].max(axis=1) < 1e-6) & (np.ptp(selection.facts["range"], axis=1) == 0)
    if blank.mean() < 1 / 3:  # More than that are the nature of the data.
        report("blank", blank, "of one flat colour: kept. Remove them if they are failed captures.", left_out=False)
    if group_by:
        ungrouped = np.array([key is None for key in selection.keys])
        report("ungrouped", ungrouped, "that --group-by does not match: each stands alone.", left_out=False)
        if len(set(selection.keys) - {None}) == size:
            problems.append(
                Problem("ungrouped", "--group-by captures other text for each file, so it groups nothing. Check it.")
            )
    _hide_sealed(problems, selection, placement, sealed)
    return problems


def _hide_sealed(problems: list[Problem], selection: Selection, placement: Placement, on_record: Array) -> None:
    if not any(problem.exhibits for problem in problems):
        return
    pixels, copies = selection.facts["print"]["pixels"], selection.copies
    look_alike = components(len(pixels), np.concatenate([copies.pairs, copies.conflicts]))
    sealed = np.isin(look_alike, look_alike[(placement.splits == TEST) | (selection.areas == TEST)])
    hidden = set(pixels[sealed].tolist()) | set(selection.in_test_folder.tolist()) | set(on_record["pixels"].tolist())
    identities = dict(zip(selection.paths, pixels.tolist(), strict=True)) | selection.identities
    for problem in problems:
        shown = ([path for path in exhibit if identities[path] not in hidden] for exhibit in problem.exhibits)
        problem.exhibits = [exhibit for exhibit in shown if exhibit]


def _sets(rows: Array, together: Array, paths: list[str]) -> list[list[str]]:
    sets = defaultdict(list)
    for row, number in zip(rows.tolist(), together.tolist(), strict=True):
        sets[number].append(paths[row])
    return list(sets.values())


def _about(kind: str, message: str, sets: list[list[str]], left_out: int) -> Problem:
    return Problem(kind, message, [path for paths in sets for path in paths], left_out, sets[:MOST_EXHIBITS])
