"""A run as it trains: progress, curves and the epoch table."""

import time
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.runs import words
from imgtui.engine.runs.gpus import gpus
from imgtui.engine.runs.state import RunState
from imgtui.tui import phrases
from imgtui.tui.background import in_thread
from imgtui.tui.widgets.chart import Chart, Curve
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import ACCENT, BAD, GOOD, MUTED, WARNING, Part, bar, cell, lines, text

# Drawing takes time from the training, and bytes over SSH. It is done often only while a run is young.
SECONDS_BETWEEN_CURVES = (1.0, 4.0)


class Monitor(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self._drawn: tuple[object, ...] = ()
        self._drawn_at, self._gpu, self._gpu_at = 0.0, "", 0.0

    def compose(self) -> ComposeResult:
        legend = text(("── val", ACCENT), "  ", ("·· train", WARNING))
        yield Static(id="about", classes="lead")
        yield Static(id="pace", classes="lead")
        with Horizontal(id="curves"):
            yield Chart(text("loss  ", legend), id="loss")
            yield Chart(text("accuracy %  ", legend), id="accuracy")
        yield Table(empty="The first epoch is on its way.")

    def show(self, state: RunState) -> None:
        if (
            state.live
            and state.placed
            and state.placed.gpus
            and not state.elsewhere
            and time.monotonic() - self._gpu_at > 2
        ):
            self._gpu_at = time.monotonic()
            self._read_gpus(state.placed.gpus)
        about, pace = self.query_one("#about", Static), self.query_one("#pace", Static)
        if about.content != (content := self._about(state)):
            about.update(content)
        if pace.display != state.live:
            pace.display = state.live
        pace.update(self._pace(state), layout=False)
        drawn = (state.run.id, state.status, bool(state.epochs), len(state.epochs), state.best_epoch)
        if drawn[:3] != self._drawn[:3] or (
            drawn != self._drawn and time.monotonic() - self._drawn_at > SECONDS_BETWEEN_CURVES[state.seconds > 10]
        ):
            self._draw_epochs(state, afresh=drawn[:1] != self._drawn[:1])
            self._drawn, self._drawn_at = drawn, time.monotonic()

    @work(exclusive=True)
    async def _read_gpus(self, uuids: list[str]) -> None:
        used = [gpu for gpu in await in_thread(gpus) if gpu.uuid in uuids]
        said = str(used[0]) if len(used) == 1 else " ".join(f"{gpu.load} %" for gpu in used if gpu.load is not None)
        self._gpu = said and f" · {said}"

    def _about(self, state: RunState) -> Content:
        name = Path(state.plan.model).name if state.plan else ""
        said: list[Part] = [
            text((state.run.label, "bold"), f"  {name} · " if name else "  ", phrases.model_line(state))
        ]
        said += [(f"{state.plan.summary()}. Input: {state.plan.normalisation}.", MUTED)] if state.plan else []
        said += [(f"! {note}", WARNING) for note in state.notes[-2:]]
        if state.error:
            said.append((f"✗ {state.error}", BAD))
        elif not state.live:
            result = (
                f" Validation {words.accuracy(state.validation)} on {state.validation.n:,}: 3 shows it."
                if state.validation
                else ""
            )
            said.append((phrases.how_it_ended(state) + result, GOOD))
        return lines(*said)

    def _pace(self, state: RunState) -> Content:
        pulse, plan = state.pulse, state.plan
        stage = (
            f"epoch {min(len(state.epochs) + 1, plan.epochs)}/{plan.epochs}"
            if plan and pulse.stage == "training"
            else pulse.stage
        )
        if not pulse.total:
            return text(f"{stage}…")
        after = f" {phrases.pace(pulse)}{self._gpu}"
        room = self.size.width - 3 - text(stage, after).cell_length
        return text(stage, " ", bar(pulse.done, pulse.total, max(6, min(40, room))), after)

    def _draw_epochs(self, state: RunState, *, afresh: bool) -> None:
        epochs, best = list(state.epochs), state.best_epoch
        planned = state.plan.epochs if state.plan and state.live else len(epochs)
        star = ("★", best) if best else None
        losses = [epoch.train_loss for epoch in epochs], [epoch.val_loss for epoch in epochs]
        accuracies = [100 * epoch.train_accuracy for epoch in epochs], [100 * epoch.val_accuracy for epoch in epochs]
        for name, (train, val) in (("#loss", losses), ("#accuracy", accuracies)):
            self.query_one(name, Chart).plot(
                [Curve(train, WARNING, dotted=True), Curve(val, ACCENT, mark=star)], planned
            )

        def line(row: int, width: int) -> Content:
            is_best = epochs[row].epoch == best
            return text(
                (phrases.epoch_line(phrases.epoch_cells(epochs[row])) + cell("  ★ best" * is_best, 8), GOOD * is_best)
            )

        table = self.query_one(Table)
        following = afresh or table.cursor >= table.length - 1
        table.border_title = text(phrases.kept_epoch(state))
        table.fill(
            len(epochs),
            line,
            lambda width: phrases.epoch_line(phrases.EPOCH_HEADINGS),
            len(epochs) if following else None,
        )
