"""Writing a file for the user: whole or not at all, and with ordinary permissions, unlike imgtui's own files."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from imgtui.engine.api.basics import NO_ROOM, ImgtuiError, InputError
from imgtui.engine.api.storage import written_beside


@contextlib.contextmanager
def writing(path: Path, *, overwrite: bool) -> Iterator[TextIO]:
    """A text file that appears at `path` once it is whole. After a failure, whatever was there is unchanged."""
    try:
        # A rename would put a plain file in the place of a device or a named pipe.
        is_special = overwrite and path.exists() and not path.is_file()
        with path.open("w", encoding="utf-8", newline="") if is_special else _beside(path, overwrite) as file:
            yield file
    except FileExistsError:
        raise InputError(f"{path} exists. Give a new name, so that nothing is overwritten.") from None
    except OSError as error:
        cause = f"Cannot write {path}: {error.strerror}."
        if error.errno in NO_ROOM:
            raise ImgtuiError(f"{cause} Free some space, or give a file on another disk.") from None
        raise InputError(f"{cause} Give a file in a folder that you can write to.") from None


@contextlib.contextmanager
def _beside(path: Path, overwrite: bool) -> Iterator[TextIO]:
    with written_beside(path, overwrite=overwrite) as partial, partial.open("x", encoding="utf-8", newline="") as file:
        if overwrite and path.exists():
            _copy_permissions(path, partial)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    # Some file systems have neither groups nor modes, and the old group may not be one of ours.
    with contextlib.suppress(OSError):
        os.chown(new, -1, status.st_gid)
    with contextlib.suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode))
