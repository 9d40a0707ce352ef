"""A list of files beside their pictures: a cell of the matrix, suspect labels, predictions."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import explain
from imgtui.engine.api.datasets import Shape
from imgtui.tui.background import in_thread
from imgtui.tui.screens.base import DatasetScreen, HelpedScreen, ReplyScreen
from imgtui.tui.screens.help import PICTURES_HELP
from imgtui.tui.session import Session
from imgtui.tui.tiles import Item, tile_loader
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import MUTED, Part, cell, column_width, lines, path_cell, text

MIN_PATH_WIDTH, MAX_PATH_WIDTH = 20, 70
MAX_COLUMN_WIDTH = 32
COLUMN_GAP = "  "
# Measuring every row of a long list would delay the screen.
ROWS_TO_MEASURE = 500
SIMILAR_PICTURES = 4
# From this width on, the list stands beside the pictures.
WIDE = 130


class Pictures(DatasetScreen[bool], HelpedScreen[bool], ReplyScreen[bool]):
    """It returns whether the user has asked to train again."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "enlarge", "zoom", tooltip="One large picture, beside the training pictures most like it"),
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", show=False),
    ]
    help_page = PICTURES_HELP

    def __init__(
        self, session: Session, lead: str, headings: tuple[str, ...], root: Path, items: Sequence[Item], typical: Shape
    ) -> None:
        """`headings` name each item's cells, and `typical` is the shape of the dataset's usual picture."""
        super().__init__(session)
        self.lead = lead
        self.items = items
        self.root = root
        self._headings = headings
        self._typical = typical
        self._enlarged = False
        self._path_width = 0
        self._column_widths: list[int] = []

    @property
    def cursor(self) -> int:
        return self.query_one(Table).cursor

    def cells_of(self, item: Item) -> tuple[str, ...]:
        return item.cells

    def caption_of(self, item: Item) -> str:
        return item.caption_or_path

    def about(self, item: Item) -> Part:
        """The line below the lead, on the picture at the cursor."""
        cells = zip(self._headings, self.cells_of(item), strict=True)
        return " · ".join(f"{heading} {content}".strip() for heading, content in cells if content), MUTED

    def compose(self) -> ComposeResult:
        yield Static(classes="lead")
        with Container(id="list-and-pictures"):
            yield Table()
            with Horizontal():
                yield Gallery(id="pictures")
                yield Gallery(id="similar")
        yield KeyBar()

    def on_mount(self) -> None:
        self.query_one("#similar").display = False
        self.show_first_items()

    def show_first_items(self) -> None:
        self.show_items(self.items)

    def on_resize(self) -> None:
        self.set_class(self.size.width >= WIDE, "side-by-side")

    def on_table_moved(self) -> None:
        self.show_selected()

    def show_items(self, items: Sequence[Item], *, at_least: int = 1) -> None:
        self.items = items
        self.measure_columns()
        self.query_one(Table).fill(len(items), self._line, partial(self._columns, "path", self._headings), 0)
        load = tile_loader(self.root, items, self._typical, self.session, self.caption_of)
        self.query_one("#pictures", Gallery).show("", len(items), load, self._typical.aspect, at_least=at_least)
        self.show_selected()

    def measure_columns(self) -> None:
        measured = self.items[:ROWS_TO_MEASURE]
        self._path_width = column_width([item.path for item in measured], MIN_PATH_WIDTH, MAX_PATH_WIDTH)
        rows = [self._headings, *map(self.cells_of, measured)]
        self._column_widths = [column_width(list(column), 0, MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]

    def show_selected(self) -> None:
        item = self.items[self.cursor]
        self.query_one(".lead", Static).update(lines((self.lead, "bold"), self.about(item)))
        gallery = self.query_one("#pictures", Gallery)
        gallery.border_title = text(f"{self.cursor + 1:,} of {len(self.items):,}")
        gallery.move_cursor(self.cursor, enlarged=self._enlarged)
        shows_similar = self._enlarged and not item.hidden and self.session.run_with_a_model is not None
        self.query_one("#similar").display = shows_similar
        if shows_similar:
            self._show_similar(item)

    @work(exclusive=True, group="similar")
    async def _show_similar(self, item: Item) -> None:
        run, gallery = self.session.run_with_a_model, self.query_one("#similar", Gallery)
        assert run
        title = "the training pictures most like it"

        def show(items: list[Item], empty: str) -> None:
            load = tile_loader(run.data_folder(), items, self._typical)
            gallery.show(title, len(items), load, self._typical.aspect, empty=empty, at_least=SIMILAR_PICTURES)

        show([], "Looking…")
        try:
            (insight,) = await in_thread(
                lambda: self.session.explainer.insights(run, [self.root / item.path], SIMILAR_PICTURES)
            )
        except Exception as error:
            show([], explain(error))
        else:
            similar = insight.similar if insight else []
            items = [Item(each.path, file_hash=each.file_hash, caption=each.label) for each in similar]
            show(items, "The model may not be asked about this picture.")

    def _columns(self, path: str, cells: tuple[str, ...], width: int) -> str:
        widths = self._column_widths
        if self._path_width + sum(widths) + len(COLUMN_GAP) * len(widths) > width:
            widths = [min(wanted, width // 4) for wanted in widths]
        details = "".join(COLUMN_GAP + cell(content, room) for content, room in zip(cells, widths, strict=True))
        spare = width - sum(widths) - len(COLUMN_GAP) * len(widths)
        return path_cell(path, min(self._path_width, spare)) + details

    def _line(self, row: int, width: int) -> Content:
        item = self.items[row]
        return text(self._columns(item.path, self.cells_of(item), width))

    def action_step(self, step: int) -> None:
        self.query_one(Table).action_move(step)

    def action_enlarge(self) -> None:
        self._enlarged = not self._enlarged
        self.set_class(self._enlarged, "large")
        self.query_one(Table).focus()
        self.show_selected()

    def action_back(self) -> None:
        if self._enlarged:
            self.action_enlarge()
        else:
            super().action_back()
