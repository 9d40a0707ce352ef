"""Labelling new pictures, a page at a time: the close calls first, or the sure ones all at once."""

import os
from pathlib import Path
from typing import ClassVar

import numpy as np
from textual.binding import Binding, BindingType

from imgtui.engine.api.basics import count
from imgtui.engine.api.datasets import Array
from imgtui.engine.api.labels import Pool, Suggester
from imgtui.tui.screens.review import Review
from imgtui.tui.session import Session
from imgtui.tui.tiles import Item
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import notify

# Pictures on a page, in a small terminal and in one of at least TALL rows.
PAGE_SIZES, TALL = (3, 6), 36
SURE_PAGE_SIZES = (4, 12)


class NewPictures(Review):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("Y", "accept_page", show=False, tooltip="Give each undecided picture here its suggested class"),
        Binding("tab", "other_kind", show=False, tooltip="Switch between the sure pictures and the close calls"),
    ]

    def __init__(self, session: Session, pool: Pool) -> None:
        folder = Path(os.path.commonpath([Path(file).parent for file in pool.files]))
        super().__init__(session, "", ("suggested",), [], folder)
        self._pool = pool
        self._suggester = Suggester(pool)
        self._shows_sure_ones = False
        # Positions in the pool.
        self._page: Array = np.zeros(0, int)
        self._skipped: set[int] = set()

    def show_first_items(self) -> None:
        self._next_page()

    def choices_for(self, item: Item) -> dict[str, str]:
        return super().choices_for(item) | {"tab": "close calls" if self._shows_sure_ones else "sure ones"}

    def action_other_kind(self) -> None:
        self._shows_sure_ones = not self._shows_sure_ones
        self._next_page()

    def action_accept_page(self) -> None:
        undecided = [item for item in self.items if not self.decision_on(item)]
        if undecided:
            self.decide([(item, item.suggested) for item in undecided])

    def action_step(self, step: int) -> None:
        if self.cursor + step < len(self.items):
            super().action_step(step)
        else:
            self._skipped.update(self._page.tolist())
            self._next_page()

    def go_on(self) -> None:
        undecided = [row for row, item in enumerate(self.items) if not self.decision_on(item)]
        if undecided:
            self.query_one(Table).go_to(next((row for row in undecided if row > self.cursor), undecided[0]))
        else:
            self._next_page()

    def go_back_to(self, file_hash: int) -> None:
        row = self._pool.file_hashes.index(file_hash)
        if row not in self._page:
            self._shows_sure_ones = False
            self._show_page(np.append(row, self._page)[: self._page_size])
        super().go_back_to(file_hash)

    def labels_changed(self) -> None:
        label_of = {name: label for label, name in enumerate(self._pool.classes)}
        decisions = map(self.labeller.decision, self._pool.file_hashes)
        given = {row: label_of[each.label] for row, each in enumerate(decisions) if each and each.label in label_of}
        self._suggester.learn(given)
        self._describe_page()
        super().labels_changed()

    @property
    def _page_size(self) -> int:
        sizes = SURE_PAGE_SIZES if self._shows_sure_ones else PAGE_SIZES
        return sizes[self.app.size.height >= TALL]

    def _undecided(self) -> Array:
        """A file may be a copy of one that has a label."""
        labeller, hashes = self.labeller, self._pool.file_hashes
        return np.flatnonzero([not labeller.decision(key) and not labeller.label_of(key) for key in hashes])

    def _next_page(self) -> None:
        rows = self._undecided()
        if not len(rows):
            notify(self, "Each of these pictures has its label. R trains again with them.")
            if self.items:
                self.show_selected()
            else:
                self.reply(False)
            return
        if self._skipped.issuperset(rows.tolist()):
            self._skipped.clear()
        rows = np.setdiff1d(rows, list(self._skipped)).astype(int)
        page = self._suggester.sure_ones(rows, self._page_size) if self._shows_sure_ones else rows[:0]
        if self._shows_sure_ones and not len(page):
            notify(self, "The model is sure of none of the rest, so here are close calls.")
            self._shows_sure_ones = False
        self._show_page(page if len(page) else self._suggester.most_useful_first(rows)[: self._page_size])

    def _show_page(self, page: Array) -> None:
        pool, items = self._pool, []
        for row in page.tolist():
            name = pool.classes[self._suggester.suggested[row]]
            path = str(Path(pool.files[row]).relative_to(self.root))
            items.append(Item(path, (name,), pool.file_hashes[row], caption=f"{name}?", suggested=name))
        self._page, self.items = page, items
        self._describe_page()
        self.show_items(items, at_least=len(items))

    def _describe_page(self) -> None:
        left = f"{count(len(self._undecided()), 'picture')} left."
        if self._shows_sure_ones:
            self.lead = f"Are these all {self.items[0].suggested}? Mend any that is not, then press Y. {left}"
        else:
            self.lead = f"These are the close calls, which teach the model most. {left}"
