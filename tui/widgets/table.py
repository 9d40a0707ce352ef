"""A list with a cursor that builds only the rows in view, so that 50,000 answer as quickly as 5."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from imgtui.tui.widgets.text import MUTED, lines, text

# Given the width, makes a line.
Heading = Callable[[int], str]
Row = Callable[[int, int], Content]


class Table(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "move(-1000000000)", show=False),
        Binding("end", "move(1000000000)", show=False),
    ]
    marks_rows = True

    @dataclass
    class Moved(Message):
        table: "Table"

        @property
        def control(self) -> "Table":
            return self.table

    def __init__(self, title: str = "", *, id: str | None = None, empty: str = "") -> None:
        super().__init__(id=id)
        self.border_title, self._empty = text(title), empty
        self._caption = self._subtitle = ""
        self.length = self.cursor = self._top = 0
        self._row: Row = lambda index, width: Content()
        self._heading: Heading | None = None

    def fill(self, length: int, row: Row, heading: Heading | None = None, cursor: int | None = None) -> None:
        self.length, self._row, self._heading = length, row, heading
        self._place(self.cursor if cursor is None else cursor)

    def caption(self, words: str) -> None:
        self._caption = words
        self._place(self.cursor)

    def go_to(self, index: int) -> None:
        self._place(index)
        self.post_message(self.Moved(self))

    def action_move(self, step: int) -> None:
        self.go_to(self.cursor + step)

    def action_page(self, step: int) -> None:
        self.action_move(step * self._room)

    def on_resize(self) -> None:
        self._place(self.cursor)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.go_to(self._top + offset.y - bool(self._heading))

    def on_mouse_scroll_down(self) -> None:
        self.action_move(1)

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-1)

    @property
    def _room(self) -> int:
        return max(1, self.size.height - bool(self._heading))

    def _place(self, cursor: int) -> None:
        self.cursor = max(0, min(cursor, self.length - 1))
        self._top = max(0, min(self._top, self.cursor, self.length - self._room), self.cursor - self._room + 1)
        position = f"row {self.cursor + 1:,} of {self.length:,}" if self.length > self._room else ""
        if (subtitle := " · ".join(filter(None, [self._caption, position]))) != self._subtitle:
            self._subtitle, self.border_subtitle = subtitle, text(subtitle)
        self.refresh()

    def render(self) -> Content:
        if not self.length:
            return text((self._empty, MUTED))
        width = self.size.width - 1
        shown = [text(" ", (self._heading(width), MUTED)).truncate(width + 1)] if self._heading else []
        for index in range(self._top, min(self.length, self._top + self._room)):
            row, chosen = self._row(index, width).truncate(width, ellipsis=True), index == self.cursor
            if chosen and self.marks_rows and self.has_focus:
                row = row.truncate(width, pad=True).stylize("bold on $primary 35%")
            shown.append(text("▸" if chosen else " ", row))
        return lines(*shown)
