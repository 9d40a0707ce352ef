"""The test images that a run's model must not be asked about."""

import contextlib
import os
import time

import numpy as np

from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import TEST
from imgtui.engine.errors import InputError
from imgtui.engine.holdout import ledger
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.holdout.looks import ledger_folder
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.holdout.stored_split import StoredSplit, splits_folder
from imgtui.engine.images.signatures import SIGNATURE, SignatureIndex

# In nanoseconds. File systems round their times down, and a file server's clock may lag.
CLOCK_SLACK = 2 * 10**9


class SealedImages:
    """Those of a dataset, wherever it has lain, that this run has not been tested on. They may change at any time."""

    def __init__(self, run_id: str, lineage: str) -> None:
        self._run_id = run_id
        self._lineage = lineage
        self._index = SignatureIndex(np.zeros(0, SIGNATURE))
        self._watched: list[str] = []
        self._change_times: list[int] | None = None

    def current(self) -> SignatureIndex:
        """The dataset is read again only if it has changed, since that takes as long as many predictions."""
        if self._change_times != [_changed_at(path) for path in self._watched]:
            began = time.time_ns()
            self._read()
            times = [_changed_at(path) for path in self._watched]
            # What changed during the reading may have been missed.
            self._change_times = times if max(times) < began - CLOCK_SLACK else None
        return self._index

    def _read(self) -> None:
        sealed = [np.zeros(0, SIGNATURE)]
        watched = [str(splits_folder()), str(ledger_folder() / self._run_id)]
        for known in known_datasets(self._lineage):
            watched.append(str(known.root))
            with contextlib.suppress(InputError, OSError):  # It may be gone, and then its last state holds.
                # Opening it seals its share of any new pictures, before a prediction can show them.
                watched += [f"{known.root}/{path}" for path in _paths_to_watch(open_dataset(known.root))]
            sealed.append(StoredSplit.load(known.file).sealed_signatures())
        signatures = np.concatenate(sealed)
        self._index = SignatureIndex(signatures[ledger.count_looks(signatures, self._run_id) == 0])
        self._watched = watched


def _paths_to_watch(dataset: Dataset) -> list[str]:
    """A picture can become sealed by entering a folder, or by being written over a file that is sealed or left out."""
    flagged = [path for problem in dataset.problems for path in problem.paths]
    return [*dataset.folders, *dataset.manifest.only(TEST).paths, *flagged]


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116 (a Path would triple the cost)
    except OSError:
        return 0
