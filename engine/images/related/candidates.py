"""Which pairs of pictures are worth aligning. Each keypoint votes for the pictures that have one most like it.

Keypoints are compared only within small buckets of like hashes, so time grows as n log n. Nothing is trained, and
the arithmetic is in whole numbers, so the pairs depend neither on the pictures' order nor on the number of threads.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imgtui.engine.arrays import Array, connected_components, ranks_among_equals
from imgtui.engine.helper import LazyJobs, in_parallel
from imgtui.engine.images.related.description import DESCRIPTOR_LENGTH, DIGIT_BITS, DIGITS, DIMENSIONS, HASHED, TABLES
from imgtui.engine.images.row_cache import Rows

HASH_BITS = DIGITS * DIGIT_BITS
MAX_IN_BUCKET = 512
# How many neighbours a keypoint votes for in each table, and how many partners a picture asks for.
NEIGHBOURS, PARTNERS = 3, 3
# A vote is one int32: a known picture's number, and below it a weight.
WEIGHT_BITS = 4
HEAVIEST = 2**WEIGHT_BITS - 1
# A keypoint's vote gains this weight each time that its neighbour is twice as near, in squared distance.
WEIGHT_PER_DOUBLING = 4
# The total weight that makes a pair worth aligning, and the one that unrelated pictures seldom reach.
MIN_SCORE, HIGH_SCORE = 8, 60
# How often clusters look beyond themselves, and how many of its pictures look for each.
BRIDGING_ROUNDS, SCOUTS = 3, 2
# Rounding makes a descriptor a little longer or shorter, so a product of two can pass the square of its length.
HIGHEST_PRODUCT = 1.02 * DESCRIPTOR_LENGTH**2
LOWER_HALF = 2**32 - 1
BLOCK = 512
KEYPOINTS_PER_JOB = 2**16


@dataclass(frozen=True)
class _Keypoints:
    """The hashed keypoints of some pictures. A keypoint's slot is HASHED × its picture's number + its own."""

    # int64 (pictures,): the position among the descriptions of the picture with each number.
    positions: Array
    # int8 (slots, DIMENSIONS)
    descriptors: Array
    # For each table, int64 (keypoints,) in ascending order: the hash in the upper 32 bits, the slot in the lower.
    tables: list[Array]


class _Bucket(NamedTuple):
    """The part of the queries' table, and that of the known pictures' table, whose hashes begin alike."""

    table: int
    query_start: int
    query_end: int
    known_start: int
    known_end: int


class _Members(NamedTuple):
    """One side's keypoints in a bucket, each with its picture's number and cluster."""

    descriptors: Array
    owners: Array
    clusters: Array


class Index:
    """Known pictures, as DESCRIPTION rows, ready to be searched. It holds about 5 kB a picture."""

    def __init__(self, known: Rows) -> None:
        self._known = known
        self._keypoints = _gather(known, np.arange(known.shape[0]))

    def pairs_within(self, positions: Array | None = None) -> Array:
        """Pairs of known pictures, int64 (n, 2), lower position first: those that all, or only these, ask for."""
        queries = self._keypoints if positions is None else _gather(self._known, positions)
        clusters = np.arange(self._known.shape[0])
        pairs, scores = _search(queries, self._keypoints, clusters)
        # A cluster of very close copies spends all its votes on itself, and would miss its more distant relatives.
        voters = queries.positions
        for _ in range(BRIDGING_ROUNDS):
            earlier, clusters = clusters, connected_components(len(clusters), pairs[scores >= HIGH_SCORE])
            scouts = _scouts(voters, clusters, earlier)
            if len(scouts) == 0:
                break
            bridges, bridge_scores = _search(_gather(self._known, scouts), self._keypoints, clusters)
            pairs, scores = np.concatenate([pairs, bridges]), np.concatenate([scores, bridge_scores])
        return np.unique(np.sort(pairs, axis=1), axis=0)

    def pairs_with(self, queries: Rows) -> Array:
        """Pairs of a position in `queries` and that of a known picture, int64 (n, 2)."""
        pairs, _ = _search(_gather(queries, np.arange(queries.shape[0])), self._keypoints, None)
        return np.unique(pairs, axis=0)


def _gather(descriptions: Rows, positions: Array) -> _Keypoints:
    descriptors = np.empty((len(positions), HASHED, DIMENSIONS), np.int8)
    hashes = np.empty((len(positions), HASHED, TABLES), np.uint32)
    counts = np.empty(len(positions), np.int32)
    for start in range(0, len(positions), BLOCK):
        block = slice(start, start + BLOCK)
        rows = descriptions[positions[block]]
        descriptors[block] = rows["keypoints"]["descriptor"][:, :HASHED]
        hashes[block], counts[block] = rows["hashes"], rows["count"]
    # Ties go to the lower number, so pictures are numbered by their content.
    order = np.argsort([zlib.crc32(picture.tobytes()) for picture in hashes], kind="stable")
    slots = np.flatnonzero(np.arange(HASHED) < counts[order, None])
    tables = [np.sort(hashes[order, :, table].ravel()[slots].astype(np.int64) << 32 | slots) for table in range(TABLES)]
    return _Keypoints(positions[order], descriptors[order].reshape(-1, DIMENSIONS), tables)


def _scouts(voters: Array, clusters: Array, earlier: Array) -> Array:
    """The first few voters of each cluster that has grown, and is large enough to take all of a keypoint's votes."""
    sizes, earlier_sizes = (np.bincount(numbers)[numbers] for numbers in (clusters, earlier))
    voters = voters[((sizes > earlier_sizes) & (sizes > NEIGHBOURS))[voters]]
    voters = voters[np.argsort(clusters[voters], kind="stable")]
    return np.asarray(voters[ranks_among_equals(clusters[voters]) < SCOUTS])


