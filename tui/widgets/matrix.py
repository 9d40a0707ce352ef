"""The confusion matrix, with each class's recall and precision, and a cursor on one cell."""

import os
import re
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.api.runs import Score, words
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import CURSOR, MUTED, WARNING, Part, cell, clamp, column_width, first_in_view, text

# With more than this, the worst classes come first.
MANY_CLASSES = 20
# Of the recall and precision columns together.
FIGURES_WIDTH = 26
MIN_COUNT_WIDTH = 3
PERCENT_WIDTH = len("100%")


class Matrix(Table):
    """Rows are targets and columns are predictions."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "sideways(-1)", show=False),
        Binding("right,l", "sideways(1)", show=False),
    ]
    highlights_row = False
    score: Score

    def __init__(self) -> None:
        super().__init__()
        self._as_percentages = False
        # The class at each row, and at each column.
        self._labels: list[int] = []
        self._cursor_column = 0
        self._first_column = 0
        self._longest_name = 0
        self._longest_count = 0
        self._shared_start = ""

    def show(self, score: Score) -> None:
        classes = len(score.classes)
        many = classes > MANY_CLASSES
        size_changed = classes != len(self._labels)
        self.score = score
        self._labels = score.worst_first() if many else list(range(classes))
        self._longest_name = column_width(score.classes, 6, 24)
        self._shared_start = _shared_words(score.classes)
        self._longest_count = len(str(max(score.cells.values())))
        self.border_title = text("true ↓  called →  (worst classes first)" if many else "true ↓  called →")
        self.fill(classes, self._line, self._headings)

        if size_changed:
            # The cursor starts on the commonest mistake, or else in the corner.
            target = predicted = self._labels[0]
            if not many and score.confusions:
                target, predicted, _ = score.confusions[0]
            self._cursor_column = self._labels.index(predicted)
            self.go_to(self._labels.index(target))

    @property
    def selected(self) -> tuple[int, int]:
        """The target and the predicted class at the cursor."""
        return self._labels[self.cursor], self._labels[self._cursor_column]

    def toggle_percentages(self) -> None:
        self._as_percentages = not self._as_percentages
        self.refresh()

    def action_sideways(self, step: int) -> None:
        self._cursor_column = clamp(self._cursor_column + step, 0, self.length - 1)
        self.go_to(self.cursor)

    def _fit_columns(self, width: int) -> tuple[int, int, range]:
        """Scroll to the cursor, and return the width of the names, the width of a cell and the columns in view."""
        name_width = min(self._longest_name, max(8, width // 6))
        room = width - name_width - FIGURES_WIDTH

        # A cell is as wide as its heading if all columns then fit. Each has a space before it.
        narrowest = max(PERCENT_WIDTH if self._as_percentages else MIN_COUNT_WIDTH, self._longest_count)
        cell_width = clamp(room // self.length - 1, narrowest, max(self._longest_name, 4 * self.row_height))
        in_view = clamp(room // (cell_width + 1), 1, self.length)

        first = first_in_view(self._first_column, self._cursor_column, in_view=in_view, length=self.length)
        self._first_column = first
        return name_width, cell_width, range(first, first + in_view)

    def _headings(self, width: int) -> str:
        name_width, cell_width, columns = self._fit_columns(width)
        shared = self._shared_start if self._longest_name > cell_width else ""
        names = [self.score.classes[self._labels[column]].removeprefix(shared) for column in columns]
        headings = "".join(" " + cell(name, cell_width, ">" if self.row_height == 1 else "^") for name in names)
        more_left = "◂" if columns.start > 0 else ""
        more_right = "▸" if columns.stop < self.length else " "
        return f"{more_left:>{name_width}}{headings}{more_right} recall (95 %)      prec."

    def _line(self, row: int, width: int) -> Content:
        name_width, cell_width, columns = self._fit_columns(width)
        figures = self.score.per_class[self._labels[row]]
        parts: list[Part] = [cell(figures.name, name_width)]
        for column in columns:
            parts += [" ", self._cell(row, column, cell_width)]
        parts.append(f"  {words.recall(figures):16}")
        parts.append((" ?" if figures.too_few else "  ", WARNING))
        parts.append(f"{words.precision(figures):>6}")
        return text(*parts)

    def filler(self, index: int, width: int) -> Content:
        name_width, cell_width, columns = self._fit_columns(width)
        parts: list[Part] = [" " * name_width]
        for column in columns:
            parts += [" ", (" " * cell_width, self._cell(index, column, cell_width)[1])]
        return text(*parts)

    def _cell(self, row: int, column: int, width: int) -> tuple[str, str]:
        target = self._labels[row]
        predicted = self._labels[column]
        number = self.score.cells.get((target, predicted), 0)
        if number == 0:
            shown = "·"
            style = MUTED
        else:
            share = number / max(self.score.per_class[target].n, 1)
            shown = f"{share:.0%}" if self._as_percentages else str(number)
            colour = "$primary" if target == predicted else "$error"
            opacity = round(15 + 45 * share**0.5)  # The root keeps a small share visible.
            style = f"on {colour} {opacity}%"

        if self.has_focus and row == self.cursor and column == self._cursor_column:
            style = CURSOR
        if target == predicted:
            style += " bold"
        return shown.rjust(width) if self.row_height == 1 else shown.center(width), style


def _shared_words(names: list[str]) -> str:
    """The whole words that all the names start with, such as `defect_`. A narrow heading does without them."""
    return re.sub(r"[^\W_]*$", "", os.path.commonprefix([name[:-1] for name in names]), count=1)  # noqa: RUF071
