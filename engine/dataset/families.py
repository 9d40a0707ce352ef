"""Which pictures of a dataset show the same source. This is the one place that weighs all the evidence.

Keeping two unrelated pictures together costs almost nothing, so a *likely* link is enough for that. Only a *sure* link
can get a picture left out.
"""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import NO_PAIRS, Array, connected_components
from imgtui.engine.dataset.copies import Copies, find_copies
from imgtui.engine.dataset.crowds import discount_crowds, takes_over_a_class
from imgtui.engine.dataset.groups import group_pairs, roboflow_keys
from imgtui.engine.dataset.manifest import DISTINCT, RECORDED, TOO_ALIKE
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.scenes import is_full_of_reshots, palettes_of, scene_pairs
from imgtui.engine.dataset.sequences import Sequences, find_sequences, taken_together
from imgtui.engine.errors import DamagedError
from imgtui.engine.images.related.description import LENIENT, MAX_UNDESCRIBED_AREA, STRICT
from imgtui.engine.images.related.links import Links, find_links
from imgtui.engine.images.related.store import load_descriptions
from imgtui.engine.images.signatures import content_hash
from imgtui.engine.images.thumbnails import Vectors
from imgtui.engine.progress import Progress


@dataclass(frozen=True)
class Families:
    # For each picture.
    match_radii: Array
    likeness: Array
    # Pairs of pictures. A sure pair has one label, since a relative under another label cannot inflate a score.
    sure: Array
    likely: Array
    # Pairs with nothing in common but their colours and their class. They are not even likely.
    scenes: Array
    # Those of the pairs that are near-copies: under one label, and under two.
    copies: Array
    conflicts: Array

    @property
    def better_together(self) -> Array:
        return np.concatenate([self.likely, self.scenes])


def has_keypoints(facts: Array) -> Array:
    return np.asarray(facts["width"].astype(np.int64) * facts["height"] > MAX_UNDESCRIBED_AREA)


def find_families(
    root: Path,
    paths: list[str],
    metadata: Array,
    labels: Array,
    folder_splits: Array,
    grouped: Array,
    options: SplitOptions,
    progress: Progress,
) -> Families:
    """`grouped` marks the pictures that share a group with another. The answer for an unchanged folder is cached."""
    cache_file = storage.cache() / "families" / f"{storage.name_for(root, storage.CACHE_VERSION)}.zip"
    inputs = repr(options.finds_relatives) + "\0".join(paths)
    columns = (metadata["signature"]["file"], labels, folder_splits, grouped)
    key = content_hash(inputs.encode(errors="surrogateescape") + b"".join(column.tobytes() for column in columns))
    with contextlib.suppress(DamagedError):
        header, cached = storage.read_table(cache_file)
        if header["key"] == key:
            return Families(**cached)
    families = _search(root, paths, metadata, labels, folder_splits, grouped, options, progress)
    storage.write_table(cache_file, {"key": key}, vars(families), durable=False)
    return families


def keypoint_links(
    root: Path, files: list[str], file_hashes: Array, chosen: Array, progress: Progress, *, remember: bool
) -> Links:
    """Among the pictures where the mask `chosen` is true."""
    rows = np.flatnonzero(chosen)
    links = find_links(root, [files[row] for row in rows], file_hashes[rows], progress, remember=remember)
    return Links(rows[links.pairs], links.strengths)


def name_pairs(paths: list[str], labels: Array) -> Array:
    """A name that much of a class shares, such as image.jpg, does not come from one picture."""
    pairs = group_pairs(roboflow_keys(paths, labels), np.arange(len(paths)))
    return _unless_they_take_over(pairs, NO_PAIRS, labels)


def _search(
    root: Path,
    paths: list[str],
    metadata: Array,
    labels: Array,
    folder_splits: Array,
    grouped: Array,
    options: SplitOptions,
    progress: Progress,
) -> Families:
    progress("looking for copies", 0, 0)
    signatures, facts = metadata["signature"], metadata["facts"]
    copies = find_copies(signatures, labels, near=options.finds_relatives)
    if not options.finds_relatives or len(paths) < 2:
        return Families(copies.match_radii, np.zeros(len(paths), np.int8), *[NO_PAIRS] * 5)

    files = [f"{root}/{path}" for path in paths] if has_keypoints(facts).any() else []
    links = keypoint_links(root, files, signatures["file"], has_keypoints(facts), progress, remember=True)
    copy_pairs = np.concatenate([copies.pairs, copies.conflicts])
    everything = Links(np.concatenate([links.pairs, copy_pairs]), np.append(links.strengths, np.ones(len(copy_pairs))))
    # Where the user has given groups, those say which pictures are of one recording.
    sequences = find_sequences(paths, facts, Vectors(signatures), labels, folder_splits, everything).without(grouped)
    kept = ~sequences.recorded[links.pairs].any(axis=1)
    strengths, crowded = discount_crowds(links.pairs[kept], links.strengths[kept], labels)
    links = Links(links.pairs[kept], strengths)
    families = _combine(
        copies, links, crowded, sequences, name_pairs(paths, labels), taken_together(facts, labels), labels
    )
    if not is_full_of_reshots(links.pairs, links.strengths, len(paths)):
        return families
    palettes = palettes_of(load_descriptions(files, signatures["file"], progress))
    pairs = np.concatenate([links.pairs, families.sure])
    strengths = np.concatenate([links.strengths, np.ones(len(families.sure))])
    return replace(families, scenes=scene_pairs(palettes, labels, pairs, strengths))


def _combine(
    copies: Copies, links: Links, crowded: Array, sequences: Sequences, named: Array, timed: Array, labels: Array
) -> Families:
    def outside_recordings(pairs: Array) -> Array:
        # All frames of a recording are related, so only its runs can be kept together.
        return np.asarray(~sequences.recorded[pairs].any(axis=1))

    copy_pairs, conflicts, named, circumstantial = (
        pairs[outside_recordings(pairs)]
        for pairs in (copies.pairs, copies.conflicts, named, np.concatenate([sequences.clips, timed]))
    )
    pairs, strengths = links.pairs, links.strengths
    is_sure = (strengths >= STRICT) & (labels[pairs[:, 0]] == labels[pairs[:, 1]])
    sure = np.concatenate([copy_pairs, named, pairs[is_sure]])
    likely = np.concatenate([pairs[(strengths >= LENIENT) & ~is_sure], sequences.runs])
    for weaker in (conflicts, circumstantial):
        likely = np.concatenate([likely, _unless_they_take_over(weaker, np.concatenate([sure, likely]), labels)])

    likeness = np.full(len(labels), DISTINCT, np.int8)
    likeness[copies.crowded | crowded] = TOO_ALIKE
    likeness[sequences.recorded] = RECORDED
    radii = np.where(sequences.recorded, 0, copies.match_radii).astype(np.float32)
    return Families(radii, likeness, sure, likely, NO_PAIRS, copy_pairs, conflicts)


def _unless_they_take_over(pairs: Array, others: Array, labels: Array) -> Array:
    """The pairs, without those that would join `others` into a family that holds most of a class."""
    if not len(pairs):
        return pairs
    families = connected_components(len(labels), np.concatenate([others, pairs]))
    return np.asarray(pairs[~takes_over_a_class(families, labels)[pairs[:, 0]]])
