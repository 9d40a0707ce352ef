"""Figures beyond the accuracy: each class's curves, accuracy by slice, and the learning curve."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.figures import LearningCurve, Slice, figure_words
from imgtui.engine.api.runs import Result, words
from imgtui.tui import figure_phrases, graphs
from imgtui.tui.screens.base import HelpedScreen, ReplyScreen
from imgtui.tui.screens.help import CURVES_HELP, LEARNING_HELP, SLICES_HELP
from imgtui.tui.widgets.chart import Plot
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import BORDER_HEIGHT, HEADING_HEIGHT, Table
from imgtui.tui.widgets.text import CURSOR, MUTED, WARNING, Part, cell, column_width, interval_bar, lines, text

FIGURE_WIDTH = 20
MAX_NAME_WIDTH = 40


class Curves(HelpedScreen[None], ReplyScreen[None]):
    help_page = CURVES_HELP

    def __init__(self, result: Result, name: str) -> None:
        """`name` says which images the result is on."""
        super().__init__()
        self._result = result
        self._result_name = name

    def compose(self) -> ComposeResult:
        lead = f"{self._result_name.capitalize()}: {figure_words.mean_auc(self._result)}"
        yield Static(text((lead, "bold")), classes="lead")
        yield Table("each class against the rest, with 95 % intervals")
        with Horizontal(id="plots"):
            yield from (Plot(id=name) for name in ("roc", "precision", "reliability"))
        yield KeyBar()

    def on_mount(self) -> None:
        classes = self._result.manifest.classes
        table = self.query_one(Table)
        table.styles.height = len(classes) + HEADING_HEIGHT + BORDER_HEIGHT
        table.fill(len(classes), self._line, lambda width: self._columns(figure_phrases.CLASS_HEADINGS, width))
        self.query_one("#plots").display = self._result.predictions.probabilities is not None
        self.query_one("#reliability", Plot).show(graphs.reliability(self._result))
        self.on_table_moved()

    def on_table_moved(self) -> None:
        name = self._result.manifest.classes[self.query_one(Table).cursor]
        ranking = self._result.ranking((name,))
        rankings = {name: ranking} if ranking else {}
        self.query_one("#roc", Plot).show(graphs.roc(rankings), caption=name)
        self.query_one("#precision", Plot).show(graphs.precision_recall(rankings), caption=name)

    def _line(self, row: int, width: int) -> Content:
        return text(self._columns(figure_phrases.class_row(self._result, row), width))

    @staticmethod
    def _columns(cells: tuple[str, ...], width: int) -> str:
        name, *figures = cells
        name_width = min(MAX_NAME_WIDTH, width - FIGURE_WIDTH * len(figures))
        return cell(name, name_width) + "".join(" " + cell(figure, FIGURE_WIDTH - 1) for figure in figures)


class Slices(HelpedScreen[None], ReplyScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "other_way(-1)", show=False),
        Binding("right,l", "other_way(1)", "another column", key_display="←→"),
    ]
    help_page = SLICES_HELP

    def __init__(self, result: Result, name: str, ways: list[str]) -> None:
        super().__init__()
        self._result = result
        self._result_name = name
        self._slices = {way: result.slices(way) for way in ways}
        # A site or a sex says more than a patient, and names nobody.
        self._ways = sorted(ways, key=lambda way: (len(self._slices[way]) < 2, len(self._slices[way])))
        self._position = 0

    @property
    def way(self) -> str:
        return self._ways[self._position]

    def compose(self) -> ComposeResult:
        yield Static(classes="lead")
        yield Table()
        yield KeyBar()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "other_way" or len(self._ways) > 1

    def on_mount(self) -> None:
        self.action_other_way(0)

    def action_other_way(self, step: int) -> None:
        self._position = (self._position + step) % len(self._ways)
        slices = self._slices[self.way]
        overall = words.accuracy(self._result.score.headline, counted=True)
        lead = lines(
            (figure_words.slices(slices, self.way), "bold"), f"Over all, {self._result_name} accuracy is {overall}."
        )
        self.query_one(Static).update(lead)
        table = self.query_one(Table)
        table.border_title = text("worst first, by ", *map(self._tab, self._ways))
        longest = column_width([self.way, *(each.name for each in slices)], 0, MAX_NAME_WIDTH)
        scale = (min(each.accuracy.interval[0] for each in slices), 1.0)

        def columns(cells: tuple[str, ...], width: int) -> str:
            name, images, accuracy, mark = cells
            share, _, interval = accuracy.partition(" (")
            return f"{cell(name, min(longest, width // 3))} {images:>7}  {share:>8} ({interval:11}  {mark:8} "

        def line(row: int, width: int) -> Content:
            found: Slice = slices[row]
            figures = text(columns(figure_phrases.slice_row(found), width))
            drawing = interval_bar(found.accuracy.share, found.accuracy.interval, scale, width - figures.cell_length)
            return text(figures, (drawing, WARNING if found.differs == "worse" else MUTED))

        headings = (self.way, *figure_phrases.SLICE_HEADINGS)
        table.fill(len(slices), line, lambda width: columns(headings, width), cursor=0)

    def _tab(self, way: str) -> Part:
        return (f"[{way}]", CURSOR) if way == self.way else (f" {way} ", MUTED)


class Learning(HelpedScreen[None], ReplyScreen[None]):
    help_page = LEARNING_HELP

    def __init__(self, curve: LearningCurve) -> None:
        super().__init__()
        self._curve = curve

    def compose(self) -> ComposeResult:
        yield Static(lines((figure_words.learning_curve(self._curve), "bold")), classes="lead")
        yield Plot()
        yield KeyBar()

    def on_mount(self) -> None:
        self.query_one(Plot).show(graphs.learning(self._curve))
