"""Labels from a tree of folders: which are splits, which are classes, and which only wrap the rest."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from imgtui.engine.dataset.label_sources.words import SPLIT_WORDS, is_container, means_unlabelled
from imgtui.engine.dataset.labels import ClassNames, LabelledFiles
from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT
from imgtui.engine.images.walk import Folder
from imgtui.engine.text import count

LEAF = "leaf"

# Folders, each with the split that it belongs to.
SplitFolders = list[tuple[int, Folder]]


def read_class_folders(top: Folder, depth: str | None) -> LabelledFiles:
    """`depth` is the level at which folders are classes: a number from 1, or LEAF."""
    labelled = LabelledFiles()
    top = _without_the_pool(top, labelled)
    while inner := _wrapped_dataset(top):
        _note_loose_pictures(labelled, top)
        _note_ignored(labelled, [child for child in top.children_with_pictures() if child is not inner])
        top = _without_the_pool(inner, labelled)
    _note_loose_pictures(labelled, top)

    class_folders = _at_depth(_splits_inside_classes(top, labelled) or _classes_inside_splits(top, labelled), depth)
    training = [folder for split, folder in class_folders if split in (UNSPLIT, TRAIN)]
    classes = _short_names([_class_name(folder) for folder in training if folder.has_pictures()])
    _add_files(labelled, class_folders, classes)

    empty = [folder.path for folder in training if not folder.has_pictures() and not folder.documents]
    labelled.note("empty_class", f"Left out {count(len(empty), 'class folder')} without pictures.", empty)
    nested = [
        inner.path
        for _, folder in class_folders
        for inner in folder.children_with_pictures()
        if not is_container(inner.name)
    ]
    labelled.note("subfolders", f"Read {count(len(nested), 'subfolder')} as part of the class above.", nested)
    spellings = Counter(name.casefold() for name in classes)
    alike = [folder.path for folder in training if spellings[_class_name(folder).casefold()] > 1]
    labelled.note("similar_names", "Some class folders differ only in case. They count as separate classes.", alike)
    return labelled


def read_test_class_folders(top: Folder, classes: Sequence[str], depth: str | None) -> LabelledFiles:
    """A folder that holds test images alone."""
    labelled = LabelledFiles()
    class_folders = _class_folders_in([(TEST, top)], ClassNames(classes), labelled)
    _add_files(labelled, _at_depth(class_folders, depth), classes)
    return labelled


def _class_name(folder: Folder) -> str:
    text = os.fsencode(folder.name).decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text.strip() or text)


def _at_depth(class_folders: SplitFolders, depth: str | None) -> SplitFolders:
    """Each is named by its path from the first level on. A shallower branch ends in a class too."""

    def descend(folder: Folder, levels: float) -> Iterator[Folder]:
        inner = [child for child in folder.children_with_pictures() if not is_container(child.name)]
        if levels <= 1 or not inner:
            yield folder
            return
        rest = replace(folder, children=[child for child in folder.children if child not in inner])
        if rest.has_pictures():
            yield rest
        for child in inner:
            yield from descend(replace(child, name=f"{folder.name}/{child.name}"), levels - 1)

    levels = float("inf") if depth == LEAF else int(depth or 1)
    return [(split, each) for split, folder in class_folders for each in descend(folder, levels)]


def _short_names(paths: list[str]) -> list[str]:
    """`Fruit/Apple/Gala` is `Gala`, unless another class ends in that too."""
    endings = Counter(path.rpartition("/")[2] for path in set(paths))
    return sorted(ending if endings[ending := path.rpartition("/")[2]] == 1 else path for path in set(paths))


def _add_files(labelled: LabelledFiles, class_folders: SplitFolders, classes: Sequence[str]) -> None:
    known = ClassNames(classes)
    for split, folder in class_folders:
        path = _class_name(folder)
        ending = path.rpartition("/")[2]
        name = known.find(path) or known.find(ending)
        files = list(folder.all_files())
        if means_unlabelled(path) or (not name and is_container(path)):
            labelled.unlabelled += [file.path for file in files]
        else:
            labelled.add(files, [name or ending] * len(files), [split] * len(files))


def _without_the_pool(top: Folder, labelled: LabelledFiles) -> Folder:
    pools = [child for child in top.children if means_unlabelled(child.name)]
    labelled.unlabelled += [file.path for pool in pools for file in pool.all_files()]
    return replace(top, children=[child for child in top.children if child not in pools])


def _named_like_splits(top: Folder) -> SplitFolders:
    """`train` or `Training` if there is one, and otherwise `seg_train` or `train2017`."""
    named: SplitFolders = []
    for split, words in SPLIT_WORDS.items():
        candidates = _without(top.children, named)
        for pattern in (words, rf"(.*[^a-z])?({words})(set|data|images)?([^a-z].*)?"):
            found = [(split, child) for child in candidates if re.fullmatch(pattern, child.name, re.IGNORECASE)]
            if found:
                named += found
                break
    return named


def _without(folders: list[Folder], taken: SplitFolders) -> list[Folder]:
    excluded = {folder for _, folder in taken}
    return [folder for folder in folders if folder not in excluded]


def _wrapped_dataset(top: Folder) -> Folder | None:
    """The folder that holds the dataset: the only one with pictures, or the only one with splits."""
    children = top.children_with_pictures()
    if len(children) == 1:
        return children[0] if _holds_classes(children[0]) else None
    if _holds_splits(top):
        return None
    with_splits = [child for child in children if _holds_splits(child)]
    return with_splits[0] if len(with_splits) == 1 else None


def _splits_inside_classes(top: Folder, labelled: LabelledFiles) -> SplitFolders | None:
    """`cat/train/`, `cat/test/`, `dog/train/`, `dog/test/`."""
    inside = {folder: _named_like_splits(folder) for folder in top.children_with_pictures()}
    splits_of_each = [{split for split, _ in named} for named in inside.values()]
    if not all(TRAIN in splits for splits in splits_of_each) or not any(len(splits) > 1 for splits in splits_of_each):
        return None
    class_folders = []
    for folder, named in inside.items():
        _note_loose_pictures(labelled, folder)
        _note_ignored(labelled, _without(folder.children_with_pictures(), named))
        class_folders += [(split, replace(inner, name=folder.name)) for split, inner in named]
    return class_folders


def _classes_inside_splits(top: Folder, labelled: LabelledFiles) -> SplitFolders:
    """A split is a folder of class folders, whatever else is named like one."""
    named = _named_like_splits(top)
    splits = [(split, folder) for split, folder in named if _holds_classes(folder, at_least=1)]
    held_out = [(split, folder) for split, folder in splits if split != TRAIN]
    # Beside a test folder, a `train/` of one class is a split too.
    training = [(split, folder) for split, folder in splits if split == TRAIN and (held_out or _holds_classes(folder))]
    others = _without(top.children, splits)
    with_pictures = [folder for folder in others if folder.has_pictures()]
    if splits and not training and len(with_pictures) == 1 and _holds_classes(with_pictures[0]):
        training = [(TRAIN, with_pictures.pop())]  # `images/` beside `test/`

    # Beside `car/` and `plane/`, a `train/` with subfolders is one more class.
    if training and (len(named) > 1 or len(with_pictures) < 2):
        class_folders = _class_folders_in(training, ClassNames([]), labelled)
        known = ClassNames([_class_name(folder) for _, folder in class_folders])
        class_folders += _class_folders_in(held_out, known, labelled)
        for folder in with_pictures:
            if any(folder is other for _, other in named):
                labelled.unlabelled += [file.path for file in folder.all_files()]
            else:
                _note_ignored(labelled, [folder])
        return class_folders

    known = ClassNames([_class_name(folder) for folder in others])
    held_out = [(split, folder) for split, folder in held_out if _holds_a_known_class(folder, known)]
    unsplit = [(UNSPLIT, folder) for folder in _without(top.children, held_out)]
    return unsplit + _class_folders_in(held_out, known, labelled)


def _class_folders_in(splits: SplitFolders, known: ClassNames, labelled: LabelledFiles) -> SplitFolders:
    """Archives unpack to `test/test/cat`, so a lone folder that is no class is passed through."""
    class_folders = []
    for split, folder in splits:
        _note_loose_pictures(labelled, folder)
        inner = folder.children_with_pictures()
        if len(inner) == 1 and not known.find(_class_name(inner[0])) and _holds_classes(inner[0], at_least=1):
            class_folders += _class_folders_in([(split, inner[0])], known, labelled)
        else:
            class_folders += [(split, child) for child in folder.children]
    return class_folders


def _holds_splits(top: Folder) -> bool:
    splits = {split for split, folder in _named_like_splits(top) if _holds_classes(folder)}
    return TRAIN in splits and len(splits) > 1


def _holds_classes(folder: Folder, at_least: int = 2) -> bool:
    mostly_loose = 2 * len(folder.files) >= folder.count_files()
    if mostly_loose:
        return False
    inner = folder.children_with_pictures()
    return len(inner) >= at_least or _holds_classes(inner[0])


def _holds_a_known_class(folder: Folder, known: ClassNames) -> bool:
    return any(
        known.find(_class_name(child)) or _holds_a_known_class(child, known)
        for child in folder.children_with_pictures()
    )


def _note_ignored(labelled: LabelledFiles, folders: list[Folder]) -> None:
    pictures = sum(folder.count_files() for folder in folders)
    message = f"Left out {count(pictures, 'picture')} outside the train, val and test folders."
    labelled.note("ignored_folder", message, [folder.path for folder in folders], pictures)


def _note_loose_pictures(labelled: LabelledFiles, folder: Folder) -> None:
    labelled.unlabelled += [file.path for file in folder.files]
