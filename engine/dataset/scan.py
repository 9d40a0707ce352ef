"""The first step with any folder: find its files and their labels, and read each picture's metadata."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.label_sources.folders import read_class_folders, read_test_folder
from imgtui.engine.dataset.labels import LabelledFiles
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.errors import InputError
from imgtui.engine.images.scan import scan_files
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
    root: Path, options: SplitOptions, progress: Progress, on_listed: Callable[[LabelledFiles], None] | None = None
) -> ScannedFolder:
    """`on_listed` is told of the files before the slow work begins."""
    progress("listing files", 0, 0)
    labelled = read_class_folders(root, _checked_test_dir(root, options.test_dir))
    if on_listed:
        on_listed(labelled)
    return _scan(root, labelled, options, progress)


def scan_test_folder(root: Path, classes: list[str], options: SplitOptions, progress: Progress) -> ScannedFolder:
    """Test images that are no part of a dataset."""
    return _scan(root, read_test_folder(root, classes), options, progress)


def existing_folder(path: Path | str, what: str = "folder") -> Path:
    path = Path(path).expanduser()
    if not path.is_dir():
        cause = "is a file" if path.exists() else "does not exist"
        raise InputError(f"The {what} {path} {cause}. Give a folder that has one subfolder of pictures per class.")
    return path.resolve()


def _scan(root: Path, labelled: LabelledFiles, options: SplitOptions, progress: Progress) -> ScannedFolder:
    scan = scan_files(root, labelled.files, progress, describe=options.finds_relatives)
    return ScannedFolder(root, labelled, scan.metadata, scan.errors)


def _checked_test_dir(root: Path, test_dir: str | None) -> Path | None:
    if not test_dir:
        return None
    if not Path(test_dir).is_dir():
        raise InputError(
            f"The test folder of {root}, {test_dir}, is gone. Give its new place with --test-dir, or do without it: "
            "`imgtui split DATA --no-test-dir`."
        )
    if root.is_relative_to(test_dir):
        raise InputError(f"The test folder {test_dir} holds the training images too. Give a folder of its own.")
    return Path(test_dir)
