"""Groups: those of --group-by and --group-column, and the versions of one picture from Roboflow."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from imgtui.engine.arrays import NO_PAIRS, Array
from imgtui.engine.dataset.labels import LabelledFiles
from imgtui.engine.dataset.options import SplitOptions

ROBOFLOW_NAME = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]+\.\w+$")


def roboflow_keys(paths: Sequence[str], labels: Array) -> list[str | None]:
    """Roboflow saves each version of NAME.jpg as NAME_jpg.rf.HASH.jpg. Two classes may each have had a NAME.jpg."""
    keys: list[str | None] = [None] * len(paths)
    for row, path in enumerate(paths):
        if ".rf." in path and (match := ROBOFLOW_NAME.search(path)):
            keys[row] = f"{labels[row]}/{match[1]}"
    return keys


def group_keys(paths: Sequence[str], pattern: str | None) -> list[str | None]:
    """What the pattern captures in each file's name or, failing that, in its path."""
    if not pattern:
        return [None] * len(paths)
    search = re.compile(pattern).search
    return [_captured(search(path.rpartition("/")[2]) or search(path)) for path in paths]


def keys_of(paths: Sequence[str], columns: Mapping[str, Sequence[str]], options: SplitOptions) -> list[str | None]:
    """Each image's group, from the table's column or else from --group-by."""
    if options.group_column in columns:
        return [cell.casefold() or None for cell in columns[str(options.group_column)]]
    return group_keys(paths, options.group_by)


def named_groups(labelled: LabelledFiles, options: SplitOptions) -> dict[str, str]:
    """By path, the groups that a table gives today, whether or not the split was made with them."""
    if labelled.unused_groups:
        return {path: cell.casefold() for path, cell in labelled.unused_groups.cells.items() if cell}
    if options.group_column not in labelled.columns:
        return {}
    column = str(options.group_column)
    # A picture without a label in the table may have been given one in imgtui.
    cells = {path: row.get(column, "") for path, row in labelled.unlabelled_cells.items()}
    cells |= {file.path: cell for file, cell in zip(labelled.files, labelled.columns[column], strict=True)}
    return {path: cell.casefold() for path, cell in cells.items() if cell}


def group_pairs(keys: Sequence[str | None], order: Array) -> Array:
    """Link each image to the first of its group, in this `order`."""
    if keys.count(None) == len(keys):
        return NO_PAIRS
    first_of: dict[str, int] = {}
    pairs = []
    for row in order.tolist():
        key = keys[row]
        if key is None:
            continue
        if key in first_of:
            pairs.append((first_of[key], row))
        else:
            first_of[key] = row
    return np.array(pairs, np.int64).reshape(-1, 2)


def _captured(match: re.Match[str] | None) -> str | None:
    if match is None:
        return None
    if not match.lastindex:
        return match[0]
    return "/".join(part for part in match.groups() if part)
