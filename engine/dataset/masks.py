"""Finding the segmentation masks that lie among a dataset's photos. Names give the candidates, and pixels decide."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.images.scan import scan_files
from imgtui.engine.images.walk import File
from imgtui.engine.progress import Progress

_WORD = r"(?:(?:bin|seg)?mask|seg(?:m|map|ment|mentation)?|gt|ground[-_ ]?truth|label|anno(?:t|tation)?|trimap|matte)s?"
# Each _WORD holds one of these, which are much quicker to look for.
_HINTS = ("mask", "seg", "gt", "truth", "label", "anno", "trimap", "matte")
_MASK_STEM = re.compile(rf"(.+?)(?:[-_. ]{_WORD})+(?:[-_. ]?\d+)?|{_WORD}[-_. ](.+)")
_MASK_FOLDER = re.compile(rf"(?<![a-z]){_WORD}(?:class|object|fine|coarse)?(?![a-z])")
_JPEG_SUFFIXES = frozenset({"jpg", "jpeg", "jpe", "jfif"})

# A picture's texture is the share of its pixels outside its few commonest levels.
# Only a gray mask has soft edges. In colour, that much texture is a product on a plain background.
MAX_GRAY_MASK_TEXTURE, MAX_COLOUR_MASK_TEXTURE = 0.35, 0.1
# A scan or a cell on a black background has little texture, but still several times that of its mask.
MIN_PHOTO_TEXTURE, MIN_TEXTURE_RATIO = 0.2, 2
# JPEG blurs the lines of a drawing into many levels, so a picture on white paper needs more texture to be a photo.
PAPER_BRIGHTNESS, MIN_TEXTURE_ON_PAPER = 0.7, 0.7
# Of 255 levels, how far a picture and its conversion may differ, in their thumbnails and in their mean colour.
MAX_CONVERSION_DIFFERENCE = 4


class _Pair(NamedTuple):
    """A file that may be a mask, and its photo, as positions among the files."""

    mask: int
    photo: int
    # The file's own name calls it a mask.
    named: bool
    in_one_folder: bool


class _Name(NamedTuple):
    folder: str
    stem: str
    suffix: str


def find_masks(root: Path, files: Sequence[File], progress: Progress) -> dict[str, str]:
    """From each mask's path to its photo's path."""
    listing = "\0".join([file.path for file in files]).lower()
    pairs = _pairs_with_one_stem(listing) + _pairs_by_words(listing)
    if not pairs:
        return {}

    # The photos are the slow ones to read, so they wait until their partners have proved flat.
    mask_rows = _read(root, files, [pair.mask for pair in pairs], progress, "masks")
    flat = _is_flat(mask_rows)
    flat_pairs = [pair for pair, is_flat in zip(pairs, flat, strict=True) if is_flat]
    if not flat_pairs:
        return {}
    photo_rows = _read(root, files, [pair.photo for pair in flat_pairs], progress, "photos of masks")
    named = np.array([pair.named for pair in flat_pairs])
    fits = _is_photo_of(photo_rows, mask_rows[flat]) & (named | _has_same_proportions(photo_rows, mask_rows[flat]))
    confirmed = [pair for pair, does_fit in zip(flat_pairs, fits, strict=True) if does_fit]

    # A folder of masks holds little else. A few flat pictures in a class named "mask" are samples.
    readable = [pair for pair, width in zip(pairs, mask_rows["facts"]["width"], strict=True) if width]
    candidates_in, masks_in = _count_by_folder(files, readable), _count_by_folder(files, confirmed)
    masks: dict[str, str] = {}
    for pair in confirmed:
        path = files[pair.mask].path
        folder = _split(path).folder
        if pair.in_one_folder or pair.named or 2 * masks_in[folder] > candidates_in[folder]:
            masks.setdefault(path, files[pair.photo].path)
    return masks


def _split(path: str) -> _Name:
    folder, _, name = path.rpartition("/")
    stem, dot, suffix = name.rpartition(".")
    return _Name(folder, stem, suffix) if dot else _Name(folder, name, "")


def _count_by_folder(files: Sequence[File], pairs: list[_Pair]) -> Counter[str]:
    return Counter(_split(files[row].path).folder for row in {pair.mask for pair in pairs})


def _pairs_with_one_stem(listing: str) -> list[_Pair]:
    """`x.png` beside `x.jpg`. `listing` has all the paths in lower case, as one text is much quicker to search."""
    last_suffix = listing.rpartition(".")[2]
    if listing.count(f".{last_suffix}\0") == listing.count("\0"):
        return []
    paths = listing.split("\0")
    stems = [path.rpartition(".")[0] or path for path in paths]
    if len(set(stems)) == len(stems):
        return []
    rows_by_stem = defaultdict(list)
    for row, stem in enumerate(stems):
        rows_by_stem[stem].append(row)
    return [
        _Pair(mask, photo, named=False, in_one_folder=True)
        for rows in rows_by_stem.values()
        if len(rows) > 1
        for mask in rows
        if _split(paths[mask]).suffix not in _JPEG_SUFFIXES
        for photo in rows
        # A dot in a folder's name gives one stem to all its files that have no suffix.
        if photo != mask and _split(paths[photo])[:2] == _split(paths[mask])[:2]
    ]


def _pairs_by_words(listing: str) -> list[_Pair]:
    """`x_mask.png` beside `x.jpg`, and `masks/x.png` or `masks/x_mask.png` with `images/x.jpg`."""
    hints = [hint for hint in _HINTS if hint in listing]
    if not hints:
        return []
    paths = listing.split("\0")
    mask_folder_of = functools.cache(_mask_folder)
    candidates = {}
    for row in sorted({row for hint in hints for row, path in enumerate(paths) if hint in path}):
        name = _split(paths[row])
        match = _MASK_STEM.fullmatch(name.stem)
        if match or mask_folder_of(name.folder):
            candidates[row] = (match[1] or match[2]) if match else None
    if not candidates:
        return []

    photos = _PhotoIndex([_split(path) for path in paths])
    pairs = []
    for row, photo_stem in candidates.items():
        folder, stem, _ = photos.names[row]
        if photo_stem:
            pairs += [_Pair(row, photo, named=True, in_one_folder=True) for photo in photos.inside(folder, photo_stem)]
        if mask_folder := mask_folder_of(folder):
            # In `masks/seg_1.png` with `images/seg_1.jpg` the word is a part of the photo's name too.
            for wanted in filter(None, (photo_stem, stem)):
                photo = photos.nearest(folder, wanted, outside=mask_folder)
                if photo is not None:
                    pairs.append(_Pair(row, photo, named=wanted != stem, in_one_folder=False))
    return pairs


def _mask_folder(folder: str) -> str | None:
    """The path up to the deepest folder that is named for masks."""
    while folder:
        parent, _, name = folder.rpartition("/")
        if _MASK_FOLDER.search(name):
            return folder
        folder = parent
    return None


class _PhotoIndex:
    def __init__(self, names: list[_Name]) -> None:
        self.names = names
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        self._by_folder_name_and_stem: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row, (folder, stem, _) in enumerate(names):
            self._by_stem[stem].append(row)
            self._by_folder_name_and_stem[folder.rpartition("/")[2], stem].append(row)

    def inside(self, folder: str, stem: str) -> list[int]:
        return [row for row in self._in_namesakes(folder, stem) if self.names[row].folder == folder]

    def nearest(self, folder: str, stem: str, *, outside: str) -> int | None:
        """Stems repeat across folders: the photo of `ground_truth/crack/0` is `test/crack/0`, not `test/good/0`."""
        for rows in (self._in_namesakes(folder, stem), self._by_stem.get(stem, [])):
            elsewhere = [row for row in rows if not f"{self.names[row].folder}/".startswith(f"{outside}/")]
            if elsewhere:
                return max(elsewhere, key=lambda row: _closeness(folder, self.names[row].folder))
        return None

    def _in_namesakes(self, folder: str, stem: str) -> Collection[int]:
        return self._by_folder_name_and_stem.get((folder.rpartition("/")[2], stem), [])


@functools.lru_cache(maxsize=4096)
def _closeness(mask_folder: str, photo_folder: str) -> tuple[bool, int]:
    """A photo is seldom in another folder of masks. After that, the words that the two paths share count."""
    mask_words, photo_words = (set(re.split(r"[-_/ .]", folder)) for folder in (mask_folder, photo_folder))
    return not _MASK_FOLDER.search(photo_folder.rpartition("/")[2]), len(mask_words & photo_words)


def _read(root: Path, files: Sequence[File], rows: list[int], progress: Progress, cache_name: str) -> Array:
    """The METADATA of each of the rows. That of an unreadable file is all zeros."""
    distinct, positions = np.unique(rows, return_inverse=True)
    scan = scan_files(root, [files[row] for row in distinct], progress, describe=False, cache_name=cache_name)
    return np.asarray(scan.metadata[positions])


def _is_flat(metadata: Array) -> Array:
    limit = np.where(metadata["facts"]["colour"], MAX_COLOUR_MASK_TEXTURE, MAX_GRAY_MASK_TEXTURE)
    return np.asarray(1 - metadata["flat_share"] <= limit)


def _is_photo_of(photos: Array, masks: Array) -> Array:
    texture = 1 - photos["flat_share"]
    least = np.where(_is_on_paper(photos) & _is_on_paper(masks), MIN_TEXTURE_ON_PAPER, MIN_PHOTO_TEXTURE)
    is_textured = (texture >= least) & (texture >= MIN_TEXTURE_RATIO * (1 - masks["flat_share"]))
    is_readable = photos["facts"]["width"] > 0
    return np.asarray(is_readable & is_textured & ~_is_same_picture(photos["signature"], masks["signature"]))


def _is_on_paper(metadata: Array) -> Array:
    return np.asarray(metadata["signature"]["mean_colour"].min(axis=1) > 255 * PAPER_BRIGHTNESS)


def _is_same_picture(first: Array, second: Array) -> Array:
    """A flat picture gains texture when it is saved as JPEG, and that makes the original no mask."""
    # Thumbnails have their contrast stretched, which magnifies small differences.
    layout = np.abs(first["thumbnail"].astype(np.int16) - second["thumbnail"]).reshape(len(first), -1).mean(axis=1)
    colour = np.abs(first["mean_colour"].astype(np.int16) - second["mean_colour"]).max(axis=1)
    return np.asarray((layout <= 2 * MAX_CONVERSION_DIFFERENCE) & (colour <= MAX_CONVERSION_DIFFERENCE))


def _has_same_proportions(first: Array, second: Array) -> Array:
    """Either way up, since a mask may not follow its photo's EXIF."""

    def elongation(facts: Array) -> Array:
        width, height = facts["width"], facts["height"]
        return np.asarray(np.maximum(width, height) / np.minimum(width, height).clip(min=1))

    return np.asarray(np.isclose(elongation(first["facts"]), elongation(second["facts"]), rtol=0.02))
