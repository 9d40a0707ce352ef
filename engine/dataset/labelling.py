"""From a folder to its labelled files: the reading, the test folder, and the user's changes to the classes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from imgtui.engine.dataset.label_sources import file_names, table_labels
from imgtui.engine.dataset.label_sources.folders import read_test_class_folders
from imgtui.engine.dataset.label_sources.group_columns import GroupColumns
from imgtui.engine.dataset.label_sources.listing import Listing, list_folder
from imgtui.engine.dataset.label_sources.readings import LabelReader
from imgtui.engine.dataset.label_sources.tables import Tables
from imgtui.engine.dataset.labels import ClassNames, LabelledFiles, Reading, UndecidedLabels
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.places import restored
from imgtui.engine.errors import InputError
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.text import some

MAX_CLASSES = 10_000


def label_dataset(root: Path, options: SplitOptions, progress: Progress, *, has_a_split: bool) -> LabelledFiles:
    test_dir = _checked_test_dir(root, options.test_dir)
    listing = list_folder(root, root, options.exclude or (), progress, without=test_dir)
    labelled = LabelReader(listing, options).read(has_a_split=has_a_split)
    if options.ignore_split or min(labelled.folder_splits, default=TRAIN) > TRAIN:
        labelled.folder_splits = [UNSPLIT] * len(labelled.files)
    _add_listing(labelled, listing)
    if test_dir:
        _replace_test(labelled, list_folder(root, test_dir, options.exclude or (), progress), options)
    _refuse_unknown_merges(labelled, options.merged_into)
    _merge(labelled, options.merged_into)
    _refuse_unusable(root, labelled)
    labelled.set_unlabelled(labelled.unlabelled)
    return labelled


def label_test_folder(folder: Path, classes: list[str], options: SplitOptions, progress: Progress) -> LabelledFiles:
    """A folder that holds test images alone, for a run with these classes."""
    listing = list_folder(folder, folder, options.exclude or (), progress)
    labelled = _read_test(listing, [*classes, *options.merged_into], options)
    _add_listing(labelled, listing)
    _merge(labelled, options.merged_into)
    labelled.set_unlabelled(labelled.unlabelled)
    return labelled


def list_readings(root: Path, options: SplitOptions, progress: Progress = no_progress) -> list[Reading]:
    listing = list_folder(
        root, root, options.exclude or (), progress, without=_checked_test_dir(root, options.test_dir)
    )
    return LabelReader(listing, SplitOptions()).readings()


def _read_test(listing: Listing, classes: list[str], options: SplitOptions) -> LabelledFiles:
    known, tables = ClassNames(classes), Tables(listing)

    def has_known_classes(labelled: LabelledFiles) -> bool:
        return any(map(known.find, set(labelled.class_names)))

    labelled = read_test_class_folders(listing.top, classes, options.class_depth)
    if not has_known_classes(labelled):
        from_table = table_labels.read_known_classes(tables.found, classes, listing.pictures)
        labelled = from_table or file_names.read_file_names(listing.pictures, options.label_pattern)
    if not has_known_classes(labelled):
        raise InputError(
            f"The test folder {(listing.root / listing.top.path).resolve()} has no class folder with pictures. "
            f"It needs subfolders, file names or a table with the classes: {some(classes)}."
        )
    labelled.class_names = [known.find(name) or name for name in labelled.class_names]
    labelled.folder_splits = [TEST] * len(labelled.files)
    if options.group_by_column and options.group_by_column not in labelled.columns:
        GroupColumns(labelled, listing, tables).use_if_present(options.group_by_column)
    return labelled


def _replace_test(labelled: LabelledFiles, listing: Listing, options: SplitOptions) -> None:
    rows = range(len(labelled.files))
    replaced = {labelled.files[row].path.rpartition("/")[0] for row in rows if labelled.folder_splits[row] == TEST}
    labelled.note("ignored_folder", "--test-dir takes the place of the dataset's own test images.", sorted(replaced))
    labelled.keep([row for row in rows if labelled.folder_splits[row] != TEST])
    test = _read_test(listing, sorted(set(labelled.class_names)), replace(options, **labelled.choices))
    learned = len(labelled.files)
    labelled.add(test.files, test.class_names, test.folder_splits)
    for name in labelled.columns.keys() & test.columns.keys():
        labelled.columns[name][learned:] = test.columns[name]
    labelled.unlabelled += test.unlabelled
    labelled.problems += test.problems
    _add_listing(labelled, listing)


def _add_listing(labelled: LabelledFiles, listing: Listing) -> None:
    labelled.problems += listing.problems
    labelled.sources += [folder.path for folder in listing.top.all_folders()]
    labelled.skipped.unreadable |= listing.skipped.unreadable
    labelled.skipped.unsupported += listing.skipped.unsupported
    labelled.skipped.repeated += listing.skipped.repeated


def _refuse_unknown_merges(labelled: LabelledFiles, merged_into: Mapping[str, str]) -> None:
    classes = sorted(set(labelled.class_names))
    known = ClassNames(classes)
    if unknown := [old for old in merged_into if not known.find(old)]:
        raise InputError(
            f"--merge names {some(unknown)}, but the classes are {some(classes, 20)}. Give --merge again with those, "
            "or `--merge none`."
        )


def _merge(labelled: LabelledFiles, merged_into: Mapping[str, str]) -> None:
    if merged_into:
        known = ClassNames(sorted(set(labelled.class_names)))
        new_name = {known.find(old): new for old, new in merged_into.items()}
        labelled.class_names = [new_name.get(name, name) for name in labelled.class_names]


def _refuse_unusable(root: Path, labelled: LabelledFiles) -> None:
    pairs = set(zip(labelled.class_names, labelled.folder_splits, strict=True))
    classes, everywhere = sorted({name for name, split in pairs if split <= TRAIN}), {name for name, _ in pairs}
    if len(classes) < 2 <= len(everywhere):
        raise UndecidedLabels(
            f"The training pictures of {root} have only one class, {classes[0]}, as for anomaly detection, "
            "and a classifier needs two. Pool the pictures of all splits, and let imgtui split them anew.",
            [Reading.of({"ignore_split": True}, "the classes of all splits", labelled.class_names)],
        )
    if len(classes) < 2:
        raise InputError(
            f"{root} has only one class, {some(classes) or 'or none'}, and a classifier needs at least two."
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{root} has {len(classes):,} classes, and imgtui accepts up to {MAX_CLASSES:,}. "
            "Check that this is the folder that holds the classes, or merge some."
        )


def _checked_test_dir(root: Path, test_dir: str | None) -> Path | None:
    if not test_dir:
        return None
    folder = restored(Path(test_dir))
    if not folder.is_dir():
        raise InputError(
            f"The test folder of {root}, {test_dir}, is gone. Give its new place with --test-dir, or do without it: "
            "`imgtui split DATA --no-test-dir`."
        )
    if root.is_relative_to(folder):
        raise InputError(f"The test folder {test_dir} holds the training images too. Give a folder of its own.")
    return folder
