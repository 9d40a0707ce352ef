"""The split's own settings."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Footer, Static

from imgtui.engine.data.copies import group_keys
from imgtui.engine.data.dataset import Dataset, open_dataset
from imgtui.engine.data.problems import unused_fraction
from imgtui.engine.data.split import SplitOptions, has_runs
from imgtui.engine.runs.settings import Settings
from imgtui.engine.text import count, some
from imgtui.tui.screens.dialogs import Busy, Choose, ask
from imgtui.tui.screens.help import help_for
from imgtui.tui.widgets.form import Form
from imgtui.tui.widgets.text import MUTED, WARNING, Part, lines

GROUP_EXAMPLE = r"For p017_03.png and p017_04.png to stay together: ^(p\d+)_"
NO_MATCH = f"It matches no file. {GROUP_EXAMPLE}"


class SplitScreen(Screen[Dataset | None]):
    """Returns the dataset under its new split."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "apply", "apply"),
        Binding("question_mark", "help", "help"),
        Binding("escape,q", "dismiss", "cancel"),
    ]

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset, self._form = dataset, Form("Data", Settings(**dataset.options.unusual()), self._change)

    def compose(self) -> ComposeResult:
        yield Static(lines((f"The split of {self._dataset.root.name}", "bold")), classes="lead")
        with Horizontal(id="composer"):
            yield self._form
            yield Static(id="advice")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.on_table_moved()

    def on_table_moved(self) -> None:
        self._change(self._form.asked)

    def _changes(self) -> dict[str, Any]:
        wanted, stored = replace(SplitOptions(), **self._form.asked.split_options()), self._dataset.options
        return {name: value for name, value in vars(wanted).items() if value != getattr(stored, name)}

    def _change(self, asked: Settings) -> None:
        self._form.show(asked, {})
        advice: list[Part] = [self._form.explanation(), ""]
        if self._form.field == "group_by":
            advice += [self._groups(asked.split_options().get("group_by")), ""]
        elif (split := self._form.field.removesuffix("_fraction")) in self._dataset.brought:
            advice += [(unused_fraction(split).message, WARNING), ""]
        if self._needs_a_new_deal():
            advice.append("Runs have used this split, so Enter asks before it deals again.")
        advice.append(("The split is stored with the dataset, for every later run.", MUTED))
        self.query_one("#advice", Static).update(lines(*advice))

    def _groups(self, pattern: str | None) -> str:
        if not pattern:
            return GROUP_EXAMPLE
        keys = group_keys(self._dataset.images.paths, pattern)
        groups = sorted({key for key in keys if key is not None})
        matched = count(len(keys) - keys.count(None), "file")
        return f"It puts {matched} into {count(len(groups), 'group')}: {some(groups, 4)}." if groups else NO_MATCH

    def _needs_a_new_deal(self) -> bool:
        return bool(self._dataset.options.redealt_by(self._changes())) and has_runs(self._dataset.root)

    @work
    async def action_apply(self) -> None:
        redeal = self._needs_a_new_deal()
        deal = partial(open_dataset, self._dataset.root, self._changes(), redeal=redeal)
        if redeal:
            trial = await ask(self, Busy("Trying the deal", partial(deal, on_trial=True)))
            if not (
                trial
                and await ask(self, Choose("Deal the split again?", self._terms(trial), {"y": "deal"}, stern=True))
            ):
                return
        if dataset := await ask(self, Busy("Dealing", deal, cancellable=False)):
            self.dismiss(dataset)

    def _terms(self, trial: Dataset) -> list[str]:
        before, after = (
            {name: sum(row.values()) for name, row in each.counts.items()} for each in (self._dataset, trial)
        )
        terms = [" · ".join(f"{name} {before[name]:,} → {after[name]:,}" for name in before)]
        if after["test"] < before["test"]:
            terms.append("The test set shrinks. Once a run has used those images, they can never be sealed again.")
        return [*terms, "No image that a run has used is sealed, and nor is its group."]

    def action_help(self) -> None:
        self.app.push_screen(help_for("split"))
