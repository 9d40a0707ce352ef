"""Errors, progress and small pieces of wording."""

from imgtui.engine.cores import claim_process
from imgtui.engine.errors import NO_ROOM, DamagedError, ImgtuiError, InputError, Stopped, explain
from imgtui.engine.progress import Progress, ProgressState, ProgressTracker
from imgtui.engine.text import count, printable, size_in_words, some

__all__ = [
    "NO_ROOM",
    "DamagedError",
    "ImgtuiError",
    "InputError",
    "Progress",
    "ProgressState",
    "ProgressTracker",
    "Stopped",
    "claim_process",
    "count",
    "explain",
    "printable",
    "size_in_words",
    "some",
]
