"""Unpacking a zip or tar into the cache: once, within limits, and never outside its own folder."""

import filecmp
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from contextlib import suppress
from errno import EEXIST, EILSEQ, EINVAL, EISDIR, ENAMETOOLONG, ENOTDIR
from pathlib import Path
from typing import IO

from imgtui.engine import storage
from imgtui.engine.cache_limit import DISK_LEFT_FREE, Lease, make_room
from imgtui.engine.errors import InputError
from imgtui.engine.progress import Progress, Stage
from imgtui.engine.text import printable, size_in_words

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MOST_BYTES = 100 * 10**9
MOST_MEMBERS = 5_000_000
_CHUNK = 2**20
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)
_BY_HAND = "Unpack it by hand and give the folder."
# Any other name could be a picture, a folder of pictures or a file of labels.
_DISPENSABLE = re.compile(r"(^|/)(\.[^./]|__macosx/)|(^|/)(readme|licen[cs]e)(\.txt)?$|\.(md|rst|html|py|sh)$", re.I)

# Paths into an unpacked folder are passed around freely, so a process keeps its lease for good.
_leases: dict[Path, Lease] = {}


def is_archive(path: Path | str) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def source_of(folder: Path) -> Path:
    """The archive that `folder` was unpacked from, or else `folder` itself."""
    root = _root()
    return "/" / folder.relative_to(root) if root in folder.parents else folder


def unpack(archive: Path, progress: Progress) -> Path:
    """The folder that holds what `archive` holds now."""
    try:
        file = archive.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {printable(archive)}: {error.strerror}. Check the path.") from error
    folder = _root() / archive.resolve().relative_to("/")
    # These lie beside the folder, where no member can take their names.
    hidden = f".{storage.name_for(folder.name)}"
    lock, stamp, work = (folder.with_name(f"{hidden}.{kind}") for kind in ("lock", "stamp", "part"))
    _leases[folder] = Lease(folder)
    with file, storage.locked(lock):
        shutil.rmtree(work, ignore_errors=True)
        status = os.fstat(file.fileno())
        version = f"{status.st_size} {status.st_mtime_ns}".encode()
        if folder.is_dir() and stamp.is_file() and stamp.read_bytes() == version:
            return folder
        try:
            make_room(status.st_size)
            unpacker = _Unpacker(archive, file, storage.private_folder(work / "new"), progress)
            unpacker.run()
            _leases[folder].record_size(unpacker.written)
            stamp.unlink(missing_ok=True)
            if folder.exists():
                folder.rename(work / "old")
            (work / "new").rename(folder)
            with storage.replacing(stamp) as stamp_file:
                stamp_file.write(version)
        finally:
            shutil.rmtree(work, ignore_errors=True)
    return folder


def _root() -> Path:
    return storage.cache().resolve() / "archives"


