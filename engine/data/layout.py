"""What a tree of folders means: which are splits, which are classes, and which only wrap the rest."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from imgtui.engine.data.images import TEST, TRAIN, VAL, Array
from imgtui.engine.data.problems import Problem
from imgtui.engine.data.walk import File, Folder, Skipped, walk
from imgtui.engine.errors import InputError
from imgtui.engine.text import count, some

MAX_CLASSES = 10_000
# The area of a plain class folder. The other areas are the user's own TRAIN, VAL and TEST folders.
POOL = -1

SPLIT_WORDS = {TRAIN: "train|training|train[-_ ]?val", VAL: "val|valid|validation|dev", TEST: "test|testing"}


@dataclass
class Layout:
    """Every picture file, with the class name and the area that its folder gives it."""

    files: list[File] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    areas: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)
    # Every folder that was listed.
    folders: list[str] = field(default_factory=list)

    def add(self, folder: Folder, name: str, area: int) -> None:
        files = list(folder.all_files())
        self.files += files
        self.names += [name] * len(files)
        self.areas += [area] * len(files)

    def note(self, kind: str, message: str, paths: Sequence[str], left_out: int = 0) -> None:
        if paths:
            self.problems.append(Problem(kind, message, list(paths), left_out))


class ClassNames:
    """Finds a class by a folder's name, whatever its case or Unicode form."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._exact = {name: label for label, name in enumerate(classes)}
        spellings = Counter(name.casefold() for name in classes)
        # `A` and `a` side by side are two classes, and then only the exact spelling will do.
        self._folded = {name.casefold(): name for name in classes if spellings[name.casefold()] == 1}

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._folded.get(name.casefold())

    def labels(self, names: Sequence[str]) -> Array:
        """Each name's position among the classes, or -1."""
        return np.array([self._exact.get(self.find(name) or "", -1) for name in names], np.int32)


def class_name(folder: Folder) -> str:
    text = os.fsencode(folder.name).decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text.strip() or text)


def existing_folder(path: Path | str, what: str = "folder") -> Path:
    path = Path(path).expanduser()
    if not path.is_dir():
        cause = "is a file" if path.exists() else "does not exist"
        raise InputError(f"The {what} {path} {cause}. Give a folder that has one subfolder of pictures per class.")
    return path.resolve()


def read_layout(root: Path, test_dir: Path | None = None) -> Layout:
    layout = Layout()
    top = walk(root, layout.skipped, without=test_dir)
    layout.folders += top.all_folders()
    while inner := _wrapped(top):
        _note_loose(layout, top)
        _note_ignored(layout, [child for child in top.filled_children() if child is not inner])
        top = inner
    _note_loose(layout, top)
    parents = _splits_inside_classes(top, layout) or _find_splits(top, layout)
    training = [(area, folder) for area, folders in parents for folder in folders if area in (POOL, TRAIN)]
    classes = sorted({class_name(folder) for _, folder in training if folder.has_pictures()})
    _refuse_unusable(root, top, classes, layout.skipped)
    if test_dir:
        replaced = [folder for area, folders in parents if area == TEST for folder in folders]
        layout.note("ignored_folder", "--test-dir takes the place of the test folder.", [f.path for f in replaced])
        parents = [(area, folders) for area, folders in parents if area != TEST]
        parents.append((TEST, _test_folders(root, test_dir, classes, layout)))

    known = ClassNames(classes)
    for area, folders in parents:
        for folder in folders:
            layout.add(folder, known.find(class_name(folder)) or class_name(folder), area)
    empty = [folder.path for _, folder in training if not folder.has_pictures()]
    layout.note("empty_class", f"{count(len(empty), 'class folder')} without pictures: not used as classes.", empty)
    nested = [inner.path for _, folders in parents for folder in folders for inner in folder.filled_children()]
    layout.note("subfolders", f"{count(len(nested), 'subfolder')} inside classes: used as part of the class.", nested)
    spellings = Counter(name.casefold() for name in classes)
    alike = [folder.path for _, folder in training if spellings[class_name(folder).casefold()] > 1]
    layout.note("similar_names", "Class names that differ only in case: kept apart, as they lie side by side.", alike)
    return layout


def read_test_layout(test_dir: Path, classes: Sequence[str]) -> Layout:
    """A folder that holds test images alone."""
    layout, known = Layout(), ClassNames(classes)
    for folder in _test_folders(test_dir, test_dir, classes, layout):
        layout.add(folder, known.find(class_name(folder)) or class_name(folder), TEST)
    return layout


def _test_folders(root: Path, test_dir: Path, classes: Sequence[str], layout: Layout) -> list[Folder]:
    top = walk(test_dir, layout.skipped, prefix="" if test_dir == root else os.path.relpath(test_dir, root))
    layout.folders += top.all_folders()
    folders = _class_folders(top, ClassNames(classes), layout)
    if not any(folder.has_pictures() and ClassNames(classes).find(class_name(folder)) for folder in folders):
        raise InputError(
            f"The test folder {test_dir} has no class folder with pictures. "
            f"It needs subfolders named after the classes: {some(classes)}."
        )
    return folders


def _named_like_splits(top: Folder) -> list[tuple[int, Folder]]:
    """`train` or `Training` if there is one, and otherwise `seg_train` or `train2017`."""
    named: list[tuple[int, Folder]] = []
    for area, words in SPLIT_WORDS.items():
        free = [child for child in top.children if all(child is not folder for _, folder in named)]
        for pattern in (words, rf"(.*[^a-z])?({words})(set|data|images)?([^a-z].*)?"):
            if found := [(area, child) for child in free if re.fullmatch(pattern, child.name, re.IGNORECASE)]:
                named += found
                break
    return named


