"""A dataset's findings, worst first, with their pictures side by side."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from imgtui.engine.api.basics import count, some
from imgtui.engine.api.datasets import TEST, Dataset, Problem
from imgtui.tui.screens.base import DatasetScreen, ReplyScreen
from imgtui.tui.screens.dialogs import Notice
from imgtui.tui.session import Session
from imgtui.tui.tiles import Item, tile_loader
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import BORDER_HEIGHT, Table
from imgtui.tui.widgets.text import MUTED, Part, lines, text

MAX_FILES_NAMED = 3
MAX_FILES_LISTED = 500
NO_PICTURES = "A sealed test image is never shown, and nor is a copy of one."


class Problems(DatasetScreen[None], ReplyScreen[None]):
    """A problem has examples, each a few pictures that belong together. One example is shown at a time."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "example(-1)", show=False),
        Binding("right,l", "example(1)", "more pictures", key_display="←→"),
        Binding("enter", "files", "list the files"),
    ]

    def __init__(self, session: Session, dataset: Dataset) -> None:
        super().__init__(session)
        self._dataset = dataset
        self._example = 0

    def compose(self) -> ComposeResult:
        yield Table("findings, worst first")
        yield Static(classes="lead")
        yield Gallery()
        yield KeyBar()

    def on_mount(self) -> None:
        problems = self._dataset.problems
        table = self.query_one(Table)
        table.styles.height = len(problems) + BORDER_HEIGHT
        table.fill(
            len(problems), lambda row, width: text("! " if problems[row].needs_a_look else "✓ ", problems[row].message)
        )
        self._show_example(0)

    @property
    def _problem(self) -> Problem:
        return self._dataset.problems[self.query_one(Table).cursor]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "example":
            return len(self._problem.examples) > 1
        if action == "files":
            return bool(self._problem.paths)
        return super().check_action(action, parameters)

    def on_table_moved(self) -> None:
        self._show_example(0)

    def action_example(self, step: int) -> None:
        self._show_example(self._example + step)

    def _show_example(self, index: int) -> None:
        problem = self._problem
        examples = problem.examples
        self._example = index % len(examples) if examples else 0
        paths = examples[self._example] if examples else []

        names = some(paths or problem.paths, MAX_FILES_NAMED)
        self.query_one(".lead", Static).update(lines(problem.message, (names, MUTED)))

        shape = self._dataset.statistics.shape
        title = f"{self._example + 1} of {len(examples)}, without the test's pictures" if paths else ""
        load = tile_loader(self._dataset.root, [Item(path) for path in paths], shape, self.session)
        gallery = self.query_one(Gallery)
        gallery.display = bool(paths) or not set(self._dataset.manifest.only(TEST).paths).isdisjoint(problem.paths)
        gallery.show(title, len(paths), load, shape.aspect, empty=NO_PICTURES, at_least=2)
        self.refresh_bindings()

    def action_files(self) -> None:
        paths = self._problem.paths
        listed: list[Part] = list(paths[:MAX_FILES_LISTED])
        if len(paths) > MAX_FILES_LISTED:
            listed.append(("`imgtui inspect DATA --json` lists them all.", MUTED))
        self.app.push_screen(Notice(count(len(paths), "file"), *listed))
