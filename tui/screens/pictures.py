"""A list of files beside their pictures: a cell of the matrix, suspect labels, predictions, a problem's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from imgtui.engine.data.decode import Shape
from imgtui.engine.data.pixels import glance
from imgtui.engine.runs import words
from imgtui.engine.scoring.answers import Answer
from imgtui.tui.widgets.gallery import Gallery, Loader, Tile
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import MUTED, cell, lines, tail, text, width_of


@dataclass(frozen=True)
class Item:
    path: str
    cells: tuple[str, ...] = ()
    content: int | None = None
    # Why its picture is not shown.
    withheld: str = ""


def answer_item(answer: Answer) -> Item:
    return Item(answer.path, (answer.truth, answer.prediction, words.percent(answer.confidence)), answer.content)


def tiles_of(root: Path, items: Sequence[Item], typical: Shape) -> Loader:
    def tile(item: Item, width: int, height: int) -> Tile:
        pixels = None if item.withheld else glance(root / item.path, width, height, typical, item.content)
        return Tile(pixels, item.path if pixels is not None else f"({item.withheld or 'changed or gone'})")

    return lambda positions, width, height: [tile(items[position], width, height) for position in positions]


class Pictures(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "enlarge", "large or small"),
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", "next", key_display="←→"),
        Binding("escape,q", "back", "back"),
    ]

    def __init__(
        self, title: str, remark: str, headings: tuple[str, ...], root: Path, items: Sequence[Item], typical: Shape
    ) -> None:
        super().__init__()
        self._title, self._remark, self._headings, self._items = title, remark, headings, items
        self._loader, self._aspect = tiles_of(root, items, typical), typical.width / typical.height
        sample = items[:500]
        self._widths = [
            width_of([heading, *(item.cells[column] for item in sample)], 0, 28)
            for column, heading in enumerate(headings)
        ]

    def compose(self) -> ComposeResult:
        yield Static(lines((self._title, "bold"), (self._remark, MUTED) if self._remark else None), classes="lead")
        yield Table()
        yield Gallery()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        table = self.query_one(Table)
        table.styles.height = len(self._items) + 3
        table.fill(len(self._items), self._line, lambda width: self._columns("path", self._headings, width))
        self.query_one(Gallery).show("", len(self._items), self._loader, self._aspect)
        self.on_table_moved()

    def _columns(self, path: str, cells: tuple[str, ...], width: int) -> str:
        widths = [min(each, width // 4) for each in self._widths]
        rest = "".join(f"  {cell(content, each)}" for content, each in zip(cells, widths, strict=True))
        return tail(path, min(70, width - sum(widths) - 2 * len(widths))) + rest

    def _line(self, row: int, width: int) -> Content:
        return text(self._columns(self._items[row].path, self._items[row].cells, width))

    def on_table_moved(self) -> None:
        cursor, gallery = self.query_one(Table).cursor, self.query_one(Gallery)
        details = zip(self._headings, self._items[cursor].cells, strict=True)
        gallery.border_title = text(
            " · ".join(f"{heading} {content}".strip() for heading, content in details if content)
        )
        gallery.point(cursor, alone=self.has_class("large"))

    def action_step(self, step: int) -> None:
        self.query_one(Table).action_move(step)

    def action_enlarge(self) -> None:
        self.toggle_class("large")
        self.query_one(Table).focus()
        self.on_table_moved()

    def action_back(self) -> None:
        if self.has_class("large"):
            self.action_enlarge()
        elif self.is_active:
            self.dismiss()
