"""The pictures that have been shown with a prediction. Whoever labels them later may be copying the model."""

import errno
import os
from functools import cached_property
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.images.row_cache import RowCache
from imgtui.engine.images.signatures import SIGNATURE, SignatureIndex


class PredictedImages:
    """Those that the models of one dataset have answered for."""

    def __init__(self, lineage: str) -> None:
        self._rows = RowCache(storage.name_for(lineage), (), SIGNATURE, _folder())

    def add(self, signatures: Array) -> None:
        is_new = np.array([key not in self._keys for key in signatures["pixels"].tolist()], bool)
        new = signatures[is_new]
        if len(new) and not self._rows.add(new["pixels"], new):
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


def _folder() -> Path:
    return storage.home() / "predicted"
