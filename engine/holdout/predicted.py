"""The pictures that have been shown with a prediction. Whoever labels them later may be copying the model."""

import errno
import os
from functools import cached_property
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.dataset.labels import ClassNames
from imgtui.engine.images.row_cache import RowCache
from imgtui.engine.images.signatures import SIGNATURE, SignatureIndex


class PredictedImages:
    """Those that the models of one dataset have answered for."""

    def __init__(self, name: str) -> None:
        self._rows = RowCache(name, (), SIGNATURE, _folder())
        self._classes_file = _folder() / f"{name}.json"

    @classmethod
    def of(cls, lineage: str) -> "PredictedImages":
        return cls(storage.name_for(lineage))

    def add(self, signatures: Array, classes: list[str]) -> None:
        is_new = np.array([key not in self._keys for key in signatures["pixels"].tolist()], bool)
        new = signatures[is_new]
        if not len(new):
            return
        if not self._classes_file.exists():
            storage.write_document(self._classes_file, {"classes": classes})
        if not self._rows.add(new["pixels"], new):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(_folder()))
        self._keys.update(new["pixels"].tolist())

    def among(self, signatures: Array) -> Array:
        """Which of these pictures, or of their copies, have been shown."""
        if not len(signatures) or not len(keys := self._rows.keys()):
            return np.zeros(len(signatures), bool)
        intact, rows = self._rows.existing(keys)
        shown = SignatureIndex(rows[np.arange(intact.sum())])
        return shown.find_copy(signatures, may_be_shrunk=False) >= 0

    @cached_property
    def _keys(self) -> set[int]:
        return set(self._rows.keys().tolist())


def predicted_by_others(signatures: Array, lineage: str, classes: list[str]) -> Array:
    """Which pictures have been shown by a model of another dataset with these classes."""
    shown = np.zeros(len(signatures), bool)
    for file in _folder().glob("*.json") if len(signatures) else ():
        if file.stem != storage.name_for(lineage) and ClassNames(storage.read_document(file)["classes"]).include_most(
            classes
        ):
            shown |= PredictedImages(file.stem).among(signatures)
    return shown


def _folder() -> Path:
    return storage.home() / "predicted"
