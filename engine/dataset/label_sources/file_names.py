"""Labels in the files' names, as in `cat.12.jpg`."""

import re
from collections import Counter

from imgtui.engine.dataset.groups import group_keys
from imgtui.engine.dataset.label_sources.words import means_unlabelled, split_named, split_of_folder
from imgtui.engine.dataset.labels import LabelledFiles
from imgtui.engine.dataset.manifest import TRAIN, UNSPLIT
from imgtui.engine.images.walk import File

_BEFORE_THE_NUMBER = re.compile(r"([^\W\d_][^\d/]*?)[\s._(-]*\d")
BEFORE_THE_LAST_NUMBER = r"^([^/]+?)[\s._(-]+\d+\)?\.\w+$"
# What cameras, phones and programs call their files.
_NO_CLASS = re.compile(
    r"_?(img|imag|images?|im|dsc[a-z]?|dji|gopr|pxl|p|pict?|vid|mvimg|cimg|imgp|pano|screen ?shot|vlcsnap|frame|"
    r"untitled|download|whatsapp image|win)([-_ ].*)?",
    re.IGNORECASE,
)
# These are classes only among others.
_VAGUE = re.compile(
    r"(picture|photo|foto|video|cam|camera|sam|capture|snap|snapshot|scan|sample|file|copy|output|data|tile|patch|crop|"
    r"slice|aug)([-_ ].*)?",
    re.IGNORECASE,
)
FEWEST_OF_A_CLASS = 3
# The share of the training pictures whose names must fall into classes.
CLEAR = 0.9


def names_of(pictures: list[File], pattern: str | None) -> list[str]:
    """Each picture's class, or "". Without a pattern, it is the text before the first number."""
    if pattern:
        return [key or "" for key in group_keys([file.path for file in pictures], pattern)]
    matches = (_BEFORE_THE_NUMBER.match(file.path.rpartition("/")[2]) for file in pictures)
    names = [match[1] if match else "" for match in matches]
    sizes = Counter(names)
    no_class = {name for name in sizes if _NO_CLASS.fullmatch(name)}
    vague = {name for name in sizes if _VAGUE.fullmatch(name) or split_named(name) != UNSPLIT}
    if 2 * sum(sizes[name] for name in vague) >= len(names) or any(split_named(name) > TRAIN for name in vague):
        no_class |= vague
    return ["" if name in no_class else name for name in names]


def fall_into_classes(pictures: list[File], names: list[str]) -> bool:
    """Test pictures are often only numbered, so they have no say."""
    folders = (file.path.rpartition("/")[0] for file in pictures)
    training = [
        name
        for name, folder in zip(names, folders, strict=True)
        if split_of_folder(folder) <= TRAIN and not means_unlabelled(folder.rpartition("/")[2])
    ]
    # One letter is more often the start of an id than a class.
    sizes = [size for name, size in Counter(training).items() if len(name) > 1 and size >= FEWEST_OF_A_CLASS]
    return len(sizes) > 1 and sum(sizes) >= CLEAR * len(training)


def read_file_names(pictures: list[File], pattern: str | None) -> LabelledFiles:
    labelled = LabelledFiles()
    for file, name in zip(pictures, names_of(pictures, pattern), strict=True):
        folder = file.path.rpartition("/")[0]
        if name and not means_unlabelled(folder.rpartition("/")[2]):
            labelled.add([file], [name], [split_by_place(folder, name)])
        else:
            labelled.unlabelled.append(file.path)
    return labelled


def split_by_place(folder: str, class_name: str) -> int:
    """A folder that is named after the picture's class is no split, even if that class is `train`."""
    above, _, name = folder.rpartition("/")
    return split_of_folder(above if name == class_name else folder)
