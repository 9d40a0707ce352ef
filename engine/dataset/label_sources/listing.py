"""What lies in a folder, less the pictures that are no samples: masks, and what the user excludes."""

import fnmatch
import os
import re
from dataclasses import dataclass
from pathlib import Path

from imgtui.engine.dataset.masks import find_masks
from imgtui.engine.dataset.problems import Problem
from imgtui.engine.images.walk import File, Folder, Skipped, walk
from imgtui.engine.progress import Progress
from imgtui.engine.text import count, some


@dataclass(frozen=True)
class Listing:
    # Every path is relative to it.
    root: Path
    top: Folder
    pictures: list[File]
    # The paths of the masks and of what is excluded.
    set_aside: list[str]
    skipped: Skipped
    problems: list[Problem]


def list_folder(
    root: Path, folder: Path, exclude: tuple[str, ...], progress: Progress, *, without: Path | None = None
) -> Listing:
    """`folder` is the root itself, or a test folder that may lie anywhere."""
    skipped = Skipped()
    top = walk(folder, skipped, prefix="" if folder == root else os.path.relpath(folder, root), without=without)
    problems = []
    excluded = _exclude(top, skipped, exclude) if exclude else []
    if excluded:
        message = f"Left out {count(len(excluded), 'picture')}, as --exclude asks."
        problems.append(Problem("excluded", message, excluded, len(excluded)))
    elif exclude and folder == root:
        problems.append(Problem("excluded", f"--exclude {some(exclude)} matches no picture. Check it."))

    masks = find_masks(root, list(top.all_files()), progress)
    if masks:
        _remove(top, set(masks))
        message = f"Left out {count(len(masks), 'mask')}, since a photo's mask would give its class away."
        problems.append(
            Problem("masks", message, list(masks), len(masks), [[photo, mask] for mask, photo in masks.items()])
        )
    if skipped.archives:
        message = f"Did not read {count(len(skipped.archives), 'archive')} in the folder. Unpack any that hold a class."
        problems.append(Problem("archive", message, skipped.archives))
    return Listing(root, top, list(top.all_files()), [*excluded, *masks], skipped, problems)


def _exclude(top: Folder, skipped: Skipped, patterns: tuple[str, ...]) -> list[str]:
    """A pattern matches a file or a folder, by its name or by the end of its path."""
    cleaned = [pattern.removeprefix("./").rstrip("/") for pattern in patterns]
    globs = [
        f"*/{form}{ending}" for each in cleaned for form in (each, each.replace("**/", "")) for ending in ("", "/*")
    ]
    matches = re.compile("|".join(map(fnmatch.translate, globs))).match

    def kept(paths: list[str]) -> list[str]:
        return [path for path in paths if not matches(f"/{path}")]

    excluded = [file.path for file in top.all_files() if matches(f"/{file.path}")]
    _remove(top, set(excluded))
    for folder in top.all_folders():
        folder.documents = kept(folder.documents)
    skipped.unsupported, skipped.archives = kept(skipped.unsupported), kept(skipped.archives)
    return excluded


def _remove(folder: Folder, paths: set[str]) -> None:
    """A folder that this empties goes too, or it would be reported as an empty class."""
    folder.files = [file for file in folder.files if file.path not in paths]
    for child in folder.children_with_pictures():
        _remove(child, paths)
        if not child.has_pictures() and not any(inner.documents for inner in child.all_folders()):
            folder.children.remove(child)
