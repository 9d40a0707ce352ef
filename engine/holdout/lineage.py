"""The datasets that have a stored split, and how a moved or copied folder inherits one."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.arrays import Array
from imgtui.engine.errors import DamagedError
from imgtui.engine.holdout.stored_split import StoredSplit, splits_folder
from imgtui.engine.images.signatures import SignatureIndex

INHERITING_SHARE = 0.9


@dataclass(frozen=True)
class KnownDataset:
    """The header of a stored split."""

    file: Path
    root: Path
    lineage: str
    images: int
    runs: int
    saved: float

    @classmethod
    def load(cls, file: Path) -> "KnownDataset":
        header = storage.read_header(file)
        return cls(file, Path(header["root"]), header["lineage"], header["images"], header["runs"], header["saved"])


def known_datasets(lineage: str | None = None) -> list[KnownDataset]:
    """All of them, or those of one lineage. The latest comes first."""
    found = []
    for file in splits_folder().glob("*.zip"):
        with contextlib.suppress(DamagedError):  # Opening that dataset reports it.
            found.append(KnownDataset.load(file))
    wanted = [known for known in found if lineage in (None, known.lineage)]
    return sorted(wanted, key=lambda known: -known.saved)


def has_runs(root: Path) -> bool:
    return any(known.runs for known in known_datasets() if known.root == root)


def inherited_split(root: Path, signatures: Array) -> StoredSplit | None:
    """The split of the known dataset that a new folder holds nearly all of."""
    here = SignatureIndex(signatures)
    best, most_shared = None, 0
    for known in known_datasets():
        needed = INHERITING_SHARE * known.images
        if len(signatures) >= needed and known.images > most_shared:
            candidate = StoredSplit.load(known.file)
            shared = int((here.find_same(candidate.signatures_inside()) >= 0).sum())
            if shared >= needed and shared > most_shared:
                best, most_shared = candidate, shared
    return best.moved_to(root) if best else None
