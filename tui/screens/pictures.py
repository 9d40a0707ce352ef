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

from imgtui.engine.api.datasets import Shape, load_for_display
from imgtui.engine.api.runs import Answer, words
from imgtui.tui.widgets.gallery import Gallery, Tile, TileLoader
from imgtui.tui.widgets.table import BORDER_HEIGHT, HEADING_HEIGHT, Table
from imgtui.tui.widgets.text import MUTED, cell, column_width, lines, path_cell, text

MAX_PATH_WIDTH = 70
MAX_COLUMN_WIDTH = 28
COLUMN_GAP = "  "
# Measuring every row of a long list would delay the screen.
ROWS_TO_MEASURE = 500


@dataclass(frozen=True)
class Item:
    path: str
    cells: tuple[str, ...] = ()
    # If it is given, a file with other content is not shown.
    file_hash: int | None = None
    # A sealed or unreadable file is listed without its picture.
    hidden: bool = False


def answer_item(answer: Answer) -> Item:
    cells = (answer.truth, answer.prediction, words.percent(answer.confidence))
    return Item(answer.path, cells, answer.file_hash)


def tile_loader(root: Path, items: Sequence[Item], typical: Shape) -> TileLoader:
    def load_one(item: Item, width: int, height: int) -> Tile:
        if item.hidden:
            return Tile(None, "(not shown)")
        pixels = load_for_display(root / item.path, width, height, typical, item.file_hash)
        if pixels is None:
            return Tile(None, "(changed or gone)")
        return Tile(pixels, item.path)

    def load(positions: range, width: int, height: int) -> list[Tile]:
        return [load_one(items[position], width, height) for position in positions]

    return load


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
        """`headings` name each item's cells, and `typical` is the shape of the dataset's usual picture."""
        super().__init__()
        self._title = title
        self._remark = remark
        self._headings = headings
        self._items = items
        self._load_tiles = tile_loader(root, items, typical)
        self._aspect = typical.width / typical.height
        self._enlarged = False
        self._column_widths = []
        for column, heading in enumerate(headings):
            cells = [item.cells[column] for item in items[:ROWS_TO_MEASURE]]
            self._column_widths.append(column_width([heading, *cells], 0, MAX_COLUMN_WIDTH))

    def compose(self) -> ComposeResult:
        yield Static(lines((self._title, "bold"), (self._remark, MUTED)), classes="lead")
        yield Table()
        yield Gallery()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        table = self.query_one(Table)
        table.styles.height = len(self._items) + HEADING_HEIGHT + BORDER_HEIGHT
        table.fill(len(self._items), self._line, lambda width: self._columns("path", self._headings, width))
        self.query_one(Gallery).show("", len(self._items), self._load_tiles, self._aspect)
        self._show_selected()

    def on_table_moved(self) -> None:
        self._show_selected()

    def _columns(self, path: str, cells: tuple[str, ...], width: int) -> str:
        widths = [min(wanted, width // 4) for wanted in self._column_widths]
        details = "".join(COLUMN_GAP + cell(content, room) for content, room in zip(cells, widths, strict=True))
        spare = width - sum(widths) - len(COLUMN_GAP) * len(widths)
        return path_cell(path, min(MAX_PATH_WIDTH, spare)) + details

    def _line(self, row: int, width: int) -> Content:
        item = self._items[row]
        return text(self._columns(item.path, item.cells, width))

    def _show_selected(self) -> None:
        cursor = self.query_one(Table).cursor
        cells = zip(self._headings, self._items[cursor].cells, strict=True)
        details = [f"{heading} {content}".strip() for heading, content in cells if content]
        gallery = self.query_one(Gallery)
        gallery.border_title = text(" · ".join(details))
        gallery.move_cursor(cursor, enlarged=self._enlarged)

    def action_step(self, step: int) -> None:
        self.query_one(Table).action_move(step)

    def action_enlarge(self) -> None:
        self._enlarged = not self._enlarged
        self.set_class(self._enlarged, "large")
        self.query_one(Table).focus()
        self._show_selected()

    def action_back(self) -> None:
        if self._enlarged:
            self.action_enlarge()
        elif self.is_active:
            self.dismiss()
