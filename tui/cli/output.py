"""Writing to the terminal and to pipes. Results go to stdout and everything else to stderr."""

import sys
import textwrap
import time
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from imgtui.engine import storage
from imgtui.engine.runs.pulse import Pacer
from imgtui.engine.text import printable
from imgtui.tui.phrases import pace

SECONDS_BETWEEN_LINES = 15
# Stages that are over in a moment would only clutter a log.
SECONDS_BEFORE_A_LINE = 1


class Printer:
    """Text stays text: nothing in it is read as markup, or reaches the terminal as a control code."""

    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, soft_wrap=True, highlight=False)

    def line(self, text: str = "", style: str = "") -> None:
        if style and self.console.is_terminal:
            self.console.print(Text(printable(text), style))
        else:
            print(printable(text), file=self.console.file, flush=True)

    def prose(self, *sentences: str, style: str = "", indent: str = "") -> None:
        width = min(self.console.width, 120) if self.console.is_terminal else 10**6
        text = printable(" ".join(filter(None, sentences)))
        for line in textwrap.wrap(
            text,
            width,
            initial_indent=indent,
            subsequent_indent=" " * len(indent),
            break_long_words=False,
            break_on_hyphens=False,
        ):
            self.line(line, style)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
        """`align` has `<` or `>` for each column."""
        lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        for number, cells in enumerate(lines):
            gaps = [" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)]
            padded = (
                cell + gap if side == "<" else gap + cell for cell, gap, side in zip(cells, gaps, align, strict=True)
            )
            self.line("  ".join(padded).rstrip(), "" if number else "dim")


out, err = Printer(), Printer(stderr=True)


def print_json(document: Any) -> None:
    print(storage.to_json(document), flush=True)


class Meter:
    """A `Progress`: a bar on a terminal, and a plain line now and then in a pipe."""

    def __init__(self) -> None:
        self._pacer, self._due, self._shown = Pacer(), time.monotonic() + SECONDS_BEFORE_A_LINE, ""

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, stage: str, done: int, total: int) -> None:
        is_new = stage != self._pacer.pulse.stage
        self._pacer(stage, done, total)
        now, terminal = time.monotonic(), err.console.is_terminal
        if is_new:
            # What a stage will cost in disk or download is said before it is spent.
            self._due = now + (0 if terminal or stage.endswith((")", "cache")) else SECONDS_BEFORE_A_LINE)
        if now < self._due:
            return
        self._due = now + (0.1 if terminal else SECONDS_BETWEEN_LINES)
        share, remark = f" {100 * done // total} %" if total else "…", pace(self._pacer.pulse)
        if not terminal:
            err.line(f"{stage}{share} {remark}".rstrip())
            return
        filled = 20 * done // total if total else 0
        bar = f" {'━' * filled}{'─' * (20 - filled)}" if total else ""
        if (line := f"{printable(stage)}{bar}{share} {remark}"[: err.console.width - 1]) != self._shown:
            self._shown = line
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Before anything else is printed."""
        if self._shown:
            self._shown = ""
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
