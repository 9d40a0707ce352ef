"""Pictures that follow each other: the frames of a clip or a recording, and shots that were taken together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array, connected_components
from imgtui.engine.dataset.crowds import dominates_its_class
from imgtui.engine.dataset.manifest import TRAIN
from imgtui.engine.images.thumbnails import CROWDED_DISTANCE, squared_distances

MIN_FRAMES = 20
# As shares of the distance between two frames at random. If the usual step from one file to the next is below the
# first, the files are in sequence, and a step above the second is a cut.
SEQUENCE_STEP, CUT_STEP = 0.6, 0.8
# A still scene is this much nearer to itself than to any other class.
STILL_SCENE = 0.3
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


def find_sequences(
    paths: list[str], facts: Array, vectors: Array, labels: Array, folder_splits: Array, links: Array
) -> Sequences:
    """`links` has every pair that looks related, before any is doubted."""
    parts = labels * 3 + np.maximum(folder_splits, TRAIN)  # Each class, in each of the user's splits.
    orders = [_in_order(rows, paths, facts) for rows in _rows_of_each(parts) if len(rows) >= MIN_FRAMES]
    spreads = [_spread(vectors[order]) for order in orders]
    clips = [_clip_links(order, vectors, spread) for order, spread in zip(orders, spreads, strict=True)]
    all_clips = np.concatenate([NO_PAIRS, *clips])
    families = connected_components(len(paths), np.concatenate([links, all_clips]))
    dominant = dominates_its_class(families, parts)
    family_labels = families * (labels.max() + 1) + labels
    _, cell, cell_sizes = np.unique(family_labels, return_inverse=True, return_counts=True)
    has_own_scene = cell_sizes[cell] >= OWN_SCENE * np.bincount(families)[families]

    recorded = np.zeros(len(paths), bool)
    runs = [NO_PAIRS]
    for order, spread, clip in zip(orders, spreads, clips, strict=True):
        if _is_a_still_scene(order, spread, vectors, labels):
            frames = order
        else:
            frames = order[dominant[order] & (has_own_scene[order] | (len(clip) > 0))]
        if len(frames):
            recorded[frames] = True
            runs += [_chain(run) for run in np.array_split(frames, RUNS_PER_RECORDING)]
            # The user may have put some frames of the same recording into another split.
            others = np.flatnonzero((labels == labels[frames[0]]) & (parts != parts[frames[0]]))
            recorded[others[_distance_to_nearest(vectors[others], vectors[frames]) < spread]] = True
    return Sequences(recorded, np.concatenate(runs), all_clips)


def taken_together(facts: Array, labels: Array) -> Array:
    """Links between pictures of one class that one camera took one shortly after the other."""
    links = [NO_PAIRS]
    timed = np.flatnonzero((facts["taken"] > 0) & (facts["camera"] != b""))
    class_sizes = np.bincount(labels)
    for positions in _rows_of_each(labels[timed]):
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


def _rows_of_each(numbers: Array) -> Iterator[Array]:
    order = np.argsort(numbers, kind="stable")
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)


def _in_order(rows: Array, paths: list[str], facts: Array) -> Array:
    """By time if all have one, and then by name, with 2.jpg before 10.jpg."""
    by_name = np.array(sorted(rows.tolist(), key=lambda row: re.sub(r"\d+", _padded, paths[row])))
    taken = facts["taken"][by_name]
    return np.asarray(by_name[np.argsort(taken, kind="stable")]) if taken.all() else by_name


def _padded(number: re.Match[str]) -> str:
    return number[0].zfill(20)


def _chain(rows: Array) -> Array:
    return np.stack([rows[:-1], rows[1:]], axis=1)


def _spread(vectors: Array) -> float:
    """The usual distance between two of them at random."""
    sample = vectors[np.random.RandomState(0).permutation(len(vectors))[:500]]
    return float(np.median(np.linalg.norm(np.diff(sample, axis=0), axis=1)))


def _clip_links(order: Array, vectors: Array, spread: float) -> Array:
    steps = np.linalg.norm(np.diff(vectors[order], axis=0), axis=1)
    if np.median(steps) >= SEQUENCE_STEP * spread:
        return NO_PAIRS
    return np.asarray(_chain(order)[steps < CUT_STEP * spread])


def _is_a_still_scene(rows: Array, spread: float, vectors: Array, labels: Array) -> bool:
    """The classes of a fixed camera are as like each other as themselves. A still recording is like itself alone."""
    if spread >= CROWDED_DISTANCE:
        return False
    others = np.flatnonzero(labels != labels[rows[0]])
    if not len(others):
        return False
    to_others = _distance_to_nearest(vectors[rows[:MIN_FRAMES]], vectors[others])
    return bool(spread < STILL_SCENE * np.median(to_others))


def _distance_to_nearest(queries: Array, known: Array) -> Array:
    sample = known[:: len(known) // 2000 + 1]
    return np.asarray(np.sqrt(squared_distances(queries, sample).min(axis=1).clip(0)))
