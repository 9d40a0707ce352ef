"""Where imgtui keeps its files, and how it writes them: privately, atomically and with a format version.

Each stored type has a reader and a writer that spell out its keys, so that renaming a field cannot change a file.
Every header that is read here has the key `format`. To change a format, raise FORMAT and migrate in that type's reader.
"""

import errno
import fcntl
import hashlib
import json
import os
import secrets
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import platformdirs

from imgtui.engine.errors import DamagedError, ImgtuiError, is_out_of_memory

FORMAT = 2
# Raise it when a file would decode differently, so that all that is cached is made again.
CACHE_VERSION = 3


def home() -> Path:
    """Runs, splits and the ledger."""
    chosen = os.environ.get("IMGTUI_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("imgtui")


def cache() -> Path:
    """Whatever can be made again. It is always a folder of imgtui's own, so that clearing it is safe."""
    if chosen := os.environ.get("IMGTUI_CACHE"):
        return Path(chosen).expanduser().absolute() / "imgtui-cache"
    return home() / "cache" if os.environ.get("IMGTUI_HOME") else platformdirs.user_cache_path("imgtui")


def nearest_existing(path: Path) -> Path:
    """It or its nearest parent. A link that leads nowhere counts, since nothing can be made in its place."""
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


def private_folder(path: Path) -> Path:
    # mkdir(parents=True) would give the parents the default mode.
    if not path.parent.is_dir():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, flags: int = 0) -> IO[bytes]:
    """Open for unbuffered reading and writing, creating the file if need be."""
    private_folder(path.parent)
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600), "r+b", buffering=0)


@contextmanager
def written_beside(target: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """A path to write, which becomes `target` at the end. After a failure, whatever was there is unchanged."""
    # The target's own name may be as long as a name can be.
    partial = target.with_name(f".{target.name[:48]}.{secrets.token_hex(4)}.part")
    try:
        yield partial
        if overwrite:
            partial.replace(target)
        else:
            _link_or_rename(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _link_or_rename(partial: Path, target: Path) -> None:
    """A link, unlike a rename, refuses a name that was taken meanwhile. Not every file system has links."""
    try:
        target.hardlink_to(partial)
    except OSError:
        if os.path.lexists(target):
            raise FileExistsError from None
        partial.rename(target)


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """A private file that takes the place of `path` once it is whole. A `durable` one survives a power cut too."""
    private_folder(path.parent)
    try:
        with written_beside(path) as partial, open(partial, "xb", opener=_privately) as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = str(path)
        raise


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def write_all(file: IO[bytes], content: bytes) -> None:
    """To an unbuffered file. A short write is followed by the error that explains it."""
    while content:
        content = content[file.write(content) :]


def append_durably(path: Path, line: bytes) -> None:
    """Call it under a lock. What a kill or a full disk left of an earlier line is cut off first."""
    with open_private(path) as file:
        end = file.seek(0, os.SEEK_END)
        if end and os.pread(file.fileno(), 1, end - 1) != b"\n":
            file.seek(path.read_bytes().rfind(b"\n") + 1)
            file.truncate()
        write_all(file, line + b"\n")
        os.fsync(file.fileno())


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process or thread is inside `locked(path)`."""
    with open_private(path) as file:
        with needing_locks(path):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def needing_locks(path: Path) -> Iterator[None]:
    """Name the cause where a file system cannot lock, as Lustre cannot without `flock`, or NFS without its daemon."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise ImgtuiError(
            f"The file system of {path.parent} does not support locks ({error.strerror}), which imgtui needs. "
            "Set IMGTUI_HOME (and IMGTUI_CACHE, if you use it) to a folder on one that does, such as a local disk."
        ) from error


def to_json(value: Any, indent: int | None = None) -> str:
    """Valid JSON, in which a figure that is not finite is null."""
    try:
        return json.dumps(value, allow_nan=False, indent=indent)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=indent)


def write_document(path: Path, document: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        file.write(to_json({"format": FORMAT, **document}, indent=1).encode())


def read_document(path: Path) -> dict[str, Any]:
    with reading(path):
        return refuse_newer_format(json.loads(path.read_bytes()), path)


def write_table(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Any], *, durable: bool = True) -> None:
    """A zip of a JSON header and NumPy arrays. Its checksums reveal damage."""
    import numpy as np  # Kept out of the start-up of commands that read only headers.

    with replacing(path, durable=durable) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", to_json({"format": FORMAT, **header}))
        for name, content in arrays.items():
            if isinstance(content, list):
                archive.writestr(f"{name}.json", json.dumps(content))
            else:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, content, allow_pickle=False)


def read_header(path: Path) -> dict[str, Any]:
    with reading(path), zipfile.ZipFile(path) as archive:
        return refuse_newer_format(json.loads(archive.read("header.json")), path)


def read_table(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    import numpy as np

    with reading(path), zipfile.ZipFile(path) as archive:
        members: dict[str, Any] = {}
        for name in archive.namelist():
            stem, _, kind = name.rpartition(".")
            with archive.open(name) as member:
                members[stem] = json.load(member) if kind == "json" else np.lib.format.read_array(member)
        return refuse_newer_format(members.pop("header"), path), members


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to make sense of a stored file into an error that names it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, DamagedError) or is_out_of_memory(error):
            raise
        state = "missing" if isinstance(error, FileNotFoundError) else f"damaged ({error})"
        raise DamagedError(f"{path} is {state}", "Restore it from a backup, or delete what it belongs to.") from error


def refuse_newer_format(document: dict[str, Any], path: Path) -> dict[str, Any]:
    if int(document["format"]) > FORMAT:
        raise DamagedError(f"{path} was written by a newer imgtui", "Upgrade imgtui to open it.")
    return document


def name_for(*parts: object) -> str:
    """A short file name that stands for `parts`."""
    return hashlib.sha256(repr(parts).encode(errors="surrogateescape")).hexdigest()[:16]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_if_intact(path: Path, expected: str | None = None) -> str | None:
    """For a download, of which the hub's client checks only the length. Its cache links to a file by its SHA-256."""
    expected = expected or (path.readlink().name if path.is_symlink() else "")
    digest = file_hash(path)
    can_be_checked = len(expected) == len(digest)
    return None if can_be_checked and digest != expected else digest


def disk_use() -> tuple[int, int]:
    """The bytes that are stored, and the bytes in the cache."""
    parts = ("runs", "splits", "ledger", "descriptions", "predicted", "corrections")
    stored = sum(_bytes_under(home() / part) for part in parts)
    return stored, _bytes_under(cache())


def _bytes_under(folder: Path) -> int:
    """Hard links count once."""
    sizes = {}
    for path in folder.rglob("*"):
        try:
            status = path.lstat()
        except FileNotFoundError:  # A live run replaces its files while we look.
            continue
        if not stat.S_ISDIR(status.st_mode):
            sizes[status.st_ino] = status.st_size
    return sum(sizes.values())
