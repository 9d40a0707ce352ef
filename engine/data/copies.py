"""Which images of a dataset are near-copies of each other, and which belong to one group."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.images import Array, components
from imgtui.engine.data.prints import digest
from imgtui.engine.data.sketches import near_pairs, reaches, vectors
from imgtui.engine.errors import DamagedError

NO_PAIRS = np.empty((0, 2), np.int64)


@dataclass(frozen=True)
class Copies:
    reach: Array
    # Near-copies under one label, which must stay on one side of the split.
    pairs: Array
    # Near-copies under different labels. The difference may be the very thing to learn, so they are only flagged.
    conflicts: Array
    # Images so like much of their class that likeness is no sign of copying.
    crowded: Array


def find_copies(root: Path, prints: Array, labels: Array, *, near: bool) -> Copies:
    """Without `near` there are no pairs. Each picture still gets its reach, by which the ledger knows it."""
    if len(prints) < 2:
        return Copies(prints["reach"], NO_PAIRS, NO_PAIRS, np.zeros(len(prints), bool))
    memory = storage.cache() / "copies" / f"{storage.name_for(root, storage.CACHE_VERSION)}.zip"
    content = digest(prints["file"].tobytes() + labels.tobytes() + bytes([near]))
    with contextlib.suppress(DamagedError):
        header, columns = storage.read_table(memory)
        if header["content"] == content:
            return Copies(**columns)
    copies = _search(prints, labels, near=near)
    storage.write_table(memory, {"content": content}, vars(copies), durable=False)
    return copies


def _search(prints: Array, labels: Array, *, near: bool) -> Copies:
    points = vectors(prints)
    reach = reaches(points, len(np.unique(labels)))
    pairs = near_pairs(points, reach) if near else NO_PAIRS
    agree = labels[pairs[:, 0]] == labels[pairs[:, 1]]
    family = components(len(prints), pairs[agree])
    size = np.bincount(family)[family]
    share = size / np.bincount(labels)[labels]
    reach[((size > 12) & (share >= 1 / 3)) | ((size > 4) & (share > 3 / 4))] = 0
    kept = (reach[pairs] > 0).all(axis=1)
    return Copies(reach, pairs[kept & agree], pairs[kept & ~agree], (reach == 0) & prints["sketch"].any(axis=1) & near)


def group_keys(paths: Sequence[str], pattern: str | None) -> list[str | None]:
    """What --group-by captures in each file's name or, failing that, in its path."""
    if not pattern:
        return [None] * len(paths)
    search = re.compile(pattern).search
    matches = (search(path.rpartition("/")[2]) or search(path) for path in paths)
    return [match and "/".join(filter(None, match.groups()) if match.lastindex else [match[0]]) for match in matches]


def group_pairs(keys: Sequence[str | None], order: Array) -> Array:
    """Link each image to the first of its group, in this `order`."""
    first: dict[str, int] = {}
    pairs = [(first.setdefault(key, row), row) for row in order.tolist() if (key := keys[row]) is not None]
    return np.array([pair for pair in pairs if pair[0] != pair[1]], np.int64).reshape(-1, 2)
