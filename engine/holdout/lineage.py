"""The datasets that have a stored split, and what a copy, a part or a moved folder inherits from them."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.dataset.crowds import LARGEST_PLAUSIBLE
from imgtui.engine.dataset.manifest import TEST, UNSPLIT, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.scan import ScannedFolder
from imgtui.engine.errors import DamagedError
from imgtui.engine.holdout.stored_split import StoredSplit, splits_folder
from imgtui.engine.images.related.links import RelativeIndex
from imgtui.engine.images.related.store import kept_descriptions, load_descriptions
from imgtui.engine.images.signatures import SignatureIndex

INHERITING_SHARE = 0.9
# So many images show whether a full search for altered copies is worth its time.
SAMPLE = 256


@dataclass(frozen=True)
class KnownDataset:
    """The header of a stored split."""

    file: Path
    root: Path
    lineage: str
    images: int
    runs: int
    saved: float
    options: SplitOptions

    @classmethod
    def load(cls, file: Path) -> "KnownDataset":
        header = storage.read_header(file)
        root, options = Path(header["root"]), SplitOptions.from_json(header["options"])
        return cls(file, root, header["lineage"], header["images"], header["runs"], header["saved"], options)


def known_datasets(lineage: str | None = None, *, all_or_error: bool = False) -> list[KnownDataset]:
    """All of them, or those of one lineage. The latest comes first.

    A damaged split does not say whose it is, so whatever must respect every seal asks for `all_or_error`.
    """
    found = []
    for file in splits_folder().glob("*.zip"):
        try:
            found.append(KnownDataset.load(file))
        except DamagedError as error:
            if all_or_error:
                raise DamagedError(f"imgtui cannot tell which images are sealed: {error}") from error
    wanted = [known for known in found if lineage in (None, known.lineage)]
    return sorted(wanted, key=lambda known: -known.saved)


def has_runs(root: Path) -> bool:
    return any(known.runs for known in known_datasets() if known.root == root)


def inherited_split(root: Path, scanned: ScannedFolder) -> StoredSplit | None:
    """The split of the known dataset that a new folder holds nearly all of."""
    signatures = scanned.metadata["signature"]
    here = SignatureIndex(signatures)
    best, most_shared = None, 0
    for known in known_datasets(all_or_error=True):
        needed = INHERITING_SHARE * known.images
        if len(signatures) >= needed and known.images > most_shared:
            candidate = StoredSplit.load(known.file)
            shared = int((here.find_same(candidate.signatures_inside()) >= 0).sum())
            if shared >= needed and shared > most_shared:
                best, most_shared = candidate, shared
    return best.moved_to(root, [file.path for file in scanned.labelled.files]) if best else None


def splits_elsewhere(stored: StoredSplit, images: Manifest, never_seen: Array, recognisable: Array) -> Array:
    """For images without a split, the one that another dataset has given them, or UNSPLIT.

    What is sealed anywhere stays sealed, and copies of one dataset agree on every split. An image that has been seen
    here lost its split through a change of options, and only the seal of a dataset that has runs outweighs that.
    """
    signatures = images.signatures
    splits = np.full(len(signatures), UNSPLIT)
    here = SignatureIndex(signatures)
    for known in known_datasets():
        is_a_copy = known.lineage == stored.lineage
        bound = never_seen | (known.runs > 0 and not is_a_copy)
        if known.root == stored.root or not bound.any():
            continue
        with contextlib.suppress(DamagedError):  # Opening that dataset reports it.
            entries = StoredSplit.load(known.file).entries
            entries = entries[entries["split"] != UNSPLIT if is_a_copy else entries["split"] == TEST]
            there = SignatureIndex(entries["signature"])
            found = there.find_same(signatures)
            if is_a_copy or len(here.near_pairs(entries["signature"][:: len(entries) // SAMPLE + 1])):
                found = there.find_copy(signatures, may_be_shrunk=False)
            rows = np.flatnonzero(bound & (found >= 0))
            splits[rows] = np.maximum(splits[rows], entries["split"][found[rows]])
            if not is_a_copy:
                rows = np.flatnonzero(bound & recognisable & (splits == UNSPLIT))
                splits[rows[_relatives_of(entries["signature"], images.take(rows), stored.root)]] = TEST
    return splits


def _relatives_of(sealed: Array, images: Manifest, root: Path) -> Array:
    """The positions of the images that are sure relatives of the sealed ones, as in a cropped copy of a dataset."""
    none = np.zeros(0, np.int64)
    described, descriptions = kept_descriptions().existing(sealed["file"])
    if not len(images) or not described.any():
        return none
    index, queries = RelativeIndex(descriptions), load_descriptions(images.files(root), images.file_hashes)
    if not len(index.sure_pairs(queries[np.arange(len(images))[:: len(images) // SAMPLE + 1]])):
        return none
    pairs = index.sure_pairs(queries)
    # What matches so many is a backdrop.
    return np.unique(pairs[np.bincount(pairs[:, 1])[pairs[:, 1]] <= LARGEST_PLAUSIBLE, 0])
