"""The test images that a run's model must not be asked about."""

import contextlib
import os
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imgtui.engine.data.dataset import open_dataset
from imgtui.engine.data.prints import Known
from imgtui.engine.data.split import StoredSplit, known_splits, splits_folder
from imgtui.engine.errors import InputError
from imgtui.engine.scoring import ledger

# File systems round their times down, and a file server's clock may lag.
CLOCK_SLACK = 2 * 10**9


class Sealed:
    """Those of a dataset, wherever it has lain, that this run has not been tested on. They may change at any time."""

    def __init__(self, run_id: str, lineage: str) -> None:
        self._run_id, self._lineage = run_id, lineage
        self._known: Known | None = None
        self._read_at = 0
        self._folders: dict[str, int | None] = {}

    def now(self, asked_about: Sequence[str]) -> Known:
        """The dataset is read again only if it has changed, since that takes as long as many predictions."""
        if (
            self._known is None
            or any(_changed_at(folder) != before for folder, before in self._folders.items())
            or self._any_overwritten(asked_about)
        ):
            self._known = self._read()
        return self._known

    def _any_overwritten(self, paths: Sequence[str]) -> bool:
        """Writing over a file leaves no sign on its folder."""
        folders = [path[: path.rfind("/") + 1] for path in paths]
        inside = {folder for folder in set(folders) if os.path.realpath(folder) in self._folders}
        times = (_changed_at(path) or 0 for path, folder in zip(paths, folders, strict=True) if folder in inside)
        return max(times, default=0) > self._read_at - CLOCK_SLACK

    def _read(self) -> Known:
        self._read_at, sealed = time.time_ns(), [StoredSplit(Path()).sealed()]
        folders = [splits_folder(), ledger.folder() / self._run_id]
        for file, header in known_splits():
            if header["lineage"] == self._lineage:
                folders.append(root := Path(header["root"]))
                with contextlib.suppress(InputError, OSError):  # It may be gone, and then its last state holds.
                    folders += [root / folder for folder in open_dataset(root).folders]
                sealed.append(StoredSplit.load(file).sealed())
        self._folders = {folder: _changed_at(folder) for folder in map(os.path.realpath, folders)}
        prints = np.concatenate(sealed)
        return Known(prints[ledger.looks_at(prints, self._run_id) == 0])


def _changed_at(path: str) -> int | None:
    try:
        return Path(path).stat().st_ctime_ns
    except OSError:
        return None
