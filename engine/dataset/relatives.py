"""Which held-out images have a relative among the images that a run learned from, wherever each set lies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.crowds import LARGEST_PLAUSIBLE, discount_crowds
from imgtui.engine.dataset.families import has_keypoints, keypoint_links, name_pairs
from imgtui.engine.dataset.manifest import DISTINCT, RECORDED, Manifest
from imgtui.engine.dataset.sequences import taken_together
from imgtui.engine.images.related.description import FIRM, STRICT
from imgtui.engine.images.related.store import can_be_described
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.progress import Progress

# In a class with more than this share in a crowd, the others are only its outskirts.
MAX_CROWDED = 0.1


@dataclass(frozen=True)
class Relatives:
    # For each held-out image. What is sure is not counted as probable.
    sure: Array
    probable: Array
    # The share of all the images that could not be compared, because their files are gone.
    unchecked: float

    def take(self, chosen: Array) -> "Relatives":
        return Relatives(self.sure[chosen], self.probable[chosen], self.unchecked)


def recognisable(images: Manifest) -> Array:
    """Which images can be told by their keypoints. Those of a crowd would match whatever shares their backdrop."""
    in_a_crowd = (images.likeness != DISTINCT) | (np.bincount(images.groups)[images.groups] > LARGEST_PLAUSIBLE)
    crowded_share = np.bincount(images.labels, in_a_crowd) / np.maximum(np.bincount(images.labels), 1)
    return np.asarray(~in_a_crowd & (crowded_share[images.labels] < MAX_CROWDED) & has_keypoints(images.facts))


def find_identical(images: Manifest, among: Manifest) -> Array:
    return SignatureIndex(among.signatures).find_same(images.signatures) >= 0


def find_relatives(
    held_out: Manifest, held_out_root: Path, learned: Manifest, learned_root: Path, progress: Progress
) -> Relatives:
    """Both manifests have the same classes."""
    size = len(held_out)
    labels = np.concatenate([held_out.labels, learned.labels])
    likeness = np.concatenate([held_out.likeness, learned.likeness])

    def with_a_relative(pairs: Array) -> Array:
        """The pairs are of positions in both sets, the held-out images first."""
        first, second = np.sort(pairs, axis=1).T
        found = np.zeros(size, bool)
        found[first[(first < size) & (second >= size) & (labels[first] == labels[second])]] = True
        return found

    near = SignatureIndex(learned.signatures).near_pairs(held_out.signatures) + np.array([0, size])
    named = name_pairs(held_out.paths + learned.paths, labels)

    files = held_out.files(held_out_root) + learned.files(learned_root)
    file_hashes = np.concatenate([held_out.file_hashes, learned.file_hashes])
    facts = np.concatenate([held_out.facts, learned.facts])
    # Format 1 stored no sizes, so such images are taken to be like the others.
    sized = facts["width"] > 0
    large = np.where(sized, has_keypoints(facts), 2 * has_keypoints(facts).sum() >= sized.sum())
    wanted = np.flatnonzero(large & (likeness != RECORDED))
    comparable = np.zeros(len(files), bool)
    comparable[wanted] = can_be_described([files[row] for row in wanted], file_hashes[wanted])
    links = keypoint_links(learned_root, files, file_hashes, comparable, progress, remember=False)
    strengths, _ = discount_crowds(links.pairs, links.strengths, labels)
    strengths[(likeness[links.pairs] != DISTINCT).any(axis=1) & (strengths < STRICT)] = 0

    # A firm link is enough to keep an image out of one test, unless a crowd has put it in doubt.
    is_enough = (strengths >= FIRM) & (strengths == links.strengths)
    sure = find_identical(held_out, learned) | with_a_relative(np.concatenate([near, named, links.pairs[is_enough]]))
    bursts = connected_components(len(files), taken_together(facts, labels))
    probable = (with_a_relative(links.pairs[strengths >= FIRM]) | np.isin(bursts[:size], bursts[size:])) & ~sure
    return Relatives(sure, probable, (len(wanted) - comparable.sum()) / max(len(files), 1))
