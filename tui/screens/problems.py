"""A dataset's problems, worst first, with their pictures side by side."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Static

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.text import count, some
from imgtui.tui.screens.dialogs import Notice
from imgtui.tui.screens.pictures import Item, tiles_of
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import MUTED, lines, text

MOST_LISTED = 500


class Problems(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "exhibit(-1)", show=False),
        Binding("right,l", "exhibit(1)", "more pictures", key_display="←→"),
        Binding("enter", "files", "list the files"),
        Binding("escape,q,p", "dismiss", "back"),
    ]

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset, self._exhibit = dataset, 0

    def compose(self) -> ComposeResult:
        yield Table("problems, worst first")
        yield Static(classes="lead")
        yield Gallery()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        problems, table = self._dataset.problems, self.query_one(Table)
        table.styles.height = len(problems) + 2
        table.fill(len(problems), lambda row, width: text(problems[row].message))
        self.on_table_moved()

    def on_table_moved(self) -> None:
        self._exhibit = 0
        self.action_exhibit(0)

    def action_exhibit(self, step: int) -> None:
        problem, shape = self._dataset.problems[self.query_one(Table).cursor], self._dataset.statistics.shape
        self._exhibit = (self._exhibit + step) % max(len(problem.exhibits), 1)
        paths = problem.exhibits[self._exhibit] if problem.exhibits else []
        self.query_one(".lead", Static).update(lines(problem.message, (some(paths or problem.paths, 3), MUTED)))
        title = f"{self._exhibit + 1} of {len(problem.exhibits)}" if paths else ""
        loader = tiles_of(self._dataset.root, [Item(path) for path in paths], shape)
        empty = (
            "No pictures to show. A sealed test image is never shown, and nor is a copy of one."
            if problem.paths
            else ""
        )
        self.query_one(Gallery).show(title, len(paths), loader, shape.width / shape.height, empty=empty)

    def action_files(self) -> None:
        if paths := self._dataset.problems[self.query_one(Table).cursor].paths:
            more = [("`imgtui inspect DATA --json` lists them all.", MUTED)] * (len(paths) > MOST_LISTED)
            self.app.push_screen(Notice(count(len(paths), "file"), *paths[:MOST_LISTED], *more))
