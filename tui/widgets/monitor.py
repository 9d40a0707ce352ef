"""A run as it trains: progress, curves and the epoch table."""

import time
from dataclasses import dataclass

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.runs import QUEUED, Outcome, RunState, Trial, words
from imgtui.engine.api.settings import short_name
from imgtui.engine.api.training import gpus
from imgtui.tui import graphs, phrases, trial_phrases
from imgtui.tui.background import in_thread
from imgtui.tui.widgets.chart import Chart, Curve, Mark, Plot
from imgtui.tui.widgets.table import BORDER_HEIGHT, HEADING_HEIGHT, Table
from imgtui.tui.widgets.text import ACCENT, BAD, GOOD, MUTED, WARNING, Part, bar, cell, clamp, lines, text

# Drawing takes time from the training, and bytes over SSH. It is done often only while a run is young.
YOUNG_RUN_SECONDS = 10
SECONDS_BETWEEN_CURVES_WHILE_YOUNG = 1.0
SECONDS_BETWEEN_CURVES = 4.0
SECONDS_BETWEEN_GPU_READINGS = 2
MAX_NOTES = 2
FRAME_HEIGHT = HEADING_HEIGHT + BORDER_HEIGHT
MIN_BAR_WIDTH = 6
MAX_BAR_WIDTH = 40
WIDTH_FOR_ALL_FIGURES = 90
MAX_TRIAL_WIDTH = 52
BEST_MARK = "  ★ best"


@dataclass(frozen=True)
class _CurvesVersion:
    """What the curves and the epoch table depend on."""

    run_id: str
    status: str
    estimates: int
    epochs: int
    best_epoch: int | None
    trials: int


