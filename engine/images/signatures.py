"""Recognising a picture by its content. A signature holds hashes of the file and of its pixels, and a thumbnail."""

import hashlib
from functools import cached_property

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, find_last, in_slices
from imgtui.engine.images.near_copies import Thumbnails, near_pairs_between
from imgtui.engine.images.recognition import resaved_frames, shrunk_copies
from imgtui.engine.images.thumbnails import SIDE, Vectors

SIGNATURE = np.dtype(
    [
        ("file", "<u8"),
        ("pixels", "<u8"),
        # The file hash that its dataset first knew the picture by, before any edits.
        ("origin", "<u8"),
        # Another thumbnail within this distance is a near-copy. It is 0 where likeness is no sign of copying.
        ("match_radius", "<f4"),
        ("mean_colour", "u1", 3),
        ("thumbnail", "u1", SIDE**2),
    ]
)
HASHES = ("file", "pixels", "origin")
# Each takes 520 bytes. More known pictures than this are searched a part at a time.
MOST_THUMBNAILS_HELD = 2**18
# The same bytes, under the names that files have. Never extend it: old and new rows must concatenate.
STORED_SIGNATURE = np.dtype(
    [("file", "<u8"), ("pixels", "<u8"), ("origin", "<u8"), ("reach", "<f4"), ("tint", "u1", 3), ("sketch", "u1", 256)]
)


def content_hash(content: bytes | memoryview) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little")


class SignatureIndex:
    """Known pictures, to recognise others by."""

    def __init__(self, signatures: Array) -> None:
        self.signatures = signatures

    def find_same(self, signatures: Array) -> Array:
        """For each signature, the position of a known picture with the same bytes, pixels or origin, or -1."""
        found = np.full(len(signatures), -1)
        for name in HASHES:
            unmatched = np.flatnonzero(found < 0)
            if len(unmatched):
                found[unmatched] = find_last(signatures[name][unmatched], self.signatures[name])
        return found

    def near_pairs(self, signatures: Array) -> Array:
        """Pairs of a position in `signatures` and that of a known near-copy."""
        if not len(signatures) or not len(self.signatures):
            return NO_PAIRS
        queries = _thumbnails_of(signatures)
        if len(self.signatures) <= MOST_THUMBNAILS_HELD:
            return near_pairs_between(queries, self._thumbnails)
        return np.concatenate(
            [
                near_pairs_between(queries, _thumbnails_of(self.signatures[part])) + np.array([0, part.start])
                for part in in_slices(len(self.signatures), MOST_THUMBNAILS_HELD)
            ]
        )

    def find_copy(self, signatures: Array, *, may_be_shrunk: Array | bool = True) -> Array:
        """For each signature, the position of a known picture of which it is a copy of any kind, or -1.

        The search for shrunk copies is slow, so `may_be_shrunk` can limit it to some of the signatures.
        """
        found = self.find_same(signatures)
        unmatched = np.flatnonzero(found < 0)
        pairs = self.near_pairs(signatures[unmatched])
        found[unmatched[pairs[:, 0]]] = pairs[:, 1]
        for search, worth_trying in ((resaved_frames, True), (shrunk_copies, may_be_shrunk)):
            unmatched = np.flatnonzero((found < 0) & worth_trying)
            if len(unmatched):
                found[unmatched] = search(signatures[unmatched], self.signatures)
        return found

    @cached_property
    def _thumbnails(self) -> Thumbnails:
        return _thumbnails_of(self.signatures)


def _thumbnails_of(signatures: Array) -> Thumbnails:
    return Thumbnails(Vectors(signatures), signatures["match_radius"])
