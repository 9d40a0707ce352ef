"""The first step with any folder: find its files and their labels, and read each picture's metadata."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.labelling import label_dataset, label_test_folder
from imgtui.engine.dataset.labels import LabelledFiles
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.images.by_products import ShapeGuess
from imgtui.engine.images.scan import scan_files
from imgtui.engine.images.walk import Skipped, walk
from imgtui.engine.progress import Progress


@dataclass(frozen=True)
class ScannedFolder:
    root: Path
    labelled: LabelledFiles
    # One METADATA row for each of the labelled files.
    metadata: Array
    # Why a file cannot be used, by its position.
    errors: dict[int, str]


def scan_dataset(
    root: Path,
    options: SplitOptions,
    progress: Progress,
    on_listed: Callable[[LabelledFiles], None] | None = None,
    *,
    has_a_split: bool = True,
    guess_shape: ShapeGuess | None = None,
) -> ScannedFolder:
    """`on_listed` is told of the files before the slow work begins."""
    progress("listing files", 0, 0)
    labelled = label_dataset(root, options, progress, has_a_split=has_a_split)
    if on_listed:
        on_listed(labelled)
    return _scan(root, labelled, options, progress, guess_shape)


def scan_test_folder(root: Path, classes: list[str], options: SplitOptions, progress: Progress) -> ScannedFolder:
    """Test images that are no part of a dataset."""
    return _scan(root, label_test_folder(root, classes, options, progress), options, progress)


def scan_all_pictures(root: Path, progress: Progress) -> ScannedFolder:
    """For a folder whose labels are not known."""
    unlabelled = LabelledFiles(files=list(walk(root, Skipped()).all_files()))
    return _scan(root, unlabelled, SplitOptions(copies="exact"), progress)


def _scan(
    root: Path,
    labelled: LabelledFiles,
    options: SplitOptions,
    progress: Progress,
    guess_shape: ShapeGuess | None = None,
) -> ScannedFolder:
    scan = scan_files(root, labelled.files, progress, describe=options.finds_relatives, guess_shape=guess_shape)
    return ScannedFolder(root, labelled, scan.metadata, scan.errors)
