"""Which pairs of pictures are worth aligning. Each keypoint votes for the pictures that have one most like it.

Keypoints are compared only within small buckets of like hashes, so time grows as n log n. Nothing is trained, and
the arithmetic is in whole numbers, so the pairs depend neither on the pictures' order nor on the number of threads.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imgtui.engine.arrays import Array, connected_components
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


@dataclass(frozen=True)
class _Keypoints:
    """The hashed keypoints of some pictures. A keypoint's slot is HASHED × its picture's number + its own."""

    # int64 (pictures,): the position among the descriptions of the picture with each number.
    positions: Array
    # int8 (slots, DIMENSIONS)
    descriptors: Array
    # For each table, int64 (keypoints,) in ascending order: the hash in the upper 32 bits, the slot in the lower.
    tables: list[Array]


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
    return np.asarray(voters[_ranks(clusters[voters]) < SCOUTS])


def _search(queries: _Keypoints, known: _Keypoints, clusters: Array | None) -> tuple[Array, Array]:
    """Pairs of positions, and their scores. Queries that are known pictures do not vote within their `clusters`."""
    if clusters is None:
        query_clusters, known_clusters = np.zeros(len(queries.positions), bool), np.ones(len(known.positions), bool)
    else:
        query_clusters, known_clusters = (clusters[side.positions].astype(np.int32) for side in (queries, known))
    votes = np.zeros((TABLES, len(queries.descriptors), NEIGHBOURS), np.int32)
    for table in range(TABLES):
        for query_slots, known_slots in _buckets(queries.tables[table], known.tables[table]):
            products = _vectors(queries, query_slots) @ _vectors(known, known_slots).T
            owners = known_slots // HASHED
            products[query_clusters[query_slots // HASHED, None] == known_clusters[owners]] = 0
            votes[table, query_slots] = _votes(products, owners)

    by_picture = votes.reshape(TABLES, len(queries.positions), HASHED * NEIGHBOURS)
    pairs, scores = [np.empty((0, 2), np.int64)], [np.empty(0, np.int64)]
    for start in range(0, len(queries.positions), BLOCK):
        voters, partners, totals = _winners(np.hstack(list(by_picture[:, start : start + BLOCK])))
        pairs.append(np.stack([queries.positions[start + voters], known.positions[partners]], axis=1))
        scores.append(totals)
    return np.concatenate(pairs), np.concatenate(scores)


def _vectors(keypoints: _Keypoints, slots: Array) -> Array:
    return keypoints.descriptors.take(slots, axis=0).astype(np.float32)


def _buckets(queries: Array, known: Array) -> Iterator[tuple[Array, Array]]:
    """Slots of queries and of known keypoints whose hashes begin alike. A full bucket is halved by the next bit."""
    pending = [(queries, known, HASH_BITS)]
    while pending:
        queries, known, bits_left = pending.pop()
        if len(queries) == 0 or len(known) == 0:
            continue
        if len(known) <= MAX_IN_BUCKET or bits_left == 0:
            for start in range(0, len(queries), MAX_IN_BUCKET):
                yield queries[start : start + MAX_IN_BUCKET] & LOWER_HALF, known[:MAX_IN_BUCKET] & LOWER_HALF
            continue
        shift = 32 + bits_left - 1
        middle = (int(known[0]) >> shift | 1) << shift
        query_cut, known_cut = queries.searchsorted(middle), known.searchsorted(middle)
        pending.append((queries[:query_cut], known[:known_cut], bits_left - 1))
        pending.append((queries[query_cut:], known[known_cut:], bits_left - 1))


def _votes(products: Array, owners: Array) -> Array:
    """Each row's votes, (rows, NEIGHBOURS). The products of descriptors, float32 (rows, owners), are spoiled.

    A neighbour weighs by how much nearer it is than the first one left out, so a logo or a backdrop has little say.
    """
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
    return np.where(best[:-1] > 0, owners[nearest[:-1]] << WEIGHT_BITS | weights, 0).T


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
    chosen = best_first[_ranks(rows[best_first]) < PARTNERS]
    return rows[chosen], partners[chosen], scores[chosen]


def _ranks(ascending: Array) -> Array:
    """For each value, how many equal ones come before it."""
    return np.asarray(np.arange(len(ascending)) - np.searchsorted(ascending, ascending))
