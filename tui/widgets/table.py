"""A list with a cursor that builds only the rows in view, so that 50,000 answer as quickly as 5."""

from collections.abc import Callable
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from imgtui.tui.widgets.text import MUTED, clamp, first_in_view, lines, text

# Given the width.
HeadingMaker = Callable[[int], str]
# Given the row's index and the width.
RowMaker = Callable[[int, int], Content]

# What a table's height needs beyond its rows.
BORDER_HEIGHT = 2
HEADING_HEIGHT = 1
HIGHLIGHT = "bold on $primary 35%"


class Table(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "first_row", show=False),
        Binding("end", "last_row", show=False),
    ]
    highlights_row = True
    # A row's text stands in the middle of so many lines.
    row_height = 1

    class Moved(Message):
        """The cursor has moved."""

    def __init__(self, title: str = "", *, id: str | None = None, empty: str = "") -> None:
        """`empty` is shown while there are no rows."""
        super().__init__(id=id)
        self.border_title = text(title)
        self.length = 0
        self.cursor = 0
        self._empty_message = empty
        self._caption = ""
        self._subtitle = ""
        self._top_row = 0
        self._make_row: RowMaker = lambda index, width: Content()
        self._make_heading: HeadingMaker | None = None

    def fill(self, length: int, row: RowMaker, heading: HeadingMaker | None = None, cursor: int | None = None) -> None:
        self.length = length
        self._make_row = row
        self._make_heading = heading
        self._place_cursor(self.cursor if cursor is None else cursor)

    def set_caption(self, caption: str) -> None:
        self._caption = caption
        self._place_cursor(self.cursor)

    def go_to(self, index: int) -> None:
        self._place_cursor(index)
        self.post_message(self.Moved())

    def action_move(self, step: int) -> None:
        self.go_to(self.cursor + step)

    def action_page(self, step: int) -> None:
        self.action_move(step * self._rows_in_view)

    def action_first_row(self) -> None:
        self.go_to(0)

    def action_last_row(self) -> None:
        self.go_to(self.length - 1)

    def on_resize(self) -> None:
        self._place_cursor(self.cursor)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.go_to(self._top_row + (offset.y - self._heading_height) // self.row_height)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    @property
    def _heading_height(self) -> int:
        return HEADING_HEIGHT if self._make_heading else 0

    @property
    def _rows_in_view(self) -> int:
        return max(1, (self.size.height - self._heading_height) // self.row_height)

    def _place_cursor(self, cursor: int) -> None:
        self.cursor = clamp(cursor, 0, self.length - 1)
        self._top_row = first_in_view(self._top_row, self.cursor, in_view=self._rows_in_view, length=self.length)
        self._update_subtitle()
        self.refresh()

    def _update_subtitle(self) -> None:
        parts = []
        if self._caption:
            parts.append(self._caption)
        if self.length > self._rows_in_view:
            parts.append(f"row {self.cursor + 1:,} of {self.length:,}")
        subtitle = " · ".join(parts)
        if subtitle != self._subtitle:
            self._subtitle = subtitle
            self.border_subtitle = text(subtitle)

    def filler(self, index: int, width: int) -> Content:
        """The other lines of a tall row."""
        return Content()

    def render(self) -> Content:
        if not self.length:
            return text((self._empty_message, MUTED))
        width = self.size.width - 1  # The first column is the cursor's.
        shown = []
        if self._make_heading:
            heading = text(" ", (self._make_heading(width), MUTED))
            shown.append(heading.truncate(self.size.width))
        end = min(self.length, self._top_row + self._rows_in_view)
        for index in range(self._top_row, end):
            row = self._make_row(index, width).truncate(width, ellipsis=True)
            at_cursor = index == self.cursor
            if at_cursor and self.highlights_row and self.has_focus:
                row = row.truncate(width, pad=True).stylize(HIGHLIGHT)
            filler = [text(" ", self.filler(index, width))] if self.row_height > 1 else []
            above = (self.row_height - 1) // 2
            shown += [*filler * above, text("▸" if at_cursor else " ", row), *filler * (self.row_height - 1 - above)]
        return lines(*shown)
