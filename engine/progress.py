"""How slow work tells whoever waits for it how far it has come."""

from collections.abc import Callable

# (stage, done, total). A total of 0 means that the length is unknown.
Progress = Callable[[str, int, int], None]


def quietly(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not care."""
