"""Pane 1: classes, split, statistics, thumbnails and problems."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.data.images import TEST, TRAIN, VAL
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.errors import InputError
from imgtui.engine.runs.history import Changes
from imgtui.engine.runs.plan import draft_plan
from imgtui.engine.text import count
from imgtui.tui import phrases
from imgtui.tui.previewer import Previewer
from imgtui.tui.screens.dialogs import ask
from imgtui.tui.screens.pictures import Item, tiles_of
from imgtui.tui.screens.problems import Problems
from imgtui.tui.session import Pane, Session
from imgtui.tui.widgets.gallery import Gallery, Tile
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import ACCENT, BAD, MUTED, WARNING, cell, lines, meter, tell, text, width_of

MOST_THUMBNAILS = 60


class DataPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.open('train')", "train"),
        Binding("a", "augmented", "augmented"),
        Binding("m", "more", "more"),
        Binding("p", "problems", "problems"),
        Binding("s", "split", "split"),
        Binding("r", "screen.reread", "reread"),
    ]

    def __init__(self, session: Session, id: str) -> None:
        super().__init__(session, id)
        self._drawn: Dataset | None = None
        self._changes: Changes | None = None
        self._augmented, self._page = False, 0
        self._previewer = Previewer()

    def compose(self) -> ComposeResult:
        yield Static(id="summary", classes="lead")
        with Horizontal(id="middle"):
            yield Table("classes")
            yield Gallery()
        yield Static(id="notes", classes="lead")

    def on_resize(self) -> None:
        self._drawn = None
        self.show()

    def on_unmount(self) -> None:
        self._previewer.close()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        dataset = self.session.dataset
        return dataset is not None and (action != "problems" or bool(dataset.problems))

    def show(self) -> None:
        session, summary = self.session, self.query_one("#summary", Static)
        self.query_one("#middle").display = session.dataset is not None
        if not (dataset := session.dataset):
            self.can_focus = True
            self.query_one("#notes", Static).update("")
            self.take_focus()
            summary.update(
                lines((session.trouble, BAD), "r reads the folder again, and H goes to the home screen.")
                if session.trouble
                else meter(session.reading.pulse)
            )
        elif self._drawn is not dataset or self._changes != session.changes:
            self._drawn, self._changes, self.can_focus = dataset, session.changes, False
            self._draw(dataset)
            if self.display:
                self.take_focus()
                self.refresh_bindings()

    def _draw(self, dataset: Dataset) -> None:
        self.query_one("#summary", Static).update(
            lines((phrases.dataset_summary(dataset), "bold"), phrases.dataset_statistics(dataset))
        )
        counts = np.stack([dataset.images.counts(split) for split in (TRAIN, VAL, TEST)], axis=1)
        counts = np.vstack([counts, counts.sum(axis=0)])
        digits, largest = max(5, len(f"{counts.max():,}")), counts[:-1].sum(axis=1).max()

        def columns(name: str, numbers: list[str], width: int) -> str:
            names = width_of(dataset.classes, 5, width - 3 * digits - 9)
            return cell(name, names) + "".join(f" {number:>{digits}}" for number in numbers) + " "

        def line(row: int, width: int) -> Content:
            figures = columns(dataset.classes[row], [f"{number:,}" for number in counts[row]], width)
            length = round((width - text(figures).cell_length) * counts[row].sum() / largest)
            return text(figures, ("▇" * max(1, length), ACCENT))

        table = self.query_one(Table)
        table.border_title = text("train {:,} · val {:,} · test {:,}".format(*counts[-1]))
        table.fill(len(dataset.classes), line, lambda width: columns("class", ["train", "val", "test"], width))
        most, width = 2 if self.size.height < 30 else 5, max(self.size.width - 4, 20)
        problems = [(f"! {cell(problem.message, width)}", WARNING) for problem in dataset.problems[:most]]
        pointer = (f"p shows {count(len(dataset.problems), 'problem')} in full, with the pictures.", MUTED)
        notes = " ".join(phrases.dataset_notes(dataset, self.session.changes))
        self.query_one("#notes", Static).update(lines(notes, *problems, pointer if problems else None))
        self._thumbnails()

    def on_table_moved(self) -> None:
        self._page = 0
        self._thumbnails()

    def _thumbnails(self) -> None:
        if not (dataset := self.session.dataset):
            return
        label, gallery, shape = self.query_one(Table).cursor, self.query_one(Gallery), dataset.statistics.shape
        rows = np.flatnonzero((dataset.images.labels == label) & (dataset.images.splits == TRAIN))
        images = dataset.images.take(np.roll(rows, -self._page * gallery.capacity)[:MOST_THUMBNAILS])
        name, empty = dataset.classes[label], "This class has no training images."
        if not self._augmented:
            items = [
                Item(path, content=key) for path, key in zip(images.paths, images.prints["file"].tolist(), strict=True)
            ]
            gallery.show(
                name,
                len(items),
                tiles_of(dataset.root, items, shape),
                shape.width / shape.height,
                captions=False,
                empty=empty,
            )
            return
        try:
            plan = draft_plan(
                replace(self.session.asked, augment=True),
                dataset.statistics,
                dataset.images.counts(TRAIN),
                gpu=self.session.expects_gpu,
            )
        except InputError as error:
            tell(self, error)
            return

        def load(positions: range, width: int, height: int) -> list[Tile]:
            pixels = pixels_of(dataset.root, images.take(np.array(positions, int)), plan.shape)[
                np.arange(len(positions))
            ]
            return [Tile(each) for each in self._previewer.augmented(dataset, plan, pixels)]

        gallery.say("Starting torch to augment them…")
        gallery.show(
            f"{name}, augmented", len(images), load, plan.shape.width / plan.shape.height, captions=False, empty=empty
        )

    def action_augmented(self) -> None:
        self._augmented = not self._augmented
        self._thumbnails()

    def action_more(self) -> None:
        self._page += 1
        self._thumbnails()

    def action_problems(self) -> None:
        if self.session.dataset:
            self.app.push_screen(Problems(self.session.dataset))

    @work
    async def action_split(self) -> None:
        from imgtui.tui.screens.split import SplitScreen

        if self.session.dataset and (dataset := await ask(self, SplitScreen(self.session.dataset))):
            self.session.dataset = dataset
            self.show()
