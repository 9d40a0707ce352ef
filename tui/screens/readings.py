"""Choosing where the labels come from."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import count
from imgtui.engine.api.datasets import Reading
from imgtui.tui.screens.base import ReplyScreen
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import BORDER_HEIGHT, Table
from imgtui.tui.widgets.text import MUTED, cell, lines, text

MAX_ROWS = 8
MAX_CLASSES = 40
COUNT_WIDTH = len("10,000 classes")


class ReadingPicker(ReplyScreen[Reading]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "choose")]

    def __init__(self, cause: str, readings: list[Reading]) -> None:
        super().__init__()
        self._cause = cause
        self._readings = readings

    def compose(self) -> ComposeResult:
        yield Static(lines((self._cause, "bold")), classes="lead")
        yield Table("take the labels from")
        yield Static(id="preview", classes="lead")
        yield KeyBar()

    def on_mount(self) -> None:
        table = self.query_one(Table)
        table.styles.height = min(len(self._readings), MAX_ROWS) + BORDER_HEIGHT
        table.fill(len(self._readings), self._line)
        self.on_table_moved()

    def _line(self, row: int, width: int) -> Content:
        reading = self._readings[row]
        classes = count(len(reading.class_sizes), "class")
        return text(cell(reading.source, width - COUNT_WIDTH), cell(classes, COUNT_WIDTH, ">"))

    def on_table_moved(self) -> None:
        reading = self._readings[self.query_one(Table).cursor]
        preview = lines(reading.preview(MAX_CLASSES), "", (f"In a command: {reading.flags}", MUTED))
        self.query_one("#preview", Static).update(preview)

    def action_choose(self) -> None:
        self.reply(self._readings[self.query_one(Table).cursor])
