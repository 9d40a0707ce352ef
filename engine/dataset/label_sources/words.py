"""What the names of folders, files and columns usually mean."""

import re
from functools import lru_cache

from imgtui.engine.dataset.manifest import TEST, TRAIN, UNSPLIT, VAL

SPLIT_WORDS = {TRAIN: "train|training|train[-_ ]?val", VAL: "val|valid|validation|dev", TEST: "test|testing|evaluation"}
_SPLIT_WORD = re.compile(
    rf"(?<![a-z])({'|'.join(sorted('|'.join(SPLIT_WORDS.values()).split('|'), key=len, reverse=True))})"
    r"(?=(set|data|images)?([^a-z]|$))",
    re.IGNORECASE,
)
_CONTAINER = r"(jpeg|jpg|png|raw)?[-_ ]?(images?|imgs?|data|files)|labels?|annotations?"
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENUMERATOR = re.compile(r"(?<![^/])\w\. ")


def split_named(name: str) -> int:
    """The split in `train`, `seg_test`, `PublicTest` or `val2017.txt`, or UNSPLIT. `train_test_split` names none."""
    words = [match[1] for match in _SPLIT_WORD.finditer(_CAMEL_HUMP.sub("_", name))]
    splits = {split for split, known in SPLIT_WORDS.items() for word in words if re.fullmatch(known, word, re.I)}
    return splits.pop() if len(splits) == 1 else UNSPLIT


@lru_cache(maxsize=4096)
def split_of_folder(path: str) -> int:
    """By the innermost part of the path that names one."""
    splits = [split_named(part) for part in path.split("/")]
    return next((split for split in reversed(splits) if split != UNSPLIT), UNSPLIT)


def without_split_words(path: str) -> str:
    """Equal for `train/labels.csv` and `Test/labels.csv`."""
    return _SPLIT_WORD.sub("*", _CAMEL_HUMP.sub("_", _ENUMERATOR.sub("", path))).casefold()


def is_container(name: str) -> bool:
    """Such a name says what kind of file a folder holds, and not what the pictures show."""
    return bool(re.fullmatch(_CONTAINER, name, re.IGNORECASE))


def is_numbered_part(name: str) -> bool:
    return bool(re.search(r"(?<![a-z])(part|batch|shard|chunk|fold|images?)[-_ ]?\d+$", name, re.IGNORECASE))


def person_in(path: str) -> re.Match[str] | None:
    """A folder such as `patient0017`. The first group is the word."""
    return re.search(r"(?<![^/])(patient|subject|participant|case)[-_ ]?\d+(?![^/])", path, re.IGNORECASE)


def means_unlabelled(name: str) -> bool:
    return bool(re.fullmatch(r"_?(un|not[-_ ]?)(labell?ed|sorted)([-_ ]?(images|data))?", name, re.IGNORECASE))
