"""The test images that a run's model must not be asked about. Asking changes no split."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.families import has_keypoints
from imgtui.engine.dataset.groups import keys_of
from imgtui.engine.dataset.manifest import TEST, Manifest
from imgtui.engine.dataset.scan import scan_dataset
from imgtui.engine.errors import InputError
from imgtui.engine.holdout import ledger
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.holdout.looks import ledger_folder
from imgtui.engine.holdout.predicted import PredictedImages
from imgtui.engine.holdout.stored_split import ENTRY, StoredSplit, splits_folder
from imgtui.engine.images.inputs import Decoded
from imgtui.engine.images.related.links import RelativeIndex
from imgtui.engine.images.related.store import kept_descriptions
from imgtui.engine.images.signatures import SIGNATURE, SignatureIndex
from imgtui.engine.progress import no_progress

# In nanoseconds. File systems round their times down, and a file server's clock may lag.
CLOCK_SLACK = 2 * 10**9


class Seal:
    """What is withheld at one moment."""

    def __init__(
        self, withheld: Array, entries: Array, usual_widths: Array, record: Callable[[Array], None] | None
    ) -> None:
        """`entries` has what the dataset's splits remember. `record` is told of the new pictures that are shown."""
        self._withheld = SignatureIndex(withheld)
        self._in_dataset = SignatureIndex(entries["signature"])
        self._learned = SignatureIndex(entries["signature"][entries["used"] & (entries["split"] != TEST)])
        self._usual_widths = usual_widths
        self._record = record

    @property
    def needs_descriptions(self) -> bool:
        return self._relatives is not None

    def admit(self, chunks: list[Decoded]) -> Array:
        """Which of the pictures may be answered for. Those are recorded as predicted."""
        signatures = np.concatenate([chunk.signatures for chunk in chunks])
        facts = np.concatenate([chunk.facts for chunk in chunks])
        resized = ~has_keypoints(facts) & ~np.isin(facts["width"], self._usual_widths)
        is_open = self._withheld.find_copy(signatures, may_be_shrunk=resized) < 0
        if self._relatives:
            descriptions = np.concatenate([chunk.descriptions for chunk in chunks])
            rows = np.flatnonzero(is_open & (self._learned.find_same(signatures) < 0))
            if len(rows):
                is_open[rows[self._relatives.sure_pairs(descriptions[rows])[:, 0]]] = False
        if self._record:
            shown = signatures[is_open & (facts["width"] > 0)]
            self._record(shown[self._in_dataset.find_same(shown) < 0])
        return is_open

    @cached_property
    def _relatives(self) -> RelativeIndex | None:
        if not len(self._withheld.signatures):
            return None
        described, descriptions = kept_descriptions().existing(np.unique(self._withheld.signatures["file"]))
        return RelativeIndex(descriptions) if described.any() else None


class SealedImages:
    """The test images of a dataset, wherever it has lain, that this run has not been tested on."""

    def __init__(self, run_id: str, lineage: str, classes: list[str], at_training: Manifest | None) -> None:
        """`at_training` stands in for a split that this home does not have."""
        self._run_id = run_id
        self._lineage = lineage
        self._classes = classes
        self._at_training = at_training
        self._predicted = PredictedImages.of(lineage)
        self._seal: Seal | None = None
        self._watched: list[str] = []
        self._change_times: list[int] | None = None

    def current(self) -> Seal:
        """The dataset is read again only if it has changed, since that takes as long as many predictions."""
        if not self._seal or self._change_times != [_changed_at(path) for path in self._watched]:
            began = time.time_ns()
            self._seal = self._read()
            times = [_changed_at(path) for path in self._watched]
            # What changed during the reading may have been missed.
            self._change_times = times if max(times) < began - CLOCK_SLACK else None
        return self._seal

    def _read(self) -> Seal:
        self._watched = [str(splits_folder()), str(ledger_folder()), *map(str, ledger_folder().glob("*/"))]
        splits = [StoredSplit.load(known.file) for known in known_datasets(self._lineage, all_or_error=True)]
        entries = np.concatenate([np.zeros(0, ENTRY), *(stored.entries for stored in splits)])
        sealed, widths = [entries["signature"][entries["split"] == TEST]], [np.zeros(0, np.int64)]
        for stored in splits:
            signatures, their_widths = self._sealed_in_folder(stored)
            sealed.append(signatures)
            widths.append(their_widths)
        if not splits and self._at_training:
            sealed.append(self._at_training.only(TEST).signatures)

        # Test images from other folders, unless they have since been given to the dataset to learn from.
        looks = ledger.read_looks()
        unsealed = SignatureIndex(entries["signature"][entries["split"] != TEST])
        for scored in (look.result.manifest.signatures for look in looks if look.is_about(self._classes)):
            sealed.append(scored[unsealed.find_same(scored) < 0])

        withheld = np.concatenate(sealed)
        withheld = withheld[np.unique(withheld["file"], return_index=True)[1]]
        own_looks = [look for look in looks if look.run == self._run_id]
        withheld = withheld[ledger.count_looks(withheld, own_looks) == 0]
        record = partial(self._predicted.add, classes=self._classes) if splits else None
        return Seal(withheld, entries, np.concatenate(widths), record)

    def _sealed_in_folder(self, stored: StoredSplit) -> tuple[Array, Array]:
        """The signatures of files that have become test images since the split was saved, and the pictures' widths.

        A file does so by entering a test folder, by joining a sealed group, or by taking a sealed file's place.
        """
        self._watched.append(str(stored.root))
        with contextlib.suppress(InputError, OSError):  # It may be gone, and then its last state holds.
            # No relatives are looked for here, so no picture needs describing.
            scanned = scan_dataset(stored.root, replace(stored.options, copies="exact"), no_progress)
            readable = np.delete(np.arange(len(scanned.metadata)), list(scanned.errors))
            all_paths = [file.path for file in scanned.labelled.files]
            paths = [all_paths[row] for row in readable.tolist()]
            metadata = scanned.metadata[readable]
            entries, is_new = stored.entries_for(paths, metadata["signature"])
            is_sealed = entries["split"] == TEST
            keys = np.array([key or "" for key in keys_of(all_paths, scanned.labelled.columns, stored.options)])
            keys = keys[readable]
            is_sealed |= is_new & (keys != "") & np.isin(keys, keys[is_sealed])
            is_sealed |= (np.array(scanned.labelled.folder_splits)[readable] == TEST) & ~entries["retired"]

            may_be_overwritten = [paths[row] for row in np.flatnonzero(is_sealed).tolist()]
            may_be_overwritten += [all_paths[row] for row in scanned.errors]
            self._watched += [str(stored.root / path) for path in scanned.labelled.sources]
            self._watched += [f"{stored.root}/{path}" for path in may_be_overwritten]
            signatures = entries["signature"][is_sealed]
            signatures["match_radius"] = np.median(stored.signatures["match_radius"])
            unrecorded = ~np.isin(signatures["file"], stored.sealed_signatures()["file"])
            return signatures[unrecorded], np.unique(metadata["facts"]["width"][~is_new])
        return np.zeros(0, SIGNATURE), np.zeros(0, np.int64)


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116 (a Path would triple the cost)
    except OSError:
        return 0
