"""The stored split: every image that a folder has held, and the split that it is in."""

import os
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array, in_batches
from imgtui.engine.dataset.manifest import TEST, UNSPLIT
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.images.signatures import SIGNATURE, STORED_SIGNATURE, SignatureIndex
from imgtui.engine.images.thumbnails import BLOCK, to_vectors

ENTRY = np.dtype(
    [
        ("signature", SIGNATURE),
        ("split", "i1"),
        # The split that its folder gave it, or UNSPLIT.
        ("folder_split", "i1"),
        ("present", "?"),
        # A run has trained or validated on it.
        ("used", "?"),
        # It was a test image, and is now for training wherever it lies.
        ("retired", "?"),
        # Hashes of class names, or 0: its label when a run first used it, and the one that imgtui suggested.
        ("first_label", "<u4"),
        ("suggested_label", "<u4"),
    ]
)
# The same bytes, under the names that files have. Never extend it: a later format adds a member to the table.
STORED_ENTRY = np.dtype(
    [
        ("print", STORED_SIGNATURE),
        ("split", "i1"),
        ("area", "i1"),
        ("present", "?"),
        ("used", "?"),
        ("retired", "?"),
        ("first_label", "<u4"),
        ("advised", "<u4"),
    ]
)
# A file that changes under its name is the same picture, edited, within this distance. Beyond it, it is replaced.
EDITED_DISTANCE = 0.5


