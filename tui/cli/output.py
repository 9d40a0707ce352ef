"""Writing to the terminal and to pipes. Results go to stdout and everything else to stderr."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from imgtui.engine.api import storage
from imgtui.engine.api.basics import printable

MAX_PROSE_WIDTH = 120
# In a pipe a paragraph stays on one line, for grep.
UNLIMITED_WIDTH = 10**6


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
        """One wrapped paragraph. Empty sentences are skipped."""
        width = min(self.console.width, MAX_PROSE_WIDTH) if self.console.is_terminal else UNLIMITED_WIDTH
        paragraph = " ".join(sentence for sentence in sentences if sentence)
        wrapped = textwrap.wrap(
            printable(paragraph),
            width,
            initial_indent=indent,
            subsequent_indent=" " * len(indent),
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in wrapped:
            self.line(line, style)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> None:
        """`align` has `<` or `>` for each column."""
        table = [[printable(cell) for cell in row] for row in (headings, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        for number, cells in enumerate(table):
            padded = [pad(cell, width, side) for cell, width, side in zip(cells, widths, align, strict=True)]
            style = "dim" if number == 0 else ""
            self.line("  ".join(padded).rstrip(), style)


out = Printer()
err = Printer(stderr=True)


def pad(text: str, width: int, align: str = "<") -> str:
    """Like `str.ljust` or `str.rjust`, but a wide character counts as two columns."""
    padding = " " * (width - cell_len(text))
    return text + padding if align == "<" else padding + text


def print_json(document: Any) -> None:
    print(storage.to_json(document), flush=True)
