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


class UnavailableError(InputError):
    """A model's weights are not on this machine, and cannot be downloaded."""

    # As the user or the ladder named it.
    model = ""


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


OUT_OF_MEMORY = (
    "Out of memory. Try a smaller --batch-size or --size, or a smaller --model. "
    "If other jobs fill the GPU, wait for them or use --device cpu."
)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
LOST_RANK = "Another of the run's training processes died, or can no longer be reached."
# torch reports a failed allocation as a RuntimeError, on the CPU as on a GPU.
_NO_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory", "bad_alloc", "alloc_failed")
# cuDNN says the first two when no algorithm's workspace fits. Under MIG, the allocator fails as it words its own error.
_LIKELY_NO_MEMORY = ("unable to find an engine", "unable to find a valid cudnn algorithm", "nvml_success == r")
_PEER_IS_GONE = ("gloo", "remote process exited", "connection closed", "connection reset", "ncclremoteerror")


def explain(error: BaseException) -> str:
    """The cause of any failure and, where one is known, the remedy."""
    if isinstance(error, ImgtuiError):
        return str(error)
    lines = str(error).strip().splitlines()
    if _says(error, _LIKELY_NO_MEMORY):
        return f"{OUT_OF_MEMORY} If memory is plentiful, run `imgtui doctor`. torch said: {lines[0].rstrip('.')}."
    if isinstance(error, RuntimeError) and _says(error, ("/dev/shm", "shared memory segment")):
        return (
            "/dev/shm is too small for the training processes to talk through. "
            "Give the container more (Docker's --shm-size=1g), or set NCCL_SHM_DISABLE=1."
        )
    if is_out_of_memory(error):
        return OUT_OF_MEMORY
    if isinstance(error, RuntimeError) and _says(error, _PEER_IS_GONE):
        return LOST_RANK
    if isinstance(error, RuntimeError) and _says(error, ("nccl",)):
        return f"The GPUs cannot talk to each other: {lines[-1].rstrip('.')}. NCCL_DEBUG=INFO makes NCCL say more."
    if isinstance(error, OSError) and error.errno:
        where = f" ({error.filename})" if error.filename else ""
        elsewhere = "set IMGTUI_HOME (runs) or IMGTUI_CACHE (the cache) to another folder"
        if error.errno in NO_ROOM:
            return f"The disk is full{where}. Free some space (`imgtui cache --clear` helps), or {elsewhere}."
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR, errno.EEXIST):
            return f"Cannot write: {error.strerror}{where}. Make that a writable folder, or {elsewhere}."
        return f"{error.strerror}{where}."
    return f"{type(error).__name__}: {str(error).rstrip('.')}."


def is_out_of_memory(error: BaseException) -> bool:
    from_onednn = str(error) == "could not create a primitive"
    return isinstance(error, MemoryError) or from_onednn or _says(error, _NO_MEMORY + _LIKELY_NO_MEMORY)


def _says(error: BaseException, signs: tuple[str, ...]) -> bool:
    return any(sign in str(error).lower() for sign in signs)