class _Unpacker:
    def __init__(self, archive: Path, file: IO[bytes], folder: Path, progress: Progress) -> None:
        self.archive, self.file, self.folder, self.progress = archive, file, folder, progress
        self.packed_size = os.fstat(file.fileno()).st_size
        self.room = max(shutil.disk_usage(folder).free - DISK_LEFT_FREE, 0)
        self.written = self.members = self.position = 0
        self.stage = Stage("unpacking")

    def run(self) -> None:
        is_zip = self.file.read(4) == b"PK\3\4" or self.archive.name.lower().endswith(".zip")
        try:
            if is_zip:
                self._read_zip()
            else:
                self._read_tar()
        except NotImplementedError as error:
            raise self._refusal("uses a kind of compression that imgtui cannot read") from error
        except (OSError, *_DAMAGE) as error:
            if isinstance(error, OSError):
                if error.errno in (EEXIST, EISDIR, ENOTDIR):
                    raise self._refusal(f"has a file and a folder with one name ({self._named(error)})") from error
                if error.errno in (ENAMETOOLONG, EILSEQ):
                    raise self._refusal(f"has a name that this disk cannot hold ({self._named(error)})") from error
                # gzip and bz2 report damage with no errno, and a damaged zip can seek to before its start.
                if error.errno not in (None, EINVAL):
                    raise
            remedy = "Download or copy it again. If another tool can open it, unpack it by hand and give the folder."
            raise self._refusal("is cut short, damaged or not an archive", remedy) from error
        self.progress(self.stage, self.packed_size, self.packed_size)

    def _read_zip(self) -> None:
        # zipfile lists every member before it answers. The end record of a large zip gives their number at once.
        self.file.seek(max(self.packed_size - 98, 0))
        end_record = self.file.read()
        if end_record.startswith(b"PK\6\6"):
            self._check_limits(0, int.from_bytes(end_record[32:40], "little"))
        with zipfile.ZipFile(self.file) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.header_offset)
            if any(member.flag_bits & 1 for member in members):
                raise self._refusal("is protected by a password")
            size = sum(member.file_size for member in members)
            self._check_limits(size, len(members))
            self._begin(size_in_words(size))
            self.file.seek(0)  # Progress is the position in the file, and the listing is at its end.
            for member in members:
                name = member.filename
                if not member.flag_bits & 0x800:  # macOS writes UTF-8 and does not set this flag.
                    with suppress(UnicodeError):
                        name = name.encode("cp437").decode()
                name = name.replace("\\", "/")
                kind = stat.S_IFMT(member.external_attr >> 16)
                self._count(member.file_size)
                if name.endswith("/") or kind == stat.S_IFDIR:
                    self._make_folder(name)
                # `zip` marks what it has read from a pipe as a pipe.
                elif kind in (0, stat.S_IFREG) or (kind == stat.S_IFIFO and member.file_size):
                    self._write(name, archive.open(member))
                else:
                    self._leave_out(name, "a link or a special file")

    def _read_tar(self) -> None:
        # A tar has no index, so its own size is all that is known beforehand.
        self._check_limits(self.packed_size, 0)
        self.file.seek(0)
        # Mode "r|*" would not verify gzip's checksum. This reads in one pass too, as it only moves forward.
        with tarfile.open(fileobj=self.file, encoding="utf-8") as archive:
            self._begin(f"{'about' if archive.fileobj is self.file else 'at least'} {size_in_words(self.packed_size)}")
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # Millions of them would take gigabytes.
                self._count(member.size)
                if member.isdir():
                    self._make_folder(member.name)
                elif member.isreg() and (content := archive.extractfile(member)):
                    self._write(member.name, content)
                elif member.islnk() and (earlier := self._place(member.linkname)) and earlier.is_file():
                    self._write(member.name, earlier.open("rb"))
                else:
                    self._leave_out(member.name, "a link or a special file")
            # tarfile takes a missing or damaged header for the end. The true end is followed by zeros alone.
            padding = archive.fileobj.read(16 * _CHUNK)
            if not padding or padding.strip(b"\0"):
                raise tarfile.ReadError("no end marker")

    def _place(self, name: str) -> Path | None:
        """Where a member goes, or None if that is outside the folder."""
        parts = name.split("/")
        if len(parts) > 200:  # Making and removing folders is recursive.
            raise self._refusal(f"has folders nested too deeply ({name[:60]}…)")
        is_outside = ".." in parts or re.match("/|[A-Za-z]:/", name)
        return None if is_outside else self.folder / name

    def _make_folder(self, name: str) -> None:
        if path := self._place(name):
            storage.private_folder(path)

    def _write(self, name: str, content: IO[bytes]) -> None:
        with content:
            path = self._place(name)
            if path is None:
                self._leave_out(name, "a path that leads out of its folder")
                return
            is_repeat = path.is_file()
            target = self.folder.with_name("repeat") if is_repeat else path
            if not target.parent.is_dir():
                storage.private_folder(target.parent)
            with os.fdopen(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                while chunk := content.read(_CHUNK):
                    self.written += len(chunk)
                    self._check_limits(self.written, self.members)
                    file.write(chunk)
                    self._report()
        if is_repeat:
            filecmp.clear_cache()  # It remembers answers by size and time, and `target` is used again.
            if not filecmp.cmp(path, target, shallow=False):
                raise self._refusal(f"has two different files named {name}")

    def _leave_out(self, name: str, what: str) -> None:
        if not _DISPENSABLE.search(name):
            raise self._refusal(f"holds {what} ({name}), which imgtui does not unpack")

    def _count(self, size: int) -> None:
        self.members += 1
        self._check_limits(self.written + size, self.members)
        self._report()

    def _check_limits(self, size: int, members: int) -> None:
        if members > MOST_MEMBERS:
            raise self._refusal(f"holds more than the limit of {MOST_MEMBERS:,} files and folders")
        if size > MOST_BYTES:
            raise self._refusal(f"unpacks to more than the limit of {size_in_words(MOST_BYTES)}")
        # A file takes whole blocks of the disk, however small it is.
        if size + 4096 * members > self.room:
            cause = f"needs more than the {size_in_words(self.room)} that the cache's disk can spare"
            raise self._refusal(cause, f"{_BY_HAND} Or set IMGTUI_CACHE to a folder on a larger disk.")

    def _begin(self, size: str) -> None:
        name = f"unpacking {printable(self.archive.name)} ({size} of cache)"
        self.stage = Stage(name, counts_images=False, states_cost=True)
        self.progress(self.stage, 0, self.packed_size)

    def _report(self) -> None:
        position = self.file.tell()
        if position - self.position >= min(self.packed_size / 200, _CHUNK):
            self.position = position
            self.progress(self.stage, position, self.packed_size)

    def _named(self, error: OSError) -> str:
        return os.path.relpath(error.filename, self.folder)

    def _refusal(self, cause: str, remedy: str = _BY_HAND) -> InputError:
        return InputError(printable(f"{self.archive} {cause}. {remedy}"))
