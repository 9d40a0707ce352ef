"""Errors that are told to the user as a sentence with the cause and the remedy."""

import errno


class ImgtuiError(Exception):
    """Something failed for a reason that the message explains."""

    exit_status = 1

    def lines(self) -> list[str]:
        """The message as it is printed. Any line after the first is indented."""
        return [str(self)]


class InputError(ImgtuiError):
    """Bad usage or unusable data."""

    exit_status = 2


class LockedError(ImgtuiError):
    """The test set is locked: its evaluation is not confirmed, or it has been used."""

    exit_status = 3


class DamagedError(InputError):
    """A stored file cannot be read."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause}. {remedy}" if remedy else cause)
        self.cause = cause


class Stopped(BaseException):
    """The user asked the work to stop. It is no `Exception`, so that no library swallows it."""

    exit_status = 130


OUT_OF_MEMORY = "Out of memory. Try a smaller --batch-size or --size, or a smaller --model."


def explain(error: BaseException) -> str:
    """The cause of any failure and, where one is known, the remedy."""
    if isinstance(error, ImgtuiError):
        return str(error)
    if is_out_of_memory(error):
        return OUT_OF_MEMORY
    if isinstance(error, RuntimeError) and any(sign in str(error) for sign in ("gloo", "NCCL")):
        return "Another of the run's training processes died, or can no longer be reached."
    if isinstance(error, OSError) and error.errno:
        where = f" ({error.filename})" if error.filename else ""
        elsewhere = "set IMGTUI_HOME (runs) or IMGTUI_CACHE (the cache) to another folder"
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk is full{where}. Free some space (`imgtui cache --clear` helps), or {elsewhere}."
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST):
            return f"Cannot write: {error.strerror}{where}. Make that a writable folder, or {elsewhere}."
        return f"{error.strerror}{where}."
    return f"{type(error).__name__}: {str(error).rstrip('.')}."


def is_out_of_memory(error: BaseException) -> bool:
    # torch reports a failed allocation as a RuntimeError, on the CPU as on a GPU.
    signs = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc", "alloc_failed")
    from_onednn = str(error) == "could not create a primitive"
    return isinstance(error, MemoryError) or from_onednn or any(sign in str(error).lower() for sign in signs)
