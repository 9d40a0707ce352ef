"""Listing the picture files under a folder, each once, without the litter that systems and tools leave."""

import bisect
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from imgtui.engine.images.archives import is_archive
from imgtui.engine.images.decode import open_header

PICTURE_SUFFIXES = frozenset(
    "apng avif bmp dib gif heic heif hif ico j2k jfif jp2 jpe jpeg jpg mpo pbm pcx pfm pgm png pnm ppm qoi tga tif "  # noqa: SIM905
    "tiff webp".split()
)
# A person would take these for pictures, so passing over them in silence would mislead.
UNSUPPORTED_SUFFIXES = frozenset("arw cr2 cr3 dcm dng eps exr jxl nef nii orf psd raf rw2 svg".split())  # noqa: SIM905
# Files that may hold labels.
DOCUMENT_SUFFIXES = frozenset("csv json jsonl ods parquet tsv txt xls xlsx xml".split())  # noqa: SIM905
LITTER = frozenset(
    {"__macosx", "__pycache__", "@eadir", "@recycle", "@recently-snapshot", "@__thumb", "#recycle", "#snapshot"}
    | {"$recycle.bin", "recycler", "system volume information", "lost+found", "@tmp", "@sharebin"}
)


class File(NamedTuple):
    path: str
    size: int
    modified: int
    changed: int


@dataclass(eq=False)
class Folder:
    """Paths are relative to the dataset."""

    name: str
    path: str
    files: list[File] = field(default_factory=list)
    children: list["Folder"] = field(default_factory=list)
    documents: list[str] = field(default_factory=list)

    def all_files(self) -> Iterator[File]:
        yield from self.files
        for child in self.children:
            yield from child.all_files()

    def all_folders(self) -> Iterator["Folder"]:
        yield self
        for child in self.children:
            yield from child.all_folders()

    def count_files(self) -> int:
        return len(self.files) + sum(child.count_files() for child in self.children)

    def has_pictures(self) -> bool:
        return bool(self.files) or any(child.has_pictures() for child in self.children)

    def children_with_pictures(self) -> list["Folder"]:
        return [child for child in self.children if child.has_pictures()]


@dataclass
class Skipped:
    unreadable: dict[str, str] = field(default_factory=dict)
    repeated: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)


def walk(root: Path, skipped: Skipped, *, prefix: str = "", without: Path | None = None) -> Folder:
    """The tree under `root`, in name order. Links wait until last, so that a folder goes by its real name."""
    top = Folder(root.name, prefix)
    # A link to any folder above the root would bring in the root's neighbours.
    seen = {_identity(path) for path in root.resolve().parents}
    if without:
        seen.add(_identity(without))
    seen.discard(_identity(root))
    waiting: deque[tuple[Folder | None, Folder, str]] = deque([(None, top, str(root))])
    while waiting:
        parent, folder, location = waiting.popleft()
        try:
            identity = _identity(location)
            if identity in seen:
                if Path(location).is_symlink():
                    skipped.repeated.append(folder.path)
                continue
            seen.add(identity)
            with os.scandir(location) as listing:
                entries = deque(sorted(listing, key=lambda entry: entry.name))
        except OSError as error:
            skipped.unreadable[folder.path or "."] = error.strerror or str(error)
            continue
        if parent:
            bisect.insort(parent.children, folder, key=lambda child: child.name)
        for entry in _list_files(entries, folder, skipped):
            child = Folder(entry.name, f"{folder.path}/{entry.name}" if folder.path else entry.name)
            if entry.is_symlink():
                waiting.append((folder, child, entry.path))
            else:
                waiting.appendleft((folder, child, entry.path))
    return top


def _list_files(entries: deque[os.DirEntry[str]], folder: Folder, skipped: Skipped) -> list[os.DirEntry[str]]:
    """Put the pictures into `folder`, and return the subfolders, last first."""
    subfolders = []
    prefix = f"{folder.path}/" if folder.path else ""
    while entries:
        # An entry keeps its status, which is several times the size of what is needed of it.
        entry = entries.popleft()
        name = entry.name.lower()
        if name[0] == "." or name in LITTER:
            continue
        try:
            if entry.is_dir():
                subfolders.append(entry)
                continue
            status = entry.stat()
        except OSError as error:
            skipped.unreadable[prefix + entry.name] = "a broken link" if entry.is_symlink() else str(error.strerror)
            continue
        _, dot, suffix = name.rpartition(".")
        if not entry.is_file():
            continue
        if dot and suffix in UNSUPPORTED_SUFFIXES:
            skipped.unsupported.append(prefix + entry.name)
        elif (dot and suffix in PICTURE_SUFFIXES) or (not _is_suffix(dot, suffix) and _opens(entry.path)):
            folder.files.append(File(prefix + entry.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        elif dot and suffix in DOCUMENT_SUFFIXES:
            folder.documents.append(prefix + entry.name)
        elif is_archive(name) or suffix in ("7z", "rar"):
            skipped.archives.append(prefix + entry.name)
    return subfolders[::-1]


def _is_suffix(dot: str, ending: str) -> bool:
    """Downloads end in `.jpg?w=640` or in nothing at all, and then the content decides."""
    return bool(dot) and ending.isalnum() and not ending.isdigit()


def _opens(path: str) -> bool:
    try:
        open_header(path).close()
    except Exception:
        return False
    return True


def _identity(path: Path | str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino
