"""Pane 1: classes, split, statistics, thumbnails and problems."""

from dataclasses import replace
from enum import Enum, auto
from typing import ClassVar

import numpy as np
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import InputError, count, some
from imgtui.engine.api.datasets import TEST, TRAIN, VAL, Dataset, Manifest
from imgtui.engine.api.preview import Previewer
from imgtui.engine.api.runs import Changes
from imgtui.engine.api.training import draft_recipe
from imgtui.tui import phrases
from imgtui.tui.panes.base import Pane
from imgtui.tui.screens.dialogs import ask
from imgtui.tui.screens.pictures import Item, tile_loader
from imgtui.tui.screens.problems import Problems
from imgtui.tui.session import Session
from imgtui.tui.widgets.gallery import Gallery, Tile
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import (
    ACCENT,
    BAD,
    MUTED,
    WARNING,
    Part,
    cell,
    column_width,
    lines,
    notify_error,
    progress_lines,
    text,
)

MAX_THUMBNAILS = 60
MAX_CLASSES_LISTED = 30
NO_THUMBNAILS = "This class has no training images."
NO_FAMILIES = "This class has no family to show. Sealed pictures are never shown."
# The shortest that a class's bar gets, with the gaps between the columns.
BAR_AND_GAPS_WIDTH = 9
# A pane of this height has room to name more problems.
TALL = 30
PROBLEMS_IF_TALL = 5
PROBLEMS_IF_SHORT = 2


class _Showing(Enum):
    ORIGINALS = auto()
    AUGMENTED = auto()
    FAMILIES = auto()


class DataPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.open('train')", "train"),
        Binding("a", "augmented", "augmented"),
        Binding("f", "families", "families"),
        Binding("m", "more", "more"),
        Binding("p", "problems", "problems"),
        Binding("L", "screen.labels", "labels", show=False),
        Binding("s", "split", "split"),
        Binding("r", "screen.reread", "reread", show=False),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._drawn_dataset: Dataset | None = None
        self._drawn_changes: Changes | None = None
        self._showing = _Showing.ORIGINALS
        self._thumbnail_page = 0
        self._previewer = Previewer()

    def compose(self) -> ComposeResult:
        yield Static(id="summary", classes="lead")
        with Horizontal(id="middle"):
            yield Table("classes")
            yield Gallery()
        yield Static(id="notes", classes="lead")

    def on_resize(self) -> None:
        self._drawn_dataset = None
        self.show()

    def on_unmount(self) -> None:
        self._previewer.close()

    def on_table_moved(self) -> None:
        self._thumbnail_page = 0
        self._draw_thumbnails()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        dataset = self.session.dataset
        if dataset is None:
            return False
        if action == "families":
            return bool(_families(dataset))
        if action == "problems":
            return bool(dataset.problems)
        return True

    def action_augmented(self) -> None:
        self._toggle(_Showing.AUGMENTED)

    def action_families(self) -> None:
        self._thumbnail_page = 0
        self._toggle(_Showing.FAMILIES)

    def _toggle(self, showing: _Showing) -> None:
        self._showing = _Showing.ORIGINALS if self._showing is showing else showing
        self._draw_thumbnails()

    def action_more(self) -> None:
        self._thumbnail_page += 1
        self._draw_thumbnails()

    def action_problems(self) -> None:
        if self.session.dataset:
            self.app.push_screen(Problems(self.session.dataset))

    @work
    async def action_split(self) -> None:
        from imgtui.tui.screens.split import SplitScreen

        if not self.session.dataset:
            return
        if dataset := await ask(self, SplitScreen(self.session.dataset)):
            self.session.dataset = dataset
            self.show()

    def show(self) -> None:
        dataset = self.session.dataset
        self.query_one("#middle").display = dataset is not None
        if dataset is None:
            self._draw_without_dataset()
            return
        if dataset is self._drawn_dataset and self.session.changes == self._drawn_changes:
            return

        self._drawn_dataset = dataset
        self._drawn_changes = self.session.changes
        self.can_focus = False  # The table takes the focus now.
        summary = lines((phrases.dataset_summary(dataset), "bold"), phrases.dataset_statistics(dataset))
        self.query_one("#summary", Static).update(summary)
        self._draw_classes(dataset)
        self._draw_notes(dataset)
        self._draw_thumbnails()
        if self.display:
            self.take_focus()
            self.refresh_bindings()

    def _draw_without_dataset(self) -> None:
        self.can_focus = True  # Or its keys would not reach it.
        self.query_one("#notes", Static).update("")
        self.take_focus()
        summary = self.query_one("#summary", Static)
        if error := self.session.dataset_error:
            summary.update(lines((error, BAD), "r reads the folder again, and H goes to the home screen."))
        else:
            summary.update(lines(*self._describe_files(), progress_lines(self.session.dataset_progress.state)))

    def _describe_files(self) -> list[Part]:
        """No picture is shown yet, since any of them may turn out to be sealed."""
        if not self.session.listed:
            return []
        sizes = phrases.files_per_class(self.session.listed)
        files = count(len(self.session.listed.files), "file")
        classes = some([f"{name} {size:,}" for name, size in sizes], MAX_CLASSES_LISTED)
        return [(f"{files} · {count(len(sizes), 'class')}", "bold"), classes, ("Enter goes on to training.", MUTED), ""]

    def _draw_classes(self, dataset: Dataset) -> None:
        # Of shape (classes, splits).
        counts = np.stack([dataset.manifest.counts(split) for split in (TRAIN, VAL, TEST)], axis=1)
        split_sizes = counts.sum(axis=0)
        class_sizes = counts.sum(axis=1)
        largest_class = class_sizes.max()
        count_width = max(len("train"), len(f"{split_sizes.max():,}"))

        def columns(name: str, numbers: list[str], width: int) -> str:
            room_for_names = width - len(numbers) * count_width - BAR_AND_GAPS_WIDTH
            name_width = column_width(dataset.classes, len("class"), room_for_names)
            return cell(name, name_width) + "".join(f" {number:>{count_width}}" for number in numbers) + " "

        def heading(width: int) -> str:
            return columns("class", ["train", "val", "test"], width)

        def line(row: int, width: int) -> Content:
            figures = columns(dataset.classes[row], [f"{number:,}" for number in counts[row]], width)
            room_for_bar = width - text(figures).cell_length
            bar_length = max(1, round(room_for_bar * class_sizes[row] / largest_class))
            return text(figures, ("▇" * bar_length, ACCENT))

        train, val, test = split_sizes
        table = self.query_one(Table)
        table.border_title = text(f"train {train:,} · val {val:,} · test {test:,}")
        table.fill(len(dataset.classes), line, heading)

    def _draw_notes(self, dataset: Dataset) -> None:
        notes: list[Part] = [" ".join(phrases.dataset_notes(dataset, self.session.changes))]
        if dataset.remarks:
            notes.append(("L chooses other labels.", MUTED))
        if dataset.problems:
            named = PROBLEMS_IF_TALL if self.size.height >= TALL else PROBLEMS_IF_SHORT
            width = max(self.size.width - 4, 20)  # Less the padding and the `! `.
            for problem in dataset.problems[:named]:
                notes.append((f"! {cell(problem.message, width)}", WARNING))
            notes.append((f"p shows {count(len(dataset.problems), 'problem')} in full, with the pictures.", MUTED))
        self.query_one("#notes", Static).update(lines(*notes))

    def _draw_thumbnails(self) -> None:
        """Training images of the class at the cursor."""
        dataset = self.session.dataset
        if not dataset:
            return
        label = self.query_one(Table).cursor
        if self._showing is _Showing.FAMILIES:
            self._show_family(dataset, label)
            return
        rows = np.flatnonzero((dataset.manifest.labels == label) & (dataset.manifest.splits == TRAIN))
        # After the last page, the first images come round again.
        skipped = self._thumbnail_page * self.query_one(Gallery).tiles_per_page
        images = dataset.manifest.take(np.roll(rows, -skipped)[:MAX_THUMBNAILS])
        if self._showing is _Showing.AUGMENTED:
            self._show_augmented(dataset, images, f"{dataset.classes[label]}, augmented")
        else:
            self._show_originals(dataset, images, dataset.classes[label])

    def _show_originals(self, dataset: Dataset, images: Manifest, title: str) -> None:
        shape = dataset.statistics.shape
        file_hashes = images.file_hashes.tolist()
        items = [Item(path, file_hash=file_hash) for path, file_hash in zip(images.paths, file_hashes, strict=True)]
        load = tile_loader(dataset.root, items, shape)
        aspect = shape.width / shape.height
        self.query_one(Gallery).show(title, len(items), load, aspect, captions=False, empty=NO_THUMBNAILS)

    def _show_family(self, dataset: Dataset, label: int) -> None:
        """One of the families that the class has a picture in, largest first."""
        in_class = set(dataset.manifest.take(dataset.manifest.labels == label).paths)
        families = [family for family in _families(dataset) if not in_class.isdisjoint(family)]
        title, paths = dataset.classes[label], []
        if families:
            number = self._thumbnail_page % len(families)
            paths = families[number]
            title = f"family {number + 1} of {len(families)}, {count(len(paths), 'image')}"
        shape = dataset.statistics.shape
        load = tile_loader(dataset.root, [Item(path) for path in paths], shape)
        self.query_one(Gallery).show(
            title, len(paths), load, shape.width / shape.height, captions=False, empty=NO_FAMILIES
        )

    def _show_augmented(self, dataset: Dataset, images: Manifest, title: str) -> None:
        settings = replace(self.session.settings, augment=True)
        train_counts = dataset.manifest.counts(TRAIN)
        try:
            recipe = draft_recipe(settings, dataset.statistics, train_counts, gpu=self.session.expects_gpu)
        except InputError as error:
            notify_error(self, error)
            return

        def load(positions: range, width: int, height: int) -> list[Tile]:
            in_view = images.take(np.array(positions, int))
            return [Tile(picture) for picture in self._previewer.augmented(dataset, recipe, in_view)]

        aspect = recipe.shape.width / recipe.shape.height
        gallery = self.query_one(Gallery)
        gallery.show_message("Starting torch to augment them…")
        gallery.show(title, len(images), load, aspect, captions=False, empty=NO_THUMBNAILS)


def _families(dataset: Dataset) -> list[list[str]]:
    """The paths of each family that may be shown."""
    problems = [problem for problem in dataset.problems if problem.kind in ("related", "near_copy")]
    return [example for problem in problems for example in problem.examples if len(example) > 1]
