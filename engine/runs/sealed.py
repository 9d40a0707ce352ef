"""The test images that a run's model must not be asked about."""

import contextlib
import os
import time
from pathlib import Path

import numpy as np

from imgtui.engine.data.dataset import Dataset, open_dataset
from imgtui.engine.data.images import TEST
from imgtui.engine.data.prints import Known
from imgtui.engine.data.split import StoredSplit, known_splits, splits_folder
from imgtui.engine.errors import InputError
from imgtui.engine.scoring import ledger

# In nanoseconds. File systems round their times down, and a file server's clock may lag.
CLOCK_SLACK = 2 * 10**9


class Sealed:
    """Those of a dataset, wherever it has lain, that this run has not been tested on. They may change at any time."""

    def __init__(self, run_id: str, lineage: str) -> None:
        self._run_id, self._lineage = run_id, lineage
        self._known = Known(StoredSplit(Path()).sealed())
        self._watched: list[str] = []
        self._times: list[int] | None = None

    def now(self) -> Known:
        """The dataset is read again only if it has changed, since that takes as long as many predictions."""
        if self._times != list(map(_changed_at, self._watched)):
            began = time.time_ns()
            self._read()
            times = list(map(_changed_at, self._watched))
            # What changed during the reading may have been missed.
            self._times = times if max(times) < began - CLOCK_SLACK else None
        return self._known

    def _read(self) -> None:
        sealed, watched = [self._known.prints[:0]], [str(splits_folder()), str(ledger.folder() / self._run_id)]
        for file, header in known_splits():
            if header["lineage"] == self._lineage:
                watched.append(root := header["root"])
                with contextlib.suppress(InputError, OSError):  # It may be gone, and then its last state holds.
                    watched += [f"{root}/{path}" for path in _ways_in(open_dataset(root))]
                sealed.append(StoredSplit.load(file).sealed())
        prints = np.concatenate(sealed)
        self._known, self._watched = Known(prints[ledger.looks_at(prints, self._run_id) == 0]), watched


def _ways_in(dataset: Dataset) -> list[str]:
    """A picture can become sealed by entering a folder, or by being written over a file that is sealed or left out."""
    flagged = [path for problem in dataset.problems for path in problem.paths]
    return [*dataset.folders, *dataset.images.only(TEST).paths, *flagged]


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116 (a Path would triple the cost)
    except OSError:
        return 0