def _search(queries: _Keypoints, known: _Keypoints, clusters: Array | None) -> tuple[Array, Array]:
    """Pairs of positions, and their scores. Queries that are known pictures do not vote within their `clusters`."""
    if clusters is None:
        query_clusters, known_clusters = np.zeros(len(queries.positions), bool), np.ones(len(known.positions), bool)
    else:
        query_clusters, known_clusters = (clusters[side.positions].astype(np.int32) for side in (queries, known))

    def members(side: _Keypoints, side_clusters: Array, table: int, start: int, end: int) -> _Members:
        slots = side.tables[table][start:end] & LOWER_HALF
        owners = (slots // HASHED).astype(np.int32)
        return _Members(side.descriptors.take(slots, axis=0), owners, side_clusters[owners])

    def job(number: int) -> tuple[list[_Members], list[_Members]]:
        return (
            [
                members(queries, query_clusters, each.table, each.query_start, each.query_end)
                for each in batches[number]
            ],
            [members(known, known_clusters, each.table, each.known_start, each.known_end) for each in batches[number]],
        )

    batches = _in_jobs(bucket for table in range(TABLES) for bucket in _buckets(queries, known, table))
    votes = np.zeros((TABLES, len(queries.descriptors), NEIGHBOURS), np.int32)
    for batch, results in zip(batches, in_parallel(_vote_in_buckets, LazyJobs(len(batches), job)), strict=True):
        for (table, start, end, _, _), bucket_votes in zip(batch, results, strict=True):
            votes[table, queries.tables[table][start:end] & LOWER_HALF] = bucket_votes

    by_picture = votes.reshape(TABLES, len(queries.positions), HASHED * NEIGHBOURS)
    pairs, scores = [np.empty((0, 2), np.int64)], [np.empty(0, np.int64)]
    for start in range(0, len(queries.positions), BLOCK):
        voters, partners, totals = _winners(np.hstack(list(by_picture[:, start : start + BLOCK])))
        pairs.append(np.stack([queries.positions[start + voters], known.positions[partners]], axis=1))
        scores.append(totals)
    return np.concatenate(pairs), np.concatenate(scores)


def _bucket_bounds(table: Array) -> Array:
    """The range of a table's values in each bucket, int64 (buckets, 2). A full bucket is halved by the next bit."""
    bounds = []
    starts: Array = np.zeros(1, np.int64)
    for bits_left in range(HASH_BITS, -1, -1):
        width = 1 << 32 + bits_left
        sizes = table.searchsorted(starts + width) - table.searchsorted(starts)
        is_full = (sizes > MAX_IN_BUCKET) & (bits_left > 0)
        bounds.append(starts[(sizes > 0) & ~is_full, None] + [0, width])
        starts = (starts[is_full, None] + [0, width // 2]).ravel()
    return np.concatenate(bounds)


def _buckets(queries: _Keypoints, known: _Keypoints, table: int) -> Iterator[_Bucket]:
    bounds = _bucket_bounds(known.tables[table])
    ranges = np.hstack([side.tables[table].searchsorted(bounds) for side in (queries, known)])
    for query_start, query_end, start, end in ranges.tolist():
        for row in range(query_start, query_end, MAX_IN_BUCKET):
            yield _Bucket(table, row, min(row + MAX_IN_BUCKET, query_end), start, min(start + MAX_IN_BUCKET, end))


def _in_jobs(buckets: Iterable[_Bucket]) -> list[list[_Bucket]]:
    jobs: list[list[_Bucket]] = []
    room = 0
    for bucket in buckets:
        if room <= 0:
            jobs.append([])
            room = KEYPOINTS_PER_JOB
        jobs[-1].append(bucket)
        room -= bucket.query_end - bucket.query_start + bucket.known_end - bucket.known_start
    return jobs


def _vote_in_buckets(queries: list[_Members], known: list[_Members]) -> list[Array]:
    return list(map(_votes, queries, known))


def _votes(queries: _Members, known: _Members) -> Array:
    """Each query's votes, (queries, NEIGHBOURS).

    A neighbour weighs by how much nearer it is than the first one left out, so a logo or a backdrop has little say.
    """
    products = queries.descriptors.astype(np.float32) @ known.descriptors.astype(np.float32).T
    products[queries.clusters[:, None] == known.clusters] = 0
    rows = np.arange(len(products))
    nearest = np.empty((NEIGHBOURS + 1, len(products)), np.intp)
    best = np.empty(nearest.shape, np.float32)
    for rank in range(NEIGHBOURS + 1):
        nearest[rank] = products.argmax(axis=1)
        best[rank] = products[rows, nearest[rank]]
        products[rows, nearest[rank]] = 0
    distances = np.maximum(HIGHEST_PRODUCT - best, 1)
    # Every vote weighs something, or the members of a large family would silence each other.
    weights = np.minimum(1 + WEIGHT_PER_DOUBLING * np.log2(distances[-1] / distances[:-1]), HEAVIEST).astype(np.int32)
    return np.where(best[:-1] > 0, known.owners[nearest[:-1]] << WEIGHT_BITS | weights, 0).T


def _winners(votes: Array) -> tuple[Array, Array, Array]:
    """From a row of votes for each picture: the rows, the numbers of the known pictures chosen, and their scores."""
    ballots = np.sort(votes, axis=1)
    keys = (np.arange(len(votes))[:, None] << 32 | ballots >> WEIGHT_BITS).ravel()
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    scores = np.add.reduceat(ballots.ravel() & HEAVIEST, starts)
    enough = scores >= MIN_SCORE
    keys, scores = keys[starts[enough]], scores[enough]
    rows, partners = keys >> 32, keys & LOWER_HALF
    best_first = np.lexsort((-scores, rows))
    chosen = best_first[ranks_among_equals(rows[best_first]) < PARTNERS]
    return rows[chosen], partners[chosen], scores[chosen]