def _wrapped(top: Folder) -> Folder | None:
    """The folder that holds the dataset: the only one with pictures, or the only one with splits."""
    inner = top.filled_children()
    if len(inner) == 1:
        return inner[0] if _holds_classes(inner[0]) else None

    def has_splits(folder: Folder) -> bool:
        return {area for area, split in _named_like_splits(folder) if _holds_classes(split)} > {TRAIN}

    holders = [] if has_splits(top) else list(filter(has_splits, inner))
    return holders[0] if len(holders) == 1 else None


def _splits_inside_classes(top: Folder, layout: Layout) -> list[tuple[int, list[Folder]]] | None:
    """`cat/train/`, `cat/test/`, `dog/train/`, `dog/test/`."""
    inside = [(folder, _named_like_splits(folder)) for folder in top.filled_children()]
    areas = [{area for area, _ in splits} for _, splits in inside]
    if not all(TRAIN in each for each in areas) or not any(len(each) > 1 for each in areas):
        return None
    for folder, splits in inside:
        _note_loose(layout, folder)
        _note_ignored(
            layout, [child for child in folder.filled_children() if all(child is not split for _, split in splits)]
        )
    return [(area, [replace(split, name=folder.name)]) for folder, splits in inside for area, split in splits]


def _find_splits(top: Folder, layout: Layout) -> list[tuple[int, list[Folder]]]:
    """Each area with its class folders. A split is a folder of class folders, whatever else is named like one."""
    named = _named_like_splits(top)
    splits = [(area, folder) for area, folder in named if _holds_classes(folder, at_least=1)]
    others = [child for child in top.children if all(child is not folder for _, folder in splits)]
    filled = list(filter(Folder.has_pictures, others))
    trains = [folder for area, folder in splits if area == TRAIN and _holds_classes(folder)]
    if splits and not trains and len(filled) == 1 and _holds_classes(filled[0]):  # `images/` beside `test/`
        trains, filled = filled, []

    # Beside `car/` and `plane/`, a `train/` with subfolders is one more class.
    if trains and (len(named) > 1 or len(filled) < 2):
        parents = [(TRAIN, _class_folders(folder, ClassNames([]), layout)) for folder in trains]
        known = ClassNames([class_name(folder) for _, folders in parents for folder in folders])
        parents += [(area, _class_folders(folder, known, layout)) for area, folder in splits if area != TRAIN]
        for folder in filled:
            if any(folder is other for _, other in named):
                number = sum(1 for _ in folder.all_files())
                message = f"{count(number, 'picture')} without class folders, so without labels: not used. "
                layout.note("unlabelled", message + "That split is dealt from train instead.", [folder.path], number)
            else:
                _note_ignored(layout, [folder])
        return parents

    known = ClassNames([class_name(folder) for folder in others])
    held_out = [(area, folder) for area, folder in splits if area != TRAIN and _names_a_class(folder, known)]
    pool = [child for child in top.children if all(child is not folder for _, folder in held_out)]
    return [(POOL, pool)] + [(area, _class_folders(folder, known, layout)) for area, folder in held_out]


def _class_folders(split: Folder, known: ClassNames, layout: Layout) -> list[Folder]:
    """Archives unpack to `test/test/cat`, so a lone folder that is no class is passed through."""
    _note_loose(layout, split)
    inner = split.filled_children()
    if len(inner) == 1 and not known.find(class_name(inner[0])) and _holds_classes(inner[0], at_least=1):
        return _class_folders(inner[0], known, layout)
    return split.children


def _holds_classes(folder: Folder, at_least: int = 2) -> bool:
    inner = folder.filled_children()
    if 2 * len(folder.files) >= sum(1 for _ in folder.all_files()):
        return False
    return len(inner) >= at_least or _holds_classes(inner[0])


def _names_a_class(folder: Folder, known: ClassNames) -> bool:
    return any(known.find(class_name(child)) or _names_a_class(child, known) for child in folder.filled_children())


def _note_ignored(layout: Layout, folders: list[Folder]) -> None:
    number = sum(1 for folder in folders for _ in folder.all_files())
    message = f"{count(number, 'picture')} beside the splits: not used."
    layout.note("ignored_folder", message, [folder.path for folder in folders], number)


def _note_loose(layout: Layout, folder: Folder) -> None:
    paths = [file.path for file in folder.files]
    message = f"{count(len(paths), 'picture')} outside any class folder, so without a label: not used."
    layout.note("unlabelled", message, paths, len(paths))


def _refuse_unusable(root: Path, top: Folder, classes: list[str], skipped: Skipped) -> None:
    remedy = f"Put each class in a folder of its own: {root.name}/cat/, {root.name}/dog/."
    if not classes and top.files:
        raise InputError(f"{root} has {count(len(top.files), 'image')} but no class folders. {remedy}")
    if not classes:
        unread = [f"{path} ({why})" for path, why in skipped.unreadable.items()] + skipped.unsupported
        cause = f" It cannot read {some(unread)}." if unread else ""
        raise InputError(
            f"imgtui finds no images in {root} (JPEG, PNG, TIFF, WebP, HEIC and the like).{cause} {remedy}"
        )
    if len(classes) == 1:
        raise InputError(f"{root} has only one class, {classes[0]}, and a classifier needs at least two. {remedy}")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{root} has {len(classes):,} class folders, and imgtui accepts up to {MAX_CLASSES:,}. "
            "Check that this is the folder that holds the classes, or merge some."
        )
