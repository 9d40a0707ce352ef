"""The stored split: every image that a folder has held, and the side that it is on."""

import os
import secrets
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.deal import UNDEALT
from imgtui.engine.data.images import TEST, Array
from imgtui.engine.data.prints import PRINT, Known
from imgtui.engine.data.sketches import vectors
from imgtui.engine.errors import DamagedError

ENTRY = np.dtype(
    [
        ("print", PRINT),
        ("split", "i1"),
        # Where its folder put it.
        ("area", "i1"),
        ("present", "?"),
        # A run has trained or validated on it.
        ("used", "?"),
        # It was a test image, and is now for training wherever it lies.
        ("retired", "?"),
        # Hashes of class names, or 0: its label when a run first used it, and the one that imgtui suggested.
        ("first_label", "<u4"),
        ("advised", "<u4"),
    ]
)
INHERITING_SHARE = 0.9
# A file that changes under its name is the same picture, edited, within this distance. Beyond it, it is replaced.
EDITED_DISTANCE = 0.5


@dataclass(frozen=True)
class SplitOptions:
    val_fraction: float = 0.2
    test_fraction: float = 0.2
    group_by: str | None = None
    copies: str = "near"
    test_dir: str | None = None

    def unusual(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(SplitOptions(), name)}

    def redealt_by(self, given: Mapping[str, Any]) -> list[str]:
        """The given options that could only take effect in a new deal."""
        dealing = ("val_fraction", "test_fraction", "group_by")
        return [name for name in dealing if name in given and given[name] != getattr(self, name)]


@dataclass
class StoredSplit:
    root: Path
    # Shared by a folder and the moved or copied folders that inherit its split.
    lineage: str = field(default_factory=lambda: secrets.token_hex(8))
    options: SplitOptions = field(default_factory=SplitOptions)
    seed: int = 42
    runs: int = 0
    paths: list[str] = field(default_factory=list)
    entries: Array = field(default_factory=lambda: np.zeros(0, ENTRY))

    @staticmethod
    def file_for(root: Path) -> Path:
        return splits_folder() / f"{storage.name_for(root)}.zip"

    @classmethod
    def load(cls, file: Path) -> "StoredSplit":
        header, columns = storage.read_table(file)
        options = SplitOptions(**header["options"])
        return cls(Path(header["root"]), header["lineage"], options, header["seed"], header["runs"], **columns)

    def save(self) -> None:
        header = {"root": str(self.root), "lineage": self.lineage, "options": asdict(self.options), "seed": self.seed}
        header |= {"runs": self.runs, "images": len(self.inside()), "saved": time.time()}
        storage.write_table(self.file_for(self.root), header, {"paths": self.paths, "entries": self.entries})

    def recognise(self, paths: Sequence[str], prints: Array) -> Array:
        """The entry for each image, or -1: by content, then by path, then as a re-saved copy of one that is gone."""
        found = Known(self.entries["print"]).same(prints)
        new = np.flatnonzero(found < 0)
        gone = np.setdiff1d(np.arange(len(self.entries)), found) if len(new) else new
        lately = gone[self.entries["present"][gone]].tolist()
        # Converting a file changes its suffix.
        by_path = {self.paths[entry].rpartition(".")[0]: entry for entry in lately}
        by_path |= {self.paths[entry]: entry for entry in lately}
        found[new] = [
            by_path.get(paths[row], by_path.get(paths[row].rpartition(".")[0] or ".", -1)) for row in new.tolist()
        ]
        new = np.flatnonzero(found < 0)
        pairs = Known(self.entries["print"][gone]).near(prints[new])
        found[new[pairs[:, 0]]] = gone[pairs[:, 1]]
        return found

    def recall(self, paths: Sequence[str], prints: Array) -> Array:
        """An entry for each image, with what is remembered of it."""
        found = self.recognise(paths, prints)
        entries = np.zeros(len(paths), ENTRY)
        entries["split"] = UNDEALT
        entries[found >= 0] = self.entries[found[found >= 0]]
        old = entries["print"].copy()
        entries["print"], entries["present"] = prints, True
        changed = np.flatnonzero((found >= 0) & (old["file"] != prints["file"]))
        same = found >= 0
        same[changed] = np.linalg.norm(vectors(old[changed]) - vectors(prints[changed]), axis=1) < EDITED_DISTANCE
        entries["print"]["origin"][same] = old["origin"][same]
        return entries

    def update(self, paths: list[str], entries: Array) -> None:
        """Images that are gone stay on record, and get their old split back if they return."""
        gone = np.flatnonzero(~np.isin(self.entries["print"]["file"], entries["print"]["file"]))
        kept = self.entries[gone]
        kept["present"] = False
        self.paths, self.entries = paths + [self.paths[entry] for entry in gone], np.concatenate([entries, kept])

    def forget_deal(self) -> None:
        self.entries["split"] = UNDEALT

    def inside(self) -> Array:
        """The prints of what the folder itself holds, without a --test-dir that lies elsewhere."""
        within = np.array([not path.startswith("../") for path in self.paths], bool)
        return np.asarray(self.entries["print"][self.entries["present"] & within])

    def moved_to(self, root: Path) -> "StoredSplit":
        """A --test-dir that has moved along keeps its place beside the root."""
        test_dir = self.options.test_dir
        if test_dir and (along := (root / os.path.relpath(test_dir, self.root)).resolve()).is_dir():
            test_dir = str(along)
        return replace(self, root=root, options=replace(self.options, test_dir=test_dir))

    def sealed(self) -> Array:
        return np.asarray(self.entries["print"][self.entries["split"] == TEST])


def splits_folder() -> Path:
    return storage.home() / "splits"


def label_hashes(classes: Sequence[str]) -> Array:
    return np.array([zlib.crc32(name.encode()) | 1 for name in classes], "<u4")


def known_splits() -> Iterator[tuple[Path, dict[str, Any]]]:
    """The file and header of each stored split, latest first."""
    found = []
    for file in splits_folder().glob("*.zip"):
        try:
            found.append((file, storage.read_header(file)))
        except DamagedError:  # Opening that dataset reports it.
            continue
    return iter(sorted(found, key=lambda item: -item[1]["saved"]))


def has_runs(root: Path) -> bool:
    return any(header["runs"] for file, header in known_splits() if file == StoredSplit.file_for(root))


def inherited_split(root: Path, prints: Array) -> StoredSplit | None:
    """The split of the known dataset that a new folder holds nearly all of."""
    here, best, most = Known(prints), None, 0
    for file, header in known_splits():
        if len(prints) >= INHERITING_SHARE * header["images"] and header["images"] > most:
            candidate = StoredSplit.load(file)
            held = int((here.same(candidate.inside()) >= 0).sum())
            if held >= INHERITING_SHARE * header["images"] and held > most:
                best, most = candidate, held
    return best and best.moved_to(root)
