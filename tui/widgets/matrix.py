"""The confusion matrix, with each class's recall and precision, and a cursor on one cell."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.runs import words
from imgtui.engine.scoring.score import Score
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import CURSOR, MUTED, WARNING, Part, cell, text, width_of

MANY_CLASSES = 20
FIGURES_WIDTH = 26


class Matrix(Table):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "sideways(-1)", show=False),
        Binding("right,l", "sideways(1)", show=False),
    ]
    marks_rows = False
    score: Score

    def __init__(self) -> None:
        super().__init__()
        self.shares, self._column, self._first = False, 0, 0
        self._order: list[int] = []

    def show(self, score: Score) -> None:
        many, before = len(score.classes) > MANY_CLASSES, len(self._order)
        self.score, self._order = score, score.worst_first() if many else list(range(len(score.classes)))
        self._names = width_of(score.classes, 6, 24)
        self._digits = len(f"{max(score.cells.values())}")
        self.border_title = text("true ↓  called →" + "  (worst classes first)" * many)
        self.fill(len(self._order), self._line, self._headings)
        if before != len(self._order):
            truth, called, _ = (score.confusions or [(0, 0, 0)])[0] if not many else (self._order[0], self._order[0], 0)
            self._column = self._order.index(called)
            self.go_to(self._order.index(truth))

    @property
    def chosen(self) -> tuple[int, int]:
        return self._order[self.cursor], self._order[self._column]

    def action_sideways(self, step: int) -> None:
        self._column = max(0, min(self._column + step, self.length - 1))
        self.go_to(self.cursor)

    def _geometry(self, width: int) -> tuple[int, int, range]:
        """The width of the names and of a cell, and the columns in view."""
        names = min(self._names, max(8, width // 6))
        room = width - names - FIGURES_WIDTH
        each = max(4 if self.shares else 3, self._digits, min(self._names, room // self.length - 1)) + 1
        fitting = max(1, min(self.length, room // each))
        self._first = max(0, min(self._first, self._column, self.length - fitting), self._column - fitting + 1)
        return names, each, range(self._first, self._first + fitting)

    def _headings(self, width: int) -> str:
        names, each, columns = self._geometry(width)
        called = "".join(" " + cell(self.score.classes[self._order[column]], each - 1, ">") for column in columns)
        before, after = "◂" * (columns[0] > 0), "▸" if columns[-1] < self.length - 1 else " "
        return f"{before:>{names}}{called}{after} recall (95 %)      prec."

    def _line(self, row: int, width: int) -> Content:
        names, each, columns = self._geometry(width)
        truth = self._order[row]
        figures = self.score.per_class[truth]
        parts: list[Part] = [cell(figures.name, names)]
        for column in columns:
            called = self._order[column]
            number = self.score.cells.get((truth, called), 0)
            share = number / max(figures.n, 1)
            shown = "·" if not number else f"{share:.0%}" if self.shares else str(number)
            colour = "$primary" if truth == called else "$error"
            style = f"on {colour} {round(15 + 45 * share**0.5)}%" if number else MUTED
            if (row, column) == (self.cursor, self._column) and self.has_focus:
                style = CURSOR
            parts += [" ", (shown.rjust(each - 1), style + " bold" * (truth == called))]
        return text(
            *parts,
            f"  {words.recall(figures):16}",
            (" ?" if figures.too_few else "  ", WARNING),
            f"{words.precision(figures):>6}",
        )