@dataclass
class StoredSplit:
    root: Path
    lineage: str = field(default_factory=lambda: secrets.token_hex(8))
    options: SplitOptions = field(default_factory=SplitOptions)
    seed: int = 42
    runs: int = 0
    # Whether related pictures are known to be on one side. Format 1 looked only for near-copies.
    keeps_families: bool = True
    # The share of the pictures that a review had changed or removed at the last restart, which could seal none of them.
    passed_over: float = 0.0
    # One path and one ENTRY for each image.
    paths: list[str] = field(default_factory=list)
    entries: Array = field(default_factory=lambda: np.zeros(0, ENTRY))
    # The file hashes of the pictures that have their only label from imgtui.
    added: Array = field(default_factory=lambda: np.zeros(0, np.uint64))

    @classmethod
    def load(cls, file: Path) -> "StoredSplit":
        header, columns = storage.read_table(file)
        return cls(
            root=Path(header["root"]),
            lineage=header["lineage"],
            options=SplitOptions.from_json(header["options"]),
            seed=header["seed"],
            runs=header["runs"],
            keeps_families=header["format"] > 1 and header["keeps_families"],
            passed_over=header.get("passed_over", 0.0),
            paths=columns["paths"],
            entries=columns["entries"].view(ENTRY),
            added=columns.get("added", np.zeros(0, np.uint64)),
        )

    def save(self) -> None:
        header = {
            "root": str(self.root),
            "lineage": self.lineage,
            "options": self.options.to_json(),
            "seed": self.seed,
            "runs": self.runs,
            "keeps_families": self.keeps_families,
            "passed_over": self.passed_over,
            "images": int(self._is_inside().sum()),
            "saved": time.time(),
        }
        columns = {"paths": self.paths, "entries": self.entries.view(STORED_ENTRY), "added": self.added}
        storage.write_table(split_file(self.root), header, columns)

    @property
    def signatures(self) -> Array:
        return self.entries["signature"]

    def track(self, paths: Sequence[str], signatures: Array) -> Array:
        """Each image's position here, or -1: by content, then by path, then as a re-saved copy of one that is gone."""
        found = SignatureIndex(self.signatures).find_same(signatures)
        self._part_twins(paths, found)
        unmatched = np.flatnonzero(found < 0)
        gone = np.delete(np.arange(len(self.entries)), found[found >= 0])
        if not len(unmatched) or not len(gone):
            return found

        just_gone = gone[self.entries["present"][gone]].tolist()
        # Converting a file changes its suffix.
        by_path = {_without_suffix(self.paths[entry]): entry for entry in just_gone}
        by_path |= {self.paths[entry]: entry for entry in just_gone}
        for row in unmatched.tolist():
            found[row] = by_path.get(paths[row], by_path.get(_without_suffix(paths[row]), -1))

        unmatched = np.flatnonzero(found < 0)
        originals = SignatureIndex(self.signatures[gone]).find_copy(signatures[unmatched])
        found[unmatched[originals >= 0]] = gone[originals[originals >= 0]]
        return found

    def _part_twins(self, paths: Sequence[str], found: Array) -> None:
        """Under `--copies keep`, identical files may lie in two splits, and only their paths tell them apart."""
        if self.options.keeps_own_split_whole:
            pixel_hashes = self.signatures["pixels"].tolist()
            entry_of = {key: entry for entry, key in enumerate(zip(self.paths, pixel_hashes, strict=True))}
            for row in np.flatnonzero(found >= 0).tolist():
                found[row] = entry_of.get((paths[row], pixel_hashes[found[row]]), found[row])

    def entries_for(self, paths: Sequence[str], signatures: Array) -> tuple[Array, Array]:
        """An ENTRY for each image, with what is remembered of it, and which images have never been seen."""
        found = self.track(paths, signatures)
        entries = np.zeros(len(paths), ENTRY)
        entries["split"] = UNSPLIT
        origins = signatures["origin"].copy()
        for rows in in_batches(np.flatnonzero(found >= 0), BLOCK):
            entries[rows] = known = self.entries[found[rows]]
            old = known["signature"]
            changed = np.flatnonzero(old["file"] != signatures["file"][rows])
            distances = np.linalg.norm(to_vectors(old[changed]) - to_vectors(signatures[rows[changed]]), axis=1)
            replaced = changed[distances >= EDITED_DISTANCE]
            origins[np.delete(rows, replaced)] = np.delete(old["origin"], replaced)
        entries["signature"] = signatures
        entries["signature"]["origin"] = origins
        entries["present"] = True
        return entries, found < 0

    def update(self, paths: list[str], entries: Array) -> None:
        """Images that are gone stay on record, and get their old split back if they return."""
        gone = np.flatnonzero(~np.isin(self.signatures["file"], entries["signature"]["file"]))
        gone_entries = self.entries[gone]
        gone_entries["present"] = False
        self.paths = paths + [self.paths[entry] for entry in gone]
        self.entries = np.concatenate([entries, gone_entries]) if len(gone) else entries

    def signatures_inside(self) -> Array:
        """What the folder itself holds and labels, without a --test-dir that lies elsewhere."""
        return np.asarray(self.signatures[self._is_inside()])

    def _is_inside(self) -> Array:
        inside = np.array([not path.startswith("../") for path in self.paths], bool)
        return np.asarray(inside & self.entries["present"] & ~np.isin(self.signatures["file"], self.added))

    def sealed_signatures(self) -> Array:
        return np.asarray(self.signatures[self.entries["split"] == TEST])

    def moved_to(self, root: Path, paths: Sequence[str]) -> "StoredSplit":
        """A --test-dir that has moved along keeps its place beside the root. `paths` are the pictures there."""
        has_same_layout = 2 * len(set(self.paths).intersection(paths)) >= min(len(paths), len(self.paths))
        options = self.options if has_same_layout else self.options.for_another_layout()
        test_dir = self.options.test_dir
        if test_dir:
            moved_along = (root / os.path.relpath(test_dir, self.root)).resolve()
            if moved_along.is_dir():
                test_dir = str(moved_along)
        return replace(self, root=root, options=replace(options, test_dir=test_dir))


def splits_folder() -> Path:
    return storage.home() / "splits"


def split_file(root: Path) -> Path:
    return splits_folder() / f"{storage.name_for(root)}.zip"


def locked_split(root: Path) -> AbstractContextManager[None]:
    return storage.locked(split_file(root).with_suffix(".lock"))


@contextmanager
def changing_split(root: Path) -> Iterator[StoredSplit]:
    with locked_split(root):
        stored = StoredSplit.load(split_file(root))
        yield stored
        stored.save()


def _without_suffix(path: str) -> str:
    return path.rpartition(".")[0] or path
