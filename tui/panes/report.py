"""Pane 4: locked until the user confirms the test, and then the figure to quote."""

from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.runs import words
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.testing import NO_TEST_SET, Offer, all_used, offer_test
from imgtui.engine.scoring.result import Result
from imgtui.engine.scoring.score import Headline
from imgtui.tui import phrases
from imgtui.tui.panes.scored import ScoredPane
from imgtui.tui.screens.dialogs import Busy, Choose, TorchJob, ask
from imgtui.tui.widgets.text import ACCENT, GOOD, MUTED, WARNING, cell, lines, tell, text

RULER = 40


class ReportPane(ScoredPane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("t", "test", "test")]

    def describe(self, report: Report) -> tuple[Result | None, Content, Content]:
        if not (look := report.test):
            return None, self._locked(report), text()
        score, looked = look.result.score, "Looked at once" if look.number == 1 else f"Look {look.number}"
        above = [text((words.test_figure(look), f"bold {GOOD if look.number == 1 else WARNING}"))]
        above.append(text(words.balanced(score), (f"  {looked}, {words.when(look.time)}.", MUTED)))
        if validation := report.validation:
            above += [*_rulers({"validation": validation.score.headline, "test": score.headline})]
            above.append(text(words.gap(validation.score.headline, look)))
        cautions = " ".join(words.cautions(score) + words.left_out(look))
        earlier = [(f"Earlier: {words.test_figure(each)}.", MUTED) for each in report.looks[-3:-1]]
        below = lines(
            words.mistakes(score),
            (cautions, WARNING) if cautions else None,
            (" ".join(words.confidence(look.result)), MUTED),
            *earlier,
        )
        return look.result, lines(*above), below

    def _locked(self, report: Report) -> Content:
        if (size := phrases.locked(report, self.session.dataset)) == NO_TEST_SET:
            return lines("", size, "", "Here, both are under s on screen 1.")
        if report.state.live:
            action = text("Once the run has ended, t evaluates it.")
        else:
            action = text(
                ("t", f"bold {ACCENT}"), f" evaluates run {report.run.label} on it. You will be asked to confirm."
            )
        reason = (
            "A test image gives an honest number only once. After you have seen the result, any further choice is "
            "fitted to it. So compare runs on validation (screens 3 and 5), and test the one that you settle on."
        )
        return lines("", (size, "bold"), "", (reason, MUTED), "", action)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "test":
            return bool(self.session.state and self.session.state.validation and not self.session.live)
        return super().check_action(action, parameters)

    @work
    async def action_test(self) -> None:
        assert self.session.state
        run = self.session.state.run
        with TorchJob("imgtui.engine.learn.testing:evaluate_test", run) as job:
            offer = await ask(self, Busy("Checking the test images", lambda progress: offer_test(run, None, progress)))
            if not offer:
                return
            if offer.earlier_look(reuse=False):
                tell(self, "This run has been tested, and there are no new test images.")
            elif (reuse := await self._confirm(offer)) is not None:
                await ask(self, job.busy("Testing", offer, reuse))
        self.post_message(self.Stale())

    async def _confirm(self, offer: Offer) -> bool | None:
        """Whether to score used images too, or None if the user has not confirmed the test."""
        if offer.new:
            choices = {"y": "evaluate"} | ({"r": "reuse the rest too"} if offer.used else {})
            first = Choose("Evaluate the test set?", phrases.offer_terms(offer, reuse=False), choices)
        else:
            first = Choose("The test set has been used", [all_used(len(offer.images))], {"r": "reuse it"})
        if (choice := await ask(self, first)) != "r":
            return False if choice else None
        terms = phrases.offer_terms(offer, reuse=True)
        second = Choose("Look at used test images again?", terms, {"y": "look again"}, stern=True)
        return True if await ask(self, second) else None


def _rulers(scores: dict[str, Headline]) -> list[Content]:
    low, high = min(score.interval[0] for score in scores.values()), max(score.interval[1] for score in scores.values())
    drawn = []
    for name, score in scores.items():
        start, middle, end = (
            round((RULER - 1) * (value - low) / (high - low))
            for value in (score.interval[0], score.accuracy, score.interval[1])
        )
        marks = [" "] * start + ["├"] + ["─"] * (end - start - 1) + ["┤"]
        marks[middle] = "●"
        drawn.append(
            text(
                cell(name, 11),
                cell(f"{words.accuracy(score)} ({score.n:,})", 26),
                ("".join(marks), ACCENT if name == "test" else MUTED),
            )
        )
    return drawn
