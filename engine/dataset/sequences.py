"""Pictures that follow each other: the frames of a clip or a recording, and shots that were taken together."""

import re
from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, connected_components, in_batches, rows_of_each
from imgtui.engine.dataset.crowds import dominates_its_class
from imgtui.engine.dataset.manifest import RECORDED, TRAIN, Manifest
from imgtui.engine.images.related.description import FIRM
from imgtui.engine.images.related.links import Links
from imgtui.engine.images.thumbnails import BLOCK, CROWDED_DISTANCE, Vectors, squared_distances

MIN_FRAMES = 20
# As shares of the distance between two frames at random. If the usual step from one file to the next is below the
# first, the files are in sequence, and a step above the second is a cut.
SEQUENCE_STEP, CUT_STEP = 0.6, 0.8
# A still scene is this much nearer to itself than to any other class.
STILL_SCENE = 0.3
# From this distance on, two thumbnails have little in common.
OTHER_BACKDROP = 0.9
# A family with this share of its pictures in one class does not come from a backdrop that the classes share.
OWN_SCENE = 0.9
RUNS_PER_RECORDING = 10
# The seconds between two shots of one subject. The longest is taken that leaves a class in enough parts to split.
PAUSES = (60, 15, 4)
MAX_SHARE_TAKEN_TOGETHER = 0.2


@dataclass(frozen=True)
class Sequences:
    # For each picture, whether it is a frame of a recording that makes up most of its class.
    recorded: Array
    # Links that cut each recording into runs of neighbouring frames, and links along shorter clips.
    runs: Array
    clips: Array

    def without(self, pictures: Array) -> "Sequences":
        runs, clips = (pairs[~pictures[pairs].any(axis=1)] for pairs in (self.runs, self.clips))
        return Sequences(self.recorded & ~pictures, runs, clips)


def find_sequences(
    paths: list[str], facts: Array, vectors: Vectors, labels: Array, folder_splits: Array, links: Links
) -> Sequences:
    """`links` has every pair that looks related, before any is doubted."""
    parts = labels * 3 + np.maximum(folder_splits, TRAIN)  # Each class, in each of the user's splits.
    orders = [_in_order(rows, paths, facts) for rows in rows_of_each(parts) if len(rows) >= MIN_FRAMES]
    spreads = [_spread(order, vectors) for order in orders]
    clips = [_clip_links(order, vectors, spread) for order, spread in zip(orders, spreads, strict=True)]
    all_clips = np.concatenate([NO_PAIRS, *clips])
    families = connected_components(len(paths), np.concatenate([links.pairs, all_clips]))
    dominant = dominates_its_class(families, parts)
    # A large family can fill a small val/ or test/ folder. Nothing is dealt from there, so it can stay a family.
    blocks_a_split = (folder_splits <= TRAIN) | dominates_its_class(families, labels)
    has_own_scene = blocks_a_split & _has_own_scene(families, labels)

    recordings, on_a_shared_backdrop = [], []
    for order, spread, clip in zip(orders, spreads, clips, strict=True):
        distance = _distance_to_other_classes(order, vectors, labels) if spread < CROWDED_DISTANCE else 0
        if spread >= STILL_SCENE * distance:
            recordings.append(order[dominant[order] & (has_own_scene[order] | (len(clip) > 0))])
        elif distance >= OTHER_BACKDROP:
            recordings.append(order)
        else:
            on_a_shared_backdrop.append(order)
    # Beside classes that vary, a still one is a fixed camera's view of nothing wrong.
    if len(np.unique(labels[np.concatenate([np.zeros(0, int), *recordings, *on_a_shared_backdrop])])) > labels.max():
        recordings += on_a_shared_backdrop

    recorded = np.zeros(len(paths), bool)
    runs = [NO_PAIRS]
    for frames in filter(len, recordings):
        runs += map(_chain, np.array_split(frames, RUNS_PER_RECORDING))
        # The user may have put some frames of the same recording into another split.
        others = np.flatnonzero((labels == labels[frames[0]]) & (parts != parts[frames[0]]))
        recorded[frames] = True
        recorded[others[_among_the_frames(others, vectors, frames, vectors)]] = True

    # Too few to be judged as a sequence, the pictures of a class may still all have one source.
    sources = connected_components(len(paths), links.pairs[links.strengths >= FIRM])
    recorded |= (
        dominates_its_class(sources, labels) & _has_own_scene(sources, labels) & _has_own_scene(families, labels)
    )
    return Sequences(recorded, np.concatenate(runs), all_clips)