class Monitor(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self._drawn: _CurvesVersion | None = None
        self._drawn_at = 0.0
        self._gpu_summary = ""
        self._gpu_read_at = 0.0

    def compose(self) -> ComposeResult:
        legend = text(("── val", ACCENT), "  ", ("·· train", WARNING))
        yield Static(id="about", classes="lead")
        yield Static(id="pace", classes="lead")
        with Horizontal(id="curves"):
            yield Chart(text("loss  ", legend), id="loss")
            yield Chart(text("accuracy %  ", legend), id="accuracy")
            yield Plot(id="estimates")
        yield Table(empty="No epoch has finished yet.")

    def show(self, state: RunState) -> None:
        self._poll_gpus(state)

        # Only what has changed is set, since that lays the screen out again.
        about = self.query_one("#about", Static)
        description = _describe(state)
        if about.content != description:
            about.update(description)
        pace = self.query_one("#pace", Static)
        is_at_work = state.live and not state.awaits_turn
        if pace.display != is_at_work:
            pace.display = is_at_work
        pace.update(self._progress_line(state), layout=False)

        version = _CurvesVersion(
            state.run.id,
            state.status,
            len(state.estimates),
            len(state.epochs),
            state.best_epoch,
            len(state.standings.trials),
        )
        if self._curves_are_due(version, state.seconds):
            is_another_run = self._drawn is None or self._drawn.run_id != version.run_id
            # A frozen backbone has done its learning before the first epoch, so its epochs' curves are flat.
            is_frozen = state.recipe is not None and state.recipe.tune == "head"
            shows_estimates = bool(state.estimates) and (is_frozen or not state.epochs)
            self.set_class(shows_estimates, "estimates")
            if shows_estimates:
                self._draw_estimates(state)
            else:
                self._draw_curves(state)
            shows_trials = state.standings.candidates > 1 and state.standings.kept is not None
            self.set_class(shows_trials, "trials")
            if shows_trials:
                self._draw_trials(state.standings.trials)
            else:
                self._draw_epoch_table(state, is_another_run=is_another_run)
            self._drawn = version
            self._drawn_at = time.monotonic()

    def _curves_are_due(self, version: _CurvesVersion, run_seconds: float) -> bool:
        drawn = self._drawn
        if drawn == version:
            return False
        if (
            drawn is None
            or drawn.run_id != version.run_id
            or drawn.status != version.status
            or drawn.trials != version.trials
        ):
            return True
        if drawn.epochs == 0:
            return True
        interval = SECONDS_BETWEEN_CURVES if run_seconds > YOUNG_RUN_SECONDS else SECONDS_BETWEEN_CURVES_WHILE_YOUNG
        return time.monotonic() - self._drawn_at > interval

    def _poll_gpus(self, state: RunState) -> None:
        if not state.live or state.elsewhere or not state.hardware or not state.hardware.gpus:
            return
        if time.monotonic() - self._gpu_read_at > SECONDS_BETWEEN_GPU_READINGS:
            self._gpu_read_at = time.monotonic()
            self._read_gpus(state.hardware.gpus)

    @work(exclusive=True)
    async def _read_gpus(self, uuids: list[str]) -> None:
        used = [gpu for gpu in await in_thread(gpus) if gpu.uuid in uuids]
        if len(used) == 1:
            self._gpu_summary = str(used[0])
        else:
            self._gpu_summary = " ".join(f"{gpu.load} %" for gpu in used if gpu.load is not None)

    def _progress_line(self, state: RunState) -> Content:
        progress = state.progress
        recipe = state.recipe
        stage: str = progress.stage
        if recipe and progress.stage.is_training:
            current_epoch = min(len(state.epochs) + 1, recipe.epochs)
            stage = f"epoch {current_epoch}/{recipe.epochs}"
        if not progress.total:
            return text(f"{stage}…")

        figures = f" {phrases.pace(progress)}"
        if self._gpu_summary:
            figures += f" · {self._gpu_summary}"
        room = self.size.width - 3 - text(stage, figures).cell_length  # Less the padding and a space.
        bar_width = clamp(room, MIN_BAR_WIDTH, MAX_BAR_WIDTH)
        return text(stage, " ", bar(progress.done, progress.total, bar_width), figures)

    def _draw_estimates(self, state: RunState) -> None:
        all_images = state.run.record.counts["train"]
        accuracies = {estimate.learned: estimate.headline.accuracy for estimate in state.estimates}
        if state.validation:
            accuracies[state.learned_partway or all_images] = state.validation.accuracy
        graph = graphs.by_training_images(dict(sorted(accuracies.items())), all_images)
        self.query_one(Plot).show(graph, "provisional but for the last point" if state.validation else "provisional")

    def _draw_curves(self, state: RunState) -> None:
        epochs = state.epochs
        last_epoch = state.recipe.epochs if state.recipe and state.live else len(epochs)
        star = Mark("★", state.best_epoch) if state.best_epoch else None

        train_loss = Curve([epoch.train_loss for epoch in epochs], WARNING, dotted=True)
        val_loss = Curve([epoch.val_loss for epoch in epochs], ACCENT, mark=star)
        self.query_one("#loss", Chart).plot([train_loss, val_loss], last_epoch)

        train_accuracy = Curve([100 * epoch.train_accuracy for epoch in epochs], WARNING, dotted=True)
        val_accuracy = Curve([100 * epoch.val_accuracy for epoch in epochs], ACCENT, mark=star)
        self.query_one("#accuracy", Chart).plot([train_accuracy, val_accuracy], last_epoch)

    def _draw_trials(self, trials: tuple[Trial, ...]) -> None:
        def columns(cells: tuple[str, ...], width: int) -> str:
            mark, name, *figures, outcome = cells
            shown = figures if width >= WIDTH_FOR_ALL_FIGURES else figures[1:]
            right = "".join(f"{figure:>9}" for figure in shown) + f"  {outcome:7}"
            return f"{mark:1} {cell(name, min(width - 2 - len(right), MAX_TRIAL_WIDTH))}{right}"

        def line(row: int, width: int) -> Content:
            figures = columns(trial_phrases.cells(trials[row]), width)
            return text((figures, GOOD) if trials[row].outcome is Outcome.KEPT else figures)

        table = self.query_one(Table)
        cursor = len(trials) - 1 if table.cursor >= table.length - 1 else table.cursor
        table.styles.max_height = len(trials) + FRAME_HEIGHT
        table.border_title = text("trials: ★ is kept, and = ties with it")
        table.fill(len(trials), line, lambda width: columns(trial_phrases.HEADINGS, width), cursor)

    def _draw_epoch_table(self, state: RunState, *, is_another_run: bool) -> None:
        # Copies, since the rows are made later and the state moves on.
        epochs = list(state.epochs)
        best_epoch = state.best_epoch

        def line(row: int, width: int) -> Content:
            figures = phrases.epoch_line(phrases.epoch_cells(epochs[row]))
            if epochs[row].epoch == best_epoch:
                return text((figures + BEST_MARK, GOOD))
            return text(figures + cell("", len(BEST_MARK)))

        table = self.query_one(Table)
        # The cursor follows the newest epoch, unless the user has moved it up.
        follows_newest = is_another_run or table.cursor >= table.length - 1
        cursor = len(epochs) - 1 if follows_newest else table.cursor
        table.border_title = text(phrases.kept_epoch(state))
        planned = state.recipe.epochs if state.recipe and not state.learned_partway else 1
        table.styles.max_height = max(len(epochs), planned) + FRAME_HEIGHT
        table.fill(len(epochs), line, lambda width: phrases.epoch_line(phrases.EPOCH_HEADINGS), cursor)


def _describe(state: RunState) -> Content:
    recipe, standings = state.recipe, state.standings
    model = f"{short_name(recipe.model)} · " if recipe else ""
    parts: list[Part] = [_lead(state), (f"{state.run.label}  {model}{phrases.model_line(state)}", MUTED)]
    if standings.candidates > 1 and standings.why and not state.live:
        parts.append(standings.why)
    elif recipe and standings.candidates == 1:
        parts.append((f"{recipe.summary()}.", MUTED))
    if state.live and (trying := trial_phrases.now_trying(standings, state.seconds)):
        parts.append(trying)
    return lines(*parts, *((f"! {note}", WARNING) for note in state.notes[-MAX_NOTES:]))


def _lead(state: RunState) -> Part:
    score = state.held_out
    if state.error:
        return f"✗ {state.error}", BAD
    if state.status == QUEUED:
        return f"{phrases.waiting(state)} You can leave meanwhile. x cancels it, and 5 reorders the queue."
    if state.live and state.standings.candidates > 1 and (best := trial_phrases.best_so_far(state)):
        return text((best, "bold"), " x keeps it and stops.")
    if state.live and state.estimates and (not score or state.learned_partway):
        return lines((phrases.provisional(state.estimates[-1]), "bold"), "Press x to stop here and keep this model.")
    if state.live and score:
        return f"Training. Validation accuracy so far is {words.accuracy(score)}.", "bold"
    if state.live:
        return "Training. You can quit meanwhile, and the run goes on.", "bold"
    if not score:
        return phrases.how_it_ended(state), "bold"
    name = "Cross-validated" if state.cross_validation else "Validation"
    figure = f"{name} accuracy is {words.accuracy(score)}."
    return text((f"{phrases.how_it_ended(state)} {figure}", f"bold {GOOD}"), " Press 3 for details.")
