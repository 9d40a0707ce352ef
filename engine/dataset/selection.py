"""From scanned files to the usable images, with a problem for everything that is left out."""

from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import Array, compact, find_last
from imgtui.engine.dataset.families import Families, find_families
from imgtui.engine.dataset.file_problems import file_problems
from imgtui.engine.dataset.groups import group_pairs, keys_of
from imgtui.engine.dataset.manifest import TEST, TRAIN, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.problems import Problem, problem_with_examples
from imgtui.engine.dataset.scan import ScannedFolder
from imgtui.engine.progress import Progress
from imgtui.engine.text import count, some

KEEPING_A_BENCHMARK = "For an official benchmark, --copies keep leaves the split as it is, with a caveat."


@dataclass
class Selection:
    """The readable, distinct, labelled images of a folder, before they have their splits."""

    classes: list[str]
    paths: list[str]
    labels: Array
    folder_splits: Array
    metadata: Array
    families: Families
    group_keys: list[str | None]
    columns: dict[str, list[str]]
    problems: list[Problem]
    # The pixel hash of each file among the problems' examples, and those of all files in a test folder.
    example_hashes: dict[str, int]
    test_folder_hashes: Array

    @property
    def signatures(self) -> Array:
        return self.metadata["signature"]

    def sure_pairs(self) -> Array:
        """Pairs of images that surely have one source, or are in one group."""
        return np.concatenate([self.families.sure, group_pairs(self.group_keys, np.arange(len(self.paths)))])

    def kept_pairs(self) -> Array:
        """The sure relatives, with the identical pictures that `--copies keep` has let stay."""
        rows = np.flatnonzero(self.folder_splits > TRAIN)
        lowest_last = np.argsort(-self.folder_splits, kind="stable")
        pixel_hashes = self.signatures["pixels"]
        twins = lowest_last[find_last(pixel_hashes[rows], pixel_hashes[lowest_last])]
        return np.concatenate([self.families.sure, np.stack([rows, twins], axis=1)[rows != twins]])

    def to_manifest(self, splits: Array, groups: Array) -> Manifest:
        return Manifest(
            classes=self.classes,
            paths=self.paths,
            labels=self.labels.astype(np.int32),
            splits=splits.astype(np.int8),
            groups=groups.astype(np.int32),
            signatures=self.signatures,
            facts=self.metadata["facts"],
            likeness=self.families.likeness,
            columns=self.columns,
        )


def select_images(
    scanned: ScannedFolder, options: SplitOptions, progress: Progress, classes: list[str] | None = None
) -> Selection:
    """Without `classes`, they are those that have a readable training image. It overwrites `scanned.metadata`."""
    labelled = scanned.labelled
    all_paths = [file.path for file in labelled.files]
    folder_splits = np.array(labelled.folder_splits)
    pixel_hashes = scanned.metadata["signature"]["pixels"].copy()
    names = sorted(set(labelled.class_names))
    name_numbers = _positions(labelled.class_names, names)

    problems = labelled.problems + file_problems(all_paths, scanned.metadata, scanned.errors, labelled.skipped)
    rows = np.delete(np.arange(len(all_paths)), list(scanned.errors))
    untouched = rows[(folder_splits[rows] > TRAIN) & options.keeps_own_split_whole]
    rows, identical_problems = _drop_identical(
        np.setdiff1d(rows, untouched, assume_unique=True), pixel_hashes, name_numbers, folder_splits, all_paths
    )
    rows = np.sort(np.concatenate([rows, untouched]))
    problems += identical_problems

    if not classes:
        training = rows[folder_splits[rows] <= TRAIN]
        classes = [names[number] for number in np.unique(name_numbers[training])]
    labels = _positions(names, classes)[name_numbers]
    unknown = rows[labels[rows] < 0]
    if len(unknown):
        message = (
            f"Left out {count(len(unknown), 'validation or test image')} of a class that has no training images. "
            f"Add training images of {some([names[number] for number in np.unique(name_numbers[unknown])])}."
        )
        problems.append(Problem("unknown_class", message, [all_paths[row] for row in unknown], len(unknown)))
    rows = rows[labels[rows] >= 0]

    paths = [all_paths[row] for row in rows.tolist()]
    metadata = compact(scanned.metadata, rows)
    columns = {name: [cells[row] for row in rows.tolist()] for name, cells in labelled.columns.items()}
    keys = keys_of(paths, columns, options)
    grouped = np.isin(np.arange(len(paths)), group_pairs(keys, np.arange(len(paths))))
    families = find_families(
        scanned.root, paths, metadata, labels[rows], folder_splits[rows], grouped, options, progress
    )
    metadata["signature"]["match_radius"] = families.match_radii
    shown = {path for problem in problems for example in problem.examples for path in example}
    return Selection(
        classes=classes,
        paths=paths,
        labels=labels[rows],
        folder_splits=folder_splits[rows],
        metadata=metadata,
        families=families,
        group_keys=keys,
        columns=columns,
        problems=problems,
        example_hashes={path: int(pixel_hashes[row]) for row, path in enumerate(all_paths) if path in shown},
        test_folder_hashes=pixel_hashes[folder_splits == TEST],
    )


def _positions(names: list[str], among: list[str]) -> Array:
    position_of = {name: position for position, name in enumerate(among)}
    return np.array([position_of.get(name, -1) for name in names])


def _drop_identical(
    rows: Array, pixel_hashes: Array, labels: Array, folder_splits: Array, paths: list[str]
) -> tuple[Array, list[Problem]]:
    """Of identical pictures, keep the first in the highest split, or none if their labels disagree."""
    preferred_last = rows[np.lexsort((-rows, folder_splits[rows]))]
    keeper = preferred_last[find_last(pixel_hashes[rows], pixel_hashes[preferred_last])]
    conflict = np.isin(keeper, keeper[labels[keeper] != labels[rows]])
    extra = ~conflict & (keeper != rows)
    leak = extra & (folder_splits[keeper] > np.maximum(folder_splits[rows], TRAIN))

    findings = {
        "label_conflict": (conflict, "Left out {} with the same pixels but different labels. Keep one label each."),
        "leak": (leak, "Left out {} with an exact copy in validation or test. " + KEEPING_A_BENCHMARK),
        "duplicate": (extra & ~leak, "Left out {} identical to another, so that each picture counts once."),
    }
    problems = []
    for kind, (dropped, words) in findings.items():
        if number := int(dropped.sum()):
            shown = dropped | (np.isin(keeper, keeper[dropped]) & (keeper == rows))
            message = words.format(count(number, "image"))
            problems.append(problem_with_examples(kind, message, paths, rows[shown], keeper[shown], left_out=number))
    return rows[~conflict & ~extra], problems
