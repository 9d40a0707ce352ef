"""Progress on stderr."""

import sys
import time

from imgtui.engine.api.basics import ProgressTracker, printable
from imgtui.tui.cli.output import err
from imgtui.tui.phrases import pace

BAR_WIDTH = 20
SECONDS_BETWEEN_REDRAWS = 0.1
SECONDS_BETWEEN_LOG_LINES = 15
# Stages that are over in a moment would only clutter a log.
SECONDS_BEFORE_A_LOG_LINE = 1
ERASE_TO_END_OF_LINE = "\x1b[K"


class ProgressBar:
    """A `Progress`: a bar on a terminal, and a plain line now and then in a pipe."""

    def __init__(self) -> None:
        self._tracker = ProgressTracker()
        self._next_output_at = time.monotonic() + SECONDS_BEFORE_A_LOG_LINE
        self._line_shown = ""

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, stage: str, done: int, total: int) -> None:
        is_new_stage = stage != self._tracker.state.stage
        self._tracker(stage, done, total)
        now = time.monotonic()
        on_terminal = err.console.is_terminal
        if is_new_stage:
            # What a stage will cost in disk or download is said before it is spent.
            delay = 0 if on_terminal or self._tracker.state.stage.states_cost else SECONDS_BEFORE_A_LOG_LINE
            self._next_output_at = now + delay
        if now < self._next_output_at:
            return

        percentage = f" {100 * done // total} %" if total else "…"
        figures = f"{percentage} {pace(self._tracker.state)}"
        if on_terminal:
            self._next_output_at = now + SECONDS_BETWEEN_REDRAWS
            self._redraw(printable(stage) + _bar(done, total) + figures)
        else:
            self._next_output_at = now + SECONDS_BETWEEN_LOG_LINES
            err.line(f"{stage}{figures}".rstrip())

    def clear(self) -> None:
        """Call this before anything else is printed."""
        self._redraw("")

    def _redraw(self, line: str) -> None:
        if line:
            line = line[: err.console.width - 1]
        if line != self._line_shown:
            self._line_shown = line
            print(f"\r{line}{ERASE_TO_END_OF_LINE}", end="", file=sys.stderr, flush=True)


def _bar(done: int, total: int) -> str:
    if not total:
        return ""
    filled = BAR_WIDTH * done // total
    return " " + "━" * filled + "─" * (BAR_WIDTH - filled)
