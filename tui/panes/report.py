"""Pane 4: locked until the user confirms the test, and then the figure to quote."""

from enum import Enum, auto
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.api import models
from imgtui.engine.api.figures import figure_words
from imgtui.engine.api.models import NO_TEST_SET, TestRequest, request_test
from imgtui.engine.api.runs import Headline, Look, Report, words
from imgtui.tui import phrases
from imgtui.tui.panes.scored import MORE, ScoredPane, View, caveat_lines, confidence_aside
from imgtui.tui.screens.dialogs import ChoiceDialog, ProgressDialog, ask
from imgtui.tui.torch_job import TorchJob
from imgtui.tui.widgets.text import (
    ACCENT,
    BOLD_ACCENT,
    GOOD,
    MUTED,
    WARNING,
    Part,
    cell,
    interval_bar,
    lines,
    notify,
    text,
)

MAX_EARLIER_LOOKS = 1
# The columns of a line that draws an interval.
NAME_WIDTH = 11
FIGURE_WIDTH = 26
SCALE_WIDTH = 40
WHY_IT_IS_LOCKED = (
    "A test image gives an honest number only once. After you have seen the result, any further choice is "
    "fitted to it. So compare runs on validation (screens 3 and 5), and test the one that you settle on."
)


class _Decision(Enum):
    CANCEL = auto()
    NEW_IMAGES_ONLY = auto()
    USED_IMAGES_TOO = auto()


class ReportPane(ScoredPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("t", "test", "test", tooltip="Evaluate the test set, once"),
        # Here it is the next step, so the footer shows it.
        Binding("i", "predict", "identify", tooltip=MORE["i"][1]),
    ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "test":
            state = self.session.state
            return state is not None and state.validation is not None and not state.live
        return super().check_action(action, parameters)

    @work
    async def action_test(self) -> None:
        assert self.session.state
        run = self.session.state.run
        with TorchJob(run) as job:
            checking = ProgressDialog("Checking the test images", lambda progress: request_test(run, None, progress))
            request = await ask(self, checking)
            if not request:
                return
            if request.earlier_look(reuse=False):
                notify(self, "This run has been tested, and there are no new test images.")
            else:
                decision = await self._confirm_test(request)
                if decision is not _Decision.CANCEL:
                    reuse = decision is _Decision.USED_IMAGES_TOO
                    await ask(self, job.dialog("Testing", models.evaluate_confirmed, request, reuse))
        self.post_message(self.RunChanged())

    async def _confirm_test(self, request: TestRequest) -> _Decision:
        if refusal := request.why_not_new:
            question = ChoiceDialog("The test set has been used", [refusal], {"r": "reuse it"})
        else:
            choices = {"y": "evaluate"}
            if request.used:
                choices["r"] = "reuse the rest too"
            question = ChoiceDialog("Evaluate the test set?", phrases.terms_of_test(request, reuse=False), choices)

        choice = await ask(self, question)
        if choice == "y":
            return _Decision.NEW_IMAGES_ONLY
        if choice == "r":
            terms = phrases.terms_of_test(request, reuse=True)
            warning = ChoiceDialog("Look at used test images again?", terms, {"y": "look again"}, dangerous=True)
            if await ask(self, warning):
                return _Decision.USED_IMAGES_TOO
        return _Decision.CANCEL

    def describe(self, report: Report) -> View:
        if look := report.test:
            verdict = [words.verdict(look), *words.caveats(look), *words.left_out(look), *words.earlier_looks(report)]
            if threshold := figure_words.operating_point(report.held_out, look):
                verdict.append(" ".join(threshold))
            above, below = _headline(report, look), _remarks(report, look)
            return View(look.result, above, below, verdict, "test", confidence_aside(look.result))
        return View(None, self._locked(report))

    def _locked(self, report: Report) -> Content:
        if report.test_images.total == 0:
            return lines("", NO_TEST_SET, "", "Here, both are under S on screen 1.")
        if report.state.live:
            next_step = text("Once the run has ended, press t to test it.")
        else:
            next_step = text(
                "Press ", ("t", BOLD_ACCENT), f" to test run {report.run.label}. You will be asked to confirm."
            )
        return lines((phrases.locked(report), "bold"), next_step, "", (WHY_IT_IS_LOCKED, MUTED))


def _headline(report: Report, look: Look) -> Content:
    score = look.result.score
    is_first_look = look.number == 1
    colour = GOOD if look.quotable else WARNING
    which_look = "Looked at once" if is_first_look else f"Look {look.number}"
    parts: list[Part] = [
        (f"Accuracy is {words.test_figure(look)}. {words.verdict(look)}", f"bold {colour}"),
        text(words.balanced(score), (f"  {which_look}, {words.when(look.time)}.", MUTED)),
    ]
    if report.held_out:
        validation = report.held_out.score.headline
        test = score.headline
        ends = [*validation.interval, *test.interval]
        scale = (min(ends), max(ends))
        parts.append(_interval_line("folds" if report.cross_validation else "validation", validation, scale, MUTED))
        parts.append(_interval_line("test", test, scale, ACCENT))
        parts.append(words.gap(report, look))
    if threshold := figure_words.in_short(report.held_out, look):
        parts.append((threshold, ACCENT))
    return lines(*parts, *caveat_lines(look.caveats))


def _remarks(report: Report, look: Look) -> Content:
    score = look.result.score
    parts: list[Part] = [f"{words.mistakes(score)} {words.baseline(score)}"]
    parts += [(sentence, WARNING) for sentence in words.left_out(look)]
    earlier_looks = report.looks[:-1]
    for earlier in earlier_looks[-MAX_EARLIER_LOOKS:]:
        mark = " !" if earlier.caveats else "."
        parts.append((f"Earlier: {words.test_figure(earlier)}{mark}", MUTED))
    if earlier_looks:
        parts.append((f"v lists all {len(report.looks)} looks, with their caveats.", MUTED))
    return lines(*parts)


def _interval_line(name: str, score: Headline, scale: tuple[float, float], style: str) -> Content:
    figure = words.accuracy(score, counted=True)
    drawing = interval_bar(score.accuracy, score.interval, scale, SCALE_WIDTH)
    return text(cell(name, NAME_WIDTH), cell(figure, FIGURE_WIDTH), (drawing, style))
