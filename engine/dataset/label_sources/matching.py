"""Which picture a table's cell names. Only listed pictures can be named, so no row leads outside the dataset."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.label_sources.words import split_of_folder
from imgtui.engine.dataset.manifest import TEST, UNSPLIT
from imgtui.engine.images.walk import PICTURE_SUFFIXES

MISSING, AMBIGUOUS = -1, -2
# Label Studio puts this before the name of each upload.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{4,32}-")
_NUMBER = re.compile(r"\d+")


class _Fit(NamedTuple):
    """How well a picture suits a cell. The greater is the better."""

    # How many folders at the end of both paths agree. It is 1 for a cell that names none.
    shared_folders: int
    beside_the_table: bool
    # 2 if it lies in the row's split, 1 if that is not ruled out, and otherwise 0.
    in_the_rows_split: int


NO_FIT = _Fit(0, False, 0)


class PictureFinder:
    def __init__(self, paths: list[str], samples: int) -> None:
        """The paths beyond the first `samples` are of masks and excluded pictures."""
        self.paths = paths
        self._samples = samples

    def candidates(self, cell: str) -> list[int]:
        return self.by_name(cell) or self.by_number(cell)

    def by_name(self, cell: str) -> list[int]:
        """With or without its suffix, under another suffix, or as in a URL."""
        name = _folded(cell.replace("\\", "/").rpartition("/")[2])
        if found := self._names.get(name) or self._stems.get(name):
            return found
        name = _folded(unquote(name.partition("?")[0] if "?d=" not in name else name.partition("?d=")[2]))
        name = name.rpartition("/")[2]
        if found := self._stems.get(_stem(name)) or self._stems.get(_stem(_UPLOAD_PREFIX.sub("", name))):
            return found
        # A spreadsheet drops leading zeros.
        return [row for row in self.by_number(cell) if _stem(self.paths[row].rpartition("/")[2]).isdecimal()]

    def by_number(self, cell: str) -> list[int]:
        """`12` for `BloodImage_00012.jpg`."""
        number = cell.removesuffix(".0")
        return self._numbers.get(number.lstrip("0"), []) if number.isdecimal() else []

    def find(self, cells: list[str], table_folder: str, row_splits: list[int]) -> Array:
        """Each cell's position among the paths, or MISSING or AMBIGUOUS."""
        beside = f"{table_folder}/" if table_folder else ""
        fit_of = cache(partial(_fit, beside))
        found, fits = [], []
        for cell, split in zip(cells, row_splits, strict=True):
            path = cell.replace("\\", "/").removeprefix("./")
            cell_folder, _, name = path.rpartition("/")
            candidates = self._names.get(name) or self.candidates(cell)
            if len(candidates) > 1:
                candidates = self._likeliest(
                    candidates, path, beside, partial(fit_of, cell_folder=cell_folder, row_split=split)
                )
            found.append(candidates[0] if len(candidates) == 1 else AMBIGUOUS if candidates else MISSING)
            fits.append(fit_of(self._folders[candidates[0]], cell_folder, split) if candidates else NO_FIT)

        # A row whose own file is gone must not take a namesake from elsewhere. So what holds for most rows must hold.
        rows, holds = np.array(found, np.int64), np.fromiter(chain.from_iterable(fits), bool).reshape(-1, 3)
        is_usual = 2 * holds[rows >= 0].sum(axis=0) > (rows >= 0).sum()
        rows[(is_usual & ~holds).any(axis=1)] = MISSING
        return rows

    def _likeliest(self, candidates: list[int], path: str, beside: str, fit_of: Callable[[str], _Fit]) -> list[int]:
        if (exact := self._rows.get(beside + path)) is not None:
            return [exact]
        if "/" not in path:
            candidates = [row for row in candidates if row < self._samples] or candidates
        name = f"/{path.rpartition('/')[2]}"
        merits = [(fit_of(self._folders[row]), f"/{self.paths[row]}".endswith(name)) for row in candidates]
        best = max(merits)
        return [row for row, merit in zip(candidates, merits, strict=True) if merit == best]

    @cached_property
    def _folders(self) -> list[str]:
        return [path.rpartition("/")[0] for path in self.paths]

    @cached_property
    def _folded_names(self) -> list[str]:
        return [_folded(path.rpartition("/")[2]) for path in self.paths]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {path: row for row, path in enumerate(self.paths)}

    @cached_property
    def _names(self) -> dict[str, list[int]]:
        return _index(self._folded_names)

    @cached_property
    def _stems(self) -> dict[str, list[int]]:
        return _index(map(_stem, self._folded_names))

    @cached_property
    def _numbers(self) -> dict[str, list[int]]:
        numbers = (_NUMBER.findall(name.rpartition(".")[0] or name) for name in self._folded_names)
        return _index(each[-1].lstrip("0") if each else "none" for each in numbers)


def _index(keys: Iterable[str]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        index.setdefault(key, []).append(row)
    return index


def _fit(beside: str, folder: str, cell_folder: str, row_split: int) -> _Fit:
    """Of a picture in `folder`, for a cell whose path names `cell_folder`."""
    shared = 0
    ours, theirs = _folded(folder).split("/"), _folded(cell_folder).split("/")
    while cell_folder and ours and theirs and ours.pop() == theirs.pop():
        shared += 1
    claimed = split_of_folder(cell_folder) if row_split == UNSPLIT else row_split
    actual = split_of_folder(folder)
    # Validation rows often name files in `train/`, so only the test's side is ruled out.
    is_possible = UNSPLIT in (claimed, actual) or (claimed == TEST) == (actual == TEST)
    in_the_rows_split = is_possible + (claimed == actual)
    return _Fit(shared if cell_folder else 1, f"{folder}/".startswith(beside), in_the_rows_split)


def _folded(name: str) -> str:
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).lower()


def _stem(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.lower() in PICTURE_SUFFIXES else name
