"""The one view of a result, which the Validation and the Report panes share."""

from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.runs.report import Report
from imgtui.engine.scoring.result import Result
from imgtui.engine.text import count
from imgtui.tui.screens import saving
from imgtui.tui.screens.dialogs import TorchJob, ask
from imgtui.tui.screens.findings import PredictedPictures
from imgtui.tui.screens.picker import FolderPicker
from imgtui.tui.screens.pictures import Pictures, answer_item, tiles_of
from imgtui.tui.session import Pane, Session
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.matrix import MANY_CLASSES, Matrix
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import MUTED, cell, lines, text

MOST_IN_THE_GALLERY = 40
ROWS_FOR_A_GALLERY = 10


class ScoredPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "pictures", "pictures"),
        Binding("percent_sign", "shares", "shares"),
        Binding("p", "predict", "predict"),
        Binding("e", "export", "export"),
    ]

    def __init__(self, session: Session, id: str) -> None:
        super().__init__(session, id)
        self.result: Result | None = None
        self._drawn: object = ()

    def describe(self, report: Report) -> tuple[Result | None, Content, Content]:
        """The result to show, and what to say above and below it."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Static(id="above", classes="lead")
        with Horizontal(id="tables"):
            yield Matrix()
            yield Table("most confused", id="pairs", empty="No mistakes.")
        yield Static(id="below", classes="lead")
        yield Gallery()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        needs_the_model = action in ("suspects", "predict")
        return self.result is not None and not (needs_the_model and self.session.live)

    def on_resize(self) -> None:
        self._arrange()

    def show(self) -> None:
        report, state = self.session.report, self.session.state
        if self._drawn == (drawn := (report and id(report), state and state.run.id, id(self.session.dataset))):
            return
        self._drawn, self._report, had_result = drawn, report, self.result is not None
        waiting = "Reading the results…" if state else "No run yet. Press 2, then Enter, to train one."
        self.result, above, below = self.describe(report) if report else (None, lines("", (waiting, MUTED)), text())
        self.query_one("#above", Static).update(above)
        self.query_one("#below", Static).update(below)
        self._said = (above, below)
        if self.result:
            score = self.result.score
            self.query_one(Matrix).show(score)

            def pair(row: int, width: int) -> Content:
                truth, called, number = score.confusions[row]
                half = (width - 8) // 2
                return text(f"{number:>4} {cell(score.classes[truth], half)} → {cell(score.classes[called], half)}")

            self.query_one("#pairs", Table).fill(len(score.confusions), pair)
        self._arrange()
        self.can_focus = self.result is None
        if had_result != (self.result is not None) and self.display:
            self.take_focus()
        self.refresh_bindings()

    def _arrange(self) -> None:
        tables, gallery = self.query_one("#tables"), self.query_one(Gallery)
        tables.display, gallery.display = self.result is not None, False
        if not self.result:
            return
        classes, (width, height) = len(self.result.score.classes), self.size
        room = height - sum(
            len(part.wrap(max(width - 2, 1))) for said in self._said for part in said.split("\n", allow_blank=True)
        )
        wanted = max(classes + 3, 9 * (width >= 130))
        gallery.display = room - wanted >= ROWS_FOR_A_GALLERY
        tables.styles.height = max(5, min(wanted, room))
        self.query_one("#pairs").display = classes > MANY_CLASSES or width >= 130
        self._point()

    def on_table_moved(self) -> None:
        self._point()

    def on_descendant_focus(self) -> None:
        self._point()

    def _chosen(self) -> tuple[int, int, str]:
        assert self.result
        score, pairs = self.result.score, self.query_one("#pairs", Table)
        truth, called = (
            score.confusions[pairs.cursor][:2] if pairs.has_focus and pairs.length else self.query_one(Matrix).chosen
        )
        number, verb = score.cells.get((truth, called), 0), "rightly called" if truth == called else "called"
        return (
            truth,
            called,
            f"{score.classes[truth]} {verb} {score.classes[called]}: {number:,} of {score.per_class[truth].n:,}",
        )

    def _point(self) -> None:
        if not (result := self.result) or not self._report:
            return
        truth, called, title = self._chosen()
        self.query_one(Matrix).caption(title)
        if (gallery := self.query_one(Gallery)).display:
            items = [answer_item(each) for each in result.cell(truth, called, MOST_IN_THE_GALLERY)]
            shape = self._report.run.statistics.shape
            gallery.show(
                title,
                len(items),
                tiles_of(result.root, items, shape),
                shape.width / shape.height,
                empty="No image is in this cell.",
            )

    def action_shares(self) -> None:
        matrix = self.query_one(Matrix)
        matrix.shares = not matrix.shares
        matrix.refresh()

    def action_pictures(self) -> None:
        assert self.result and self._report
        truth, called, title = self._chosen()
        if items := [answer_item(each) for each in self.result.cell(truth, called)]:
            remark, headings = f"{count(len(items), 'image')}, surest first.", ("true", "called", "confidence")
            shape = self._report.run.statistics.shape
            self.app.push_screen(Pictures(title, remark, headings, self.result.root, items, shape))

    @work
    async def action_predict(self) -> None:
        assert self._report
        run = self._report.run
        with TorchJob("imgtui.engine.learn.predict:predict_folder", run) as job:
            folder = await ask(self, FolderPicker("Choose a folder of pictures to label."))
            if folder and (found := await ask(self, job.busy("Predicting", run, folder))):
                self.app.push_screen(PredictedPictures(run, folder, found))

    @work
    async def action_export(self) -> None:
        assert self._report
        await saving.export(self, self._report)
