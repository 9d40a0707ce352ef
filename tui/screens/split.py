"""The split's own settings."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from imgtui.engine.api.basics import Progress, count, some
from imgtui.engine.api.datasets import (
    Dataset,
    Resplit,
    SplitOptions,
    UselessResplit,
    group_keys,
    has_runs,
    open_dataset,
    unused_fraction,
)
from imgtui.engine.api.settings import Group, Settings
from imgtui.tui import phrases
from imgtui.tui.screens.base import HelpedScreen, ReplyScreen
from imgtui.tui.screens.dialogs import ChoiceDialog, ProgressDialog, ask
from imgtui.tui.screens.help import SPLIT_HELP
from imgtui.tui.widgets.form import Form
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.text import MUTED, WARNING, Part, lines

GROUP_EXAMPLE = r"For p017_03.png and p017_04.png to stay together: ^(p\d+)_"
MAX_GROUPS_NAMED = 4
# The split whose size each of these settings gives.
SPLIT_SIZED_BY = {"val_fraction": "val", "test_fraction": "test"}


class SplitScreen(HelpedScreen[Dataset], ReplyScreen[Dataset]):
    """Returns the dataset under its new split."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "apply", "apply"),
        Binding("E", "restart", "all anew", tooltip="Split every picture anew"),
    ]
    help_page = SPLIT_HELP

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        self._dataset = dataset
        columns = {"group_column": (*dataset.manifest.columns, "none")}
        self._form = Form(Group.DATA, Settings(**dataset.options.not_default()), self._show, columns)

    def compose(self) -> ComposeResult:
        lead = f"The split of {self._dataset.root.name}. Change a setting, and press Enter to apply it."
        yield Static(lines((lead, "bold")), classes="lead")
        with Horizontal(id="form-and-advice"):
            yield self._form
            yield Static(id="advice")
        yield KeyBar()

    def on_mount(self) -> None:
        self._show(self._form.settings)

    def on_table_moved(self) -> None:
        self._show(self._form.settings)

    def _show(self, settings: Settings) -> None:
        self._form.show(settings, automatic={})
        field = self._form.field
        advice: list[Part] = [self._form.explanation(), ""]
        if field == "group_by":
            advice += [self._describe_groups(settings.group_by if settings.group_by != "none" else None), ""]
        elif field == "group_column" and (cells := self._dataset.manifest.columns.get(settings.group_column or "")):
            advice += [_groups_in_words([cell for cell in cells if cell]), ""]
        elif field in SPLIT_SIZED_BY and SPLIT_SIZED_BY[field] in self._dataset.own_splits:
            advice += [(unused_fraction(SPLIT_SIZED_BY[field]).message, WARNING), ""]
        if self._needs_resplit():
            advice.append("Runs have used this split, so Enter asks before it makes a new one.")
        advice.append(("The split is stored with the dataset, for every later run.", MUTED))
        self.query_one("#advice", Static).update(lines(*advice))

    def _describe_groups(self, pattern: str | None) -> str:
        if not pattern:
            return GROUP_EXAMPLE
        keys = [key for key in group_keys(self._dataset.manifest.paths, pattern) if key is not None]
        if not keys:
            return f"It matches no file. {GROUP_EXAMPLE}"
        return _groups_in_words(keys)

    def _changed_options(self) -> dict[str, Any]:
        stored = self._dataset.options
        settings = self._form.settings
        if settings.group_by and settings.group_column == stored.group_column:
            settings = replace(settings, group_column=None)  # The pattern takes the column's place.
        wanted = replace(SplitOptions(), **settings.split_options())
        return {name: value for name, value in vars(wanted).items() if value != getattr(stored, name)}

    def _needs_resplit(self) -> bool:
        """Whether the changes would move images that a run has used."""
        if not self._dataset.options.needing_a_resplit(self._changed_options()):
            return False
        return has_runs(self._dataset.root)

    @work
    async def action_apply(self) -> None:
        await self._apply(Resplit.UNUSED if self._needs_resplit() else None)

    @work
    async def action_restart(self) -> None:
        await self._apply(Resplit.EVERYTHING)

    async def _apply(self, resplit: Resplit | None) -> None:
        reopen = partial(open_dataset, self._dataset.root, self._changed_options(), resplit=resplit)

        def try_out(progress: Progress) -> Dataset | UselessResplit:
            try:
                return reopen(progress, save=False)
            except UselessResplit as refusal:
                return refusal

        if resplit:
            preview = await ask(self, ProgressDialog("Trying the new split", try_out))
            if isinstance(preview, UselessResplit):
                offer = ChoiceDialog("The split is unchanged", [preview.cause], {"E": "split every picture anew"})
                if await ask(self, offer):
                    await self._apply(Resplit.EVERYTHING)
                return
            if not preview:
                return
            title = "Make a new train/validation/test split?"
            question = ChoiceDialog(title, self._terms(preview, resplit), {"y": "new split"}, dangerous=True)
            if not await ask(self, question):
                return
        if dataset := await ask(self, ProgressDialog("Splitting", reopen, cancellable=False)):
            self.reply(dataset)

    def _terms(self, preview: Dataset, resplit: Resplit) -> list[str]:
        before = phrases.split_sizes(self._dataset)
        after = phrases.split_sizes(preview)
        terms = [" · ".join(f"{split} {before[split]:,} → {after[split]:,}" for split in before)]
        if resplit is Resplit.EVERYTHING:
            terms.append("Any picture may move. Spent test images stay spent, and are not sealed again.")
            terms.append("Earlier runs can then be tested only on the pictures that they did not learn from.")
            return terms
        if after["test"] < before["test"]:
            terms.append("The test set shrinks. Once a run has used those images, they can never be sealed again.")
        terms.append("No image that a run has used is sealed, and nor is its group.")
        return terms


def _groups_in_words(keys: list[str]) -> str:
    groups = sorted(set(keys))
    return f"It puts {count(len(keys), 'file')} into {count(len(groups), 'group')}: {some(groups, MAX_GROUPS_NAMED)}."
