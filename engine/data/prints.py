"""Recognising a picture by its content. A print holds hashes of the file and of its pixels, and a sketch."""

import hashlib

import numpy as np

from imgtui.engine.data.images import Array, find
from imgtui.engine.data.sketches import SIDE, pairs_between, vectors

PRINT = np.dtype(
    [
        ("file", "<u8"),
        ("pixels", "<u8"),
        # The file hash that its dataset first knew the picture by, before any edits.
        ("origin", "<u8"),
        ("reach", "<f4"),
        ("tint", "u1", 3),
        ("sketch", "u1", SIDE**2),
    ]
)
IDENTITIES = ("file", "pixels", "origin")


def digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


class Known:
    """Pictures to recognise others by."""

    def __init__(self, prints: Array) -> None:
        self.prints = prints
        self._points: Array | None = None

    def same(self, prints: Array) -> Array:
        """For each print, the position of a known picture with the same bytes, pixels or origin, or -1."""
        found = np.full(len(prints), -1)
        for key in IDENTITIES:
            if len(rows := np.flatnonzero(found < 0)):
                found[rows] = find(prints[key][rows], self.prints[key])
        return found

    def near(self, prints: Array) -> Array:
        """Pairs of a position in `prints` and that of a known near-copy."""
        if not len(prints) or not len(self.prints):
            return np.empty((0, 2), np.int64)
        if self._points is None:
            self._points = vectors(self.prints)
        return pairs_between(vectors(prints), prints["reach"], self._points, self.prints["reach"])

    def match(self, prints: Array) -> Array:
        """For each print, the position of a known picture of which it is a copy of any kind, or -1."""
        found = self.same(prints)
        unmatched = np.flatnonzero(found < 0)
        pairs = self.near(prints[unmatched])
        found[unmatched[pairs[:, 0]]] = pairs[:, 1]
        return found
