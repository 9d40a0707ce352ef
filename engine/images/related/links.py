"""The links between the pictures of a folder. Only pictures that are new since the last search are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import NO_PAIRS, Array, find_last, in_batches
from imgtui.engine.errors import DamagedError
from imgtui.engine.helper import LazyJobs, in_parallel, sharing_helpers
from imgtui.engine.images.related.candidates import Index
from imgtui.engine.images.related.description import LENIENT, STRICT
from imgtui.engine.images.related.store import load_descriptions
from imgtui.engine.images.row_cache import Rows
from imgtui.engine.progress import Progress, Stage, no_progress

PAIRS_PER_JOB = 256
ALIGNING = Stage("checking the pictures that may be related", counts_images=False)


@dataclass(frozen=True)
class Links:
    pairs: Array
    # float32, from LENIENT to 1.
    strengths: Array


NO_LINKS = Links(NO_PAIRS, np.zeros(0, np.float32))


def find_links(root: Path, files: Sequence[str], file_hashes: Array, progress: Progress, *, remember: bool) -> Links:
    """Links between positions in `files`. Only the search of a whole dataset is to be remembered under its `root`."""
    if len(files) < 2:
        return NO_LINKS
    cache_file = storage.cache() / "links" / f"{storage.name_for(root, storage.CACHE_VERSION)}.zip"
    links, unsearched = _remembered(cache_file, file_hashes)
    if not len(unsearched):
        return links

    descriptions = load_descriptions(files, file_hashes, progress)
    progress("matching the pictures' keypoints", 0, 0)
    with sharing_helpers():
        candidates = Index(descriptions).pairs_within(unsearched if len(unsearched) < len(files) else None)
        pair_keys = np.array([len(files), 1])
        candidates = candidates[~np.isin(candidates @ pair_keys, links.pairs @ pair_keys)]
        strengths = _align(descriptions, descriptions, candidates, progress)
    found = strengths >= LENIENT
    links = Links(np.concatenate([links.pairs, candidates[found]]), np.concatenate([links.strengths, strengths[found]]))
    if remember:
        columns = {"searched": file_hashes, "pairs": file_hashes[links.pairs], "strengths": links.strengths}
        storage.write_table(cache_file, {}, columns, durable=False)
    return links


class RelativeIndex:
    """Known pictures, to recognise their relatives by."""

    def __init__(self, known: Rows) -> None:
        self._known = known
        self._index = Index(known)

    def sure_pairs(self, queries: Rows) -> Array:
        """Pairs of a position in `queries` and that of a known picture that surely has the same source."""
        with sharing_helpers():
            candidates = self._index.pairs_with(queries)
            return np.asarray(candidates[_align(queries, self._known, candidates, no_progress) >= STRICT])


def _remembered(cache_file: Path, file_hashes: Array) -> tuple[Links, Array]:
    """The links that are known already, and the positions of the pictures that have yet to be searched for."""
    try:
        _, cached = storage.read_table(cache_file)
    except DamagedError:
        return NO_LINKS, np.arange(len(file_hashes))
    pairs = find_last(cached["pairs"].ravel(), file_hashes).reshape(-1, 2)
    both_present = (pairs >= 0).all(axis=1)
    # A family may have hung together by a picture that is gone, so its neighbours look again.
    lost_a_partner = pairs[~both_present].ravel()
    new = np.flatnonzero(~np.isin(file_hashes, cached["searched"]))
    links = Links(np.sort(pairs[both_present], axis=1), cached["strengths"][both_present])
    return links, np.union1d(new, lost_a_partner[lost_a_partner >= 0])


def _align(first: Rows, second: Rows, pairs: Array, progress: Progress) -> Array:
    if not len(pairs):
        return NO_LINKS.strengths
    from imgtui.engine.images.related.alignment import link_strengths

    batches = in_batches(pairs, PAIRS_PER_JOB)
    jobs = LazyJobs(len(batches), lambda number: (first[batches[number][:, 0]], second[batches[number][:, 1]]))
    strengths = []
    for number, batch_strengths in enumerate(in_parallel(link_strengths, jobs)):
        progress(ALIGNING, number * PAIRS_PER_JOB, len(pairs))
        strengths.append(batch_strengths)
    return np.concatenate(strengths)
