"""The one view of a result, which the Validation and the Report panes share."""

from dataclasses import dataclass, field
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api import models
from imgtui.engine.api.basics import count
from imgtui.engine.api.datasets import Dataset
from imgtui.engine.api.runs import Caveat, Report, Result, Score, words
from imgtui.tui import phrases
from imgtui.tui.panes.base import Pane
from imgtui.tui.panes.labelling import review
from imgtui.tui.panes.starting import retrain
from imgtui.tui.screens import more, saving
from imgtui.tui.screens.dialogs import ChoiceDialog, Notice, ask
from imgtui.tui.screens.findings import PredictedPictures
from imgtui.tui.screens.picker import FolderPicker
from imgtui.tui.screens.pictures import Pictures
from imgtui.tui.screens.review import Review
from imgtui.tui.session import Session
from imgtui.tui.tiles import answer_item, tile_loader
from imgtui.tui.torch_job import TorchJob
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.matrix import MANY_CLASSES, Matrix
from imgtui.tui.widgets.table import BORDER_HEIGHT, HEADING_HEIGHT, Table
from imgtui.tui.widgets.text import MUTED, WARNING, Part, cell, clamp, height_of, lines, text

FOLDS = 5
MAX_CAVEATS = 2
MAX_GALLERY_PICTURES = 40
MIN_GALLERY_HEIGHT = 9
MIN_TABLES_HEIGHT = 5
ROWS_BEFORE_AN_ASIDE = 10
# From this width on, the list of confusions stands beside the matrix.
WIDE = 130
MAX_ROW_HEIGHT = 3
# Each key, with its action and its line in the menu.
MORE = {
    "g": ("curves", "AUC, sensitivity and specificity, and their graphs"),
    "o": ("threshold", "A threshold: what to catch, at how many false alarms"),
    "b": ("slices", "Accuracy by a table's column or by subfolder"),
    "w": ("learning_curve", "Would more pictures help?"),
    "F": ("folds", f"Train this model again with {FOLDS}-fold cross-validation"),
    "i": ("predict", "Identify the pictures of a folder with this model"),
    "%": ("percentages", "The matrix as counts, or as shares of each row"),
}


@dataclass(frozen=True)
class View:
    """A result, if there is one yet, and the text above and below its matrix."""

    result: Result | None
    above: Content
    below: Content = field(default_factory=Content)
    # Every caveat and every earlier look, which the pane may have no room for.
    verdict: list[str] = field(default_factory=list)
    # Which images the result is on.
    name: str = ""
    # It goes below too, unless it would push rows of the matrix out of view.
    aside: Content = field(default_factory=Content)


@dataclass(frozen=True)
class _Sources:
    """What a view is made from."""

    report: Report | None
    dataset: Dataset | None
    run_id: str | None
    may_yet_find_a_run: bool

    def same_as(self, other: "_Sources") -> bool:
        # By identity: a report or a dataset is replaced when it changes, and comparing them would be slow.
        is_same_run = (self.run_id, self.may_yet_find_a_run) == (other.run_id, other.may_yet_find_a_run)
        return is_same_run and self.report is other.report and self.dataset is other.dataset


class ScoredPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "pictures", "pictures", tooltip="Show the pictures of this cell of the matrix"),
        Binding("v", "verdict", "verdict", show=False, tooltip="Show every caveat in full"),
        Binding("e", "export", "export", tooltip="Export the model, the page, the predictions or the methods"),
        Binding("M", "more", "more"),
        *(Binding(key, action, show=False, tooltip=meaning) for key, (action, meaning) in MORE.items()),
    ]
    # A test label is never changed here.
    mends_labels = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._view = View(None, text())
        self._report: Report | None = None
        self._drawn_from: _Sources | None = None

    def describe(self, report: Report) -> View:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Static(id="above", classes="lead")
        with Horizontal(id="tables"):
            yield Matrix()
            yield Table("most confused", id="confusions", empty="No mistakes.")
        yield Static(id="below", classes="lead")
        yield Static(id="aside", classes="lead")
        yield Gallery()

    def on_resize(self) -> None:
        self._share_out_height()

    def on_table_moved(self) -> None:
        self._show_selected_cell()

    def on_descendant_focus(self) -> None:
        self._show_selected_cell()

    @property
    def is_loading(self) -> bool:
        """A live run's report is always about to be replaced, so the one in view will do."""
        session = self.session
        return session.may_yet_find_a_run or (session.is_loading_report and not (session.live and session.report))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self._view.result is None or self.is_loading:
            return False
        if action == "folds" and self._report and self._report.run.settings.folds:
            return False
        if action in ("predict", "threshold", "learning_curve", "folds"):
            return not self.session.live
        if action == "verdict":
            return bool(self._view.verdict)
        return True

    def action_verdict(self) -> None:
        paragraphs = [line for paragraph in self._view.verdict for line in (paragraph, "")]
        self.app.push_screen(Notice("The verdict", *paragraphs[:-1]))

    def action_percentages(self) -> None:
        self.query_one(Matrix).toggle_percentages()

    @work
    async def action_pictures(self) -> None:
        result = self._view.result
        assert result and self._report
        target, predicted = self._selected_cell(result.score)
        items = [answer_item(answer) for answer in result.cell(target, predicted)]
        if not items:
            return
        lead = f"{_cell_title(result.score, target, predicted)}. The surest come first."
        headings, session = ("true", "called", "confidence"), self.session
        if self.mends_labels:
            await review(self, lambda: Review(session, lead, headings, items, result.root))
        else:
            await ask(self, Pictures(session, lead, headings, result.root, items, self._report.run.statistics.shape))

    @work
    async def action_predict(self) -> None:
        assert self._report
        run = self._report.run
        with TorchJob(run) as job:
            folder = await ask(self, FolderPicker("Choose a folder of pictures to identify."))
            if folder is None:
                return
            if predictions := await ask(self, job.dialog("Predicting", models.predict_folder, run, folder)):
                self.app.push_screen(PredictedPictures(self.session, run, folder, predictions))

    @work
    async def action_export(self) -> None:
        assert self._report
        await saving.export(self, self._report, self.session)

    @work
    async def action_more(self) -> None:
        choices = {key: meaning for key, (action, meaning) in MORE.items() if self.check_action(action, ())}
        if key := await ask(self, ChoiceDialog("More", [], choices, one_per_line=True)):
            await self.run_action(MORE[key][0])

    @work
    async def action_curves(self) -> None:
        assert self._view.result
        await more.curves(self, self._view.result, self._view.name)

    @work
    async def action_slices(self) -> None:
        assert self._view.result and self._report
        self.session.sliced_by = await more.slices(self, self._report, self._view.result, self._view.name)

    @work
    async def action_threshold(self) -> None:
        assert self._report
        await more.threshold(self, self._report)
        self.post_message(self.RunChanged())

    @work
    async def action_learning_curve(self) -> None:
        assert self._report
        await more.learning_curve(self, self._report)

    @work
    async def action_folds(self) -> None:
        await retrain(self, folds=FOLDS)

    def show(self) -> None:
        session = self.session
        run_id = session.state.run.id if session.state else None
        sources = _Sources(session.report, session.dataset, run_id, session.may_yet_find_a_run)
        if self._drawn_from and sources.same_as(self._drawn_from):
            return
        self._drawn_from = sources

        had_result = self._view.result is not None
        self._report = session.report
        self._view = self.describe(session.report) if session.report else self._view_without_report()
        has_result = self._view.result is not None

        self.query_one("#above", Static).update(self._view.above)
        self.query_one("#below", Static).update(self._view.below)
        self.query_one("#aside", Static).update(self._view.aside)
        if self._view.result:
            self._draw_tables(self._view.result.score)
        self._share_out_height()

        # Without a matrix to hold the focus, the pane's keys reach it only if it has the focus itself.
        self.can_focus = not has_result
        if has_result != had_result and self.display:
            self.take_focus()
        self.refresh_bindings()

    def _view_without_report(self) -> View:
        message = phrases.NO_RUN
        if self.session.state or self.session.may_yet_find_a_run:
            message = "Reading the results…"
        return View(None, lines("", (message, MUTED)))

    def _draw_tables(self, score: Score) -> None:
        def confusion_line(row: int, width: int) -> Content:
            target, predicted, number = score.confusions[row]
            name_width = (width - 8) // 2  # Less the count and the arrow.
            target_name = cell(score.classes[target], name_width)
            predicted_name = cell(score.classes[predicted], name_width)
            return text(f"{number:>4} {target_name} → {predicted_name}")

        self.query_one(Matrix).show(score)
        self.query_one("#confusions", Table).fill(len(score.confusions), confusion_line)

    def _share_out_height(self) -> None:
        """The text comes first, then the tables, and the gallery gets what is left if that is enough."""
        result = self._view.result
        tables = self.query_one("#tables")
        gallery = self.query_one(Gallery)
        aside = self.query_one("#aside")
        tables.display = result is not None
        if result is None:
            gallery.display = aside.display = False
            return

        width, height = self.size
        classes = len(result.score.classes)
        text_width = width - 2  # Less the padding.
        room = height - height_of(self._view.above, text_width) - height_of(self._view.below, text_width)
        frame = HEADING_HEIGHT + BORDER_HEIGHT
        aside_height = height_of(self._view.aside, text_width)
        aside.display = bool(self._view.aside) and room - aside_height >= min(classes, ROWS_BEFORE_AN_ASIDE) + frame
        if aside.display:
            room -= aside_height
        gallery.display = room - classes - frame >= MIN_GALLERY_HEIGHT
        # The matrix's rows grow, for as long as that leaves the pictures half of the room.
        row_height = clamp(((room // 2 if gallery.display else room) - frame) // classes, 1, MAX_ROW_HEIGHT)
        wanted_height = classes * row_height + frame if gallery.display else room
        self.query_one(Matrix).row_height = row_height
        tables.styles.height = clamp(wanted_height, MIN_TABLES_HEIGHT, room)
        self.query_one("#confusions").display = classes > MANY_CLASSES or width >= WIDE
        self._show_selected_cell()

    def _selected_cell(self, score: Score) -> tuple[int, int]:
        """The target and the predicted class, from the table that has the focus."""
        confusions = self.query_one("#confusions", Table)
        if confusions.has_focus and confusions.length:
            target, predicted, _ = score.confusions[confusions.cursor]
            return target, predicted
        return self.query_one(Matrix).selected

    def _show_selected_cell(self) -> None:
        result = self._view.result
        if not result or not self._report:
            return
        target, predicted = self._selected_cell(result.score)
        title = _cell_title(result.score, target, predicted)
        self.query_one(Matrix).set_caption(title)

        gallery = self.query_one(Gallery)
        if gallery.display:
            items = [answer_item(answer) for answer in result.cell(target, predicted, MAX_GALLERY_PICTURES)]
            shape = self._report.run.statistics.shape
            load = tile_loader(result.root, items, shape, self.session)
            gallery.show(title, len(items), load, shape.aspect, empty="No image is in this cell.")


def confidence_aside(result: Result) -> Content:
    return text((" ".join(words.confidence(result)), MUTED))


def caveat_lines(caveats: list[Caveat]) -> list[Part]:
    """The first few, which are the most serious."""
    shown: list[Part] = [(f"! {caveat.message}", WARNING) for caveat in caveats[:MAX_CAVEATS]]
    if unshown := caveats[MAX_CAVEATS:]:
        kinds = ", ".join(caveat.kind.replace("_", " ") for caveat in unshown)
        shown.append((f"! v shows {count(len(unshown), 'more caveat')}: {kinds}.", WARNING))
    return shown


def _cell_title(score: Score, target: int, predicted: int) -> str:
    number = score.cells.get((target, predicted), 0)
    verb = "rightly called" if target == predicted else "called"
    return f"{score.classes[target]} {verb} {score.classes[predicted]}: {number:,} of {score.per_class[target].n:,}"