def continues_a_recording(images: Manifest, learned: Manifest) -> Array:
    """Which images are further frames of a recording that was learned from. Both have the same classes."""
    found = np.zeros(len(images), bool)
    for label in np.unique(learned.labels[learned.likeness == RECORDED]):
        frames = np.flatnonzero((learned.labels == label) & (learned.likeness == RECORDED))
        rows = np.flatnonzero(images.labels == label)
        found[rows] = _among_the_frames(rows, Vectors(images.signatures), frames, Vectors(learned.signatures))
    return found


def taken_together(facts: Array, labels: Array) -> Array:
    """Links between pictures of one class that one camera took one shortly after the other."""
    links = [NO_PAIRS]
    timed = np.flatnonzero((facts["taken"] > 0) & (facts["camera"] != b""))
    class_sizes = np.bincount(labels)
    for positions in rows_of_each(labels[timed]):
        rows = timed[positions]
        rows = rows[np.lexsort((facts["taken"][rows], facts["camera"][rows]))]
        same_camera = facts["camera"][rows[1:]] == facts["camera"][rows[:-1]]
        for pause in PAUSES:
            follows = same_camera & (np.diff(facts["taken"][rows]) <= pause)
            longest = np.bincount(np.cumsum(np.concatenate([[True], ~follows]))).max()
            if longest <= MAX_SHARE_TAKEN_TOGETHER * class_sizes[labels[rows[0]]]:
                links.append(_chain(rows)[follows])
                break
    return np.concatenate(links)


def _in_order(rows: Array, paths: list[str], facts: Array) -> Array:
    """By time if all have one, and then by name, with 2.jpg before 10.jpg."""
    by_name = np.array(sorted(rows.tolist(), key=lambda row: re.sub(r"\d+", _padded, paths[row])))
    taken = facts["taken"][by_name]
    return np.asarray(by_name[np.argsort(taken, kind="stable")]) if taken.all() else by_name


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)


def _chain(rows: Array) -> Array:
    return np.stack([rows[:-1], rows[1:]], axis=1)


def _spread(rows: Array, vectors: Vectors) -> float:
    """The usual distance between two of them at random."""
    sample = vectors[np.random.RandomState(0).permutation(rows)[:500]]
    return float(np.median(np.linalg.norm(np.diff(sample, axis=0), axis=1)))


def _clip_links(order: Array, vectors: Vectors, spread: float) -> Array:
    stretches = (order[start : start + BLOCK + 1] for start in range(0, len(order), BLOCK))
    steps = np.concatenate([np.linalg.norm(np.diff(vectors[rows], axis=0), axis=1) for rows in stretches])
    if np.median(steps) >= SEQUENCE_STEP * spread:
        return NO_PAIRS
    return np.asarray(_chain(order)[steps < CUT_STEP * spread])


def _has_own_scene(families: Array, labels: Array) -> Array:
    _, cell, cell_sizes = np.unique(families * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    return np.asarray(cell_sizes[cell] >= OWN_SCENE * np.bincount(families)[families])


def _among_the_frames(rows: Array, vectors: Vectors, frames: Array, frame_vectors: Vectors) -> Array:
    if len(frames) < 2 or not len(rows):
        return np.zeros(len(rows), bool)
    # Frames that vary as much as any pictures do would otherwise claim the whole class.
    limit = min(_spread(frames, frame_vectors), OTHER_BACKDROP)
    return np.asarray(_distance_to_nearest(rows, vectors, frames, frame_vectors) < limit)


def _distance_to_other_classes(rows: Array, vectors: Vectors, labels: Array) -> float:
    others = np.flatnonzero(labels != labels[rows[0]])
    return float(np.median(_distance_to_nearest(rows[:MIN_FRAMES], vectors, others, vectors))) if len(others) else 0


def _distance_to_nearest(rows: Array, vectors: Vectors, known: Array, known_vectors: Vectors) -> Array:
    sample = known_vectors[known[:: len(known) // 2000 + 1]]
    squared = [squared_distances(vectors[batch], sample).min(axis=1) for batch in in_batches(rows, BLOCK)]
    return np.asarray(np.sqrt(np.concatenate(squared).clip(0)))
