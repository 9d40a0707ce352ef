"""The problems of files that cannot be read, or of which only a part is read."""

from collections import defaultdict

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.images.metadata import LFS_POINTER
from imgtui.engine.images.walk import Skipped
from imgtui.engine.text import count, some


def file_problems(paths: list[str], metadata: Array, errors: dict[int, str], skipped: Skipped) -> list[Problem]:
    """`metadata` has a METADATA row for each path, and `errors` says why a file cannot be used, by its position."""
    unreadable = skipped.unreadable | {paths[row]: why for row, why in errors.items()}
    return _unreadable_problems(unreadable) + _skipped_problems(skipped) + _partly_read_problems(paths, metadata)


def _unreadable_problems(unreadable: dict[str, str]) -> list[Problem]:
    by_cause = defaultdict(list)
    for path, why in unreadable.items():
        # Pillow adds a byte count to some causes, which would make each an entry of its own.
        by_cause[why.partition(" (")[0]].append(path)
    problems = []
    for why, paths in by_cause.items():
        if why == LFS_POINTER:
            message = (
                f"Left out {count(len(paths), 'Git LFS pointer')} in place of pictures. "
                f"Run `git lfs pull` in the dataset's repository to download {some(paths, 3)}"
            )
        else:
            files = count(len(paths), "file")
            message = f"Left out {files} that cannot be read ({why}). Replace or remove {some(paths, 3)}"
        problems.append(Problem("unreadable", message, paths, len(paths)))
    return problems


def _skipped_problems(skipped: Skipped) -> list[Problem]:
    problems = []
    if paths := skipped.unsupported:
        files = count(len(paths), "file")
        message = f"Left out {files} in a format that imgtui does not read. Convert to PNG or TIFF."
        problems.append(Problem("unsupported", message, paths, len(paths)))
    if paths := skipped.repeated:
        message = f"Did not follow {count(len(paths), 'link')} to a folder that is read anyway, or that lies above."
        problems.append(Problem("repeated_link", message, paths))
    return problems


def _partly_read_problems(paths: list[str], metadata: Array) -> list[Problem]:
    unused = metadata["unused"]
    findings = {}
    has_more_bands = unused["bands"] > 0
    for bands_read in np.unique(unused["bands_read"][has_more_bands]).tolist():
        chosen = has_more_bands & (unused["bands_read"] == bands_read)
        fewest, most = unused["bands"][chosen].min(), unused["bands"][chosen].max()
        bands = f"{most}" if fewest == most else f"{fewest} to {most}"
        used = "the first band is" if bands_read == 1 else f"the first {bands_read} bands are"
        findings[f"with {bands} bands: only {used} used"] = chosen
    findings["whose last band is used as transparency, not as a colour"] = unused["band_as_alpha"]
    findings["with several pages: only the first page is used"] = unused["later_pages"]
    findings["with more than 8 bits a channel: only the top 8 bits are used"] = unused["low_bits"]

    rows = np.flatnonzero(np.any(list(findings.values()), axis=0))
    if not len(rows):
        return []
    sentences = [f"{count(int(chosen.sum()), 'file')} {words}." for words, chosen in findings.items() if chosen.any()]
    remedy = "If the rest matters, save what you need as PNG or TIFF with one page and 1 or 3 bands."
    return [Problem("partly_read", " ".join([*sentences, remedy]), [paths[row] for row in rows])]
