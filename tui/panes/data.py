"""Pane 1: classes, split, statistics, thumbnails and problems."""

from dataclasses import replace
from enum import Enum, auto
from typing import ClassVar

import numpy as np
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import InputError, count, some
from imgtui.engine.api.datasets import SPLITS, TEST, TRAIN, VAL, Dataset, Manifest
from imgtui.engine.api.preview import Previewer
from imgtui.engine.api.runs import Changes
from imgtui.engine.api.training import draft_recipe
from imgtui.tui import phrases
from imgtui.tui.panes import data_notes
from imgtui.tui.panes.base import NEW_PICTURES_KEY, Pane
from imgtui.tui.screens.dialogs import ask
from imgtui.tui.screens.problems import Problems
from imgtui.tui.session import Session
from imgtui.tui.tiles import Item, tile_loader
from imgtui.tui.widgets.gallery import Gallery, Tile
from imgtui.tui.widgets.table import BORDER_HEIGHT, HEADING_HEIGHT, Table
from imgtui.tui.widgets.text import (
    ACCENT,
    BAD,
    MUTED,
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
BAR_AND_GAPS_WIDTH = 6
# From this width on, the notes stand below the classes, if those leave so many rows.
WIDE, MIN_SIDE_NOTES_HEIGHT = 120, 10
SIDE_WIDTH = 56
LEAD_HEIGHT = 2


class _Showing(Enum):
    ORIGINALS = auto()
    AUGMENTED = auto()
    FAMILIES = auto()


class DataPane(Pane, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "screen.open('train')", "train"),
        Binding("r", "review", "review", tooltip="Go through this class's pictures, and mend their labels"),
        NEW_PICTURES_KEY,
        Binding("p", "problems", "findings", tooltip="Show each finding in full, with its pictures"),
        Binding("left,h", "turn_page(-1)", show=False),
        Binding("right,l", "turn_page(1)", show=False, key_display="→", tooltip="Show more pictures of this class"),
        Binding("f", "families", "families", show=False, tooltip="Show the families of related pictures"),
        Binding("A", "augmented", "augmented", show=False, tooltip="Show the pictures as augmentation changes them"),
        Binding("L", "screen.labels", "labels", show=False, tooltip="Choose where the labels come from"),
        Binding("S", "split", "split", show=False, tooltip="Change the split into training, validation and test"),
        Binding("ctrl+r", "screen.reread", "reread", show=False, tooltip="Read the folder again"),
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
            with Vertical(id="side"):
                yield Table("classes")
                yield Static(id="side-notes", classes="lead")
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

    @property
    def is_loading(self) -> bool:
        return self.session.is_reading_dataset or self.session.may_yet_find_a_run

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        dataset = self.session.dataset
        if dataset is None:
            return False
        if action == "families":
            return bool(_families(dataset))
        if action == "label_new":
            return self.session.state is not None or bool(dataset.unlabelled)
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

    def action_turn_page(self, step: int) -> None:
        self._thumbnail_page += step
        self._draw_thumbnails()

    @work
    async def action_review(self) -> None:
        from imgtui.tui.panes.labelling import review
        from imgtui.tui.screens.review import Review

        assert self.session.dataset
        manifest, label = self.session.dataset.manifest, self.query_one(Table).cursor
        images = manifest.take((manifest.labels == label) & (manifest.splits != TEST))
        rows = zip(images.paths, images.splits.tolist(), images.file_hashes.tolist(), strict=True)
        items = [Item(path, (SPLITS[split],), file_hash) for path, split, file_hash in rows]
        lead = f"{count(len(items), 'picture')} labelled {manifest.classes[label]}. The test's are not shown."
        if items:
            await review(self, lambda: Review(self.session, lead, ("split",), items))

    @work
    async def action_label_new(self) -> None:
        from imgtui.tui.panes.labelling import label_new_pictures

        await label_new_pictures(self)

    def action_problems(self) -> None:
        assert self.session.dataset
        self.app.push_screen(Problems(self.session, self.session.dataset))

    @work
    async def action_split(self) -> None:
        from imgtui.tui.screens.split import SplitScreen

        assert self.session.dataset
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
        self.query_one("#summary", Static).update(data_notes.lead(dataset))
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
            summary.update(lines((error, BAD), "Ctrl-R reads the folder again, and H goes to the home screen."))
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
        width, height = self.size
        table_height = len(dataset.classes) + HEADING_HEIGHT + BORDER_HEIGHT
        beside = height - LEAD_HEIGHT - min(table_height, height // 2)
        is_beside = width >= WIDE and beside >= MIN_SIDE_NOTES_HEIGHT
        self.query_one("#side").styles.width = SIDE_WIDTH if width >= WIDE else "3fr"
        self.query_one(Table).styles.height = min(table_height, height // 2) if is_beside else "1fr"
        side, below = self.query_one("#side-notes", Static), self.query_one("#notes", Static)
        side.display, below.display = is_beside, not is_beside
        # Each less its padding.
        room = (SIDE_WIDTH - 2, beside) if is_beside else (width - 2, height // 4)
        (side if is_beside else below).update(data_notes.notes(dataset, self.session.changes, *room))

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
            self._show_originals(dataset, images, f"{dataset.classes[label]}: ← → for more")

    def _show_originals(self, dataset: Dataset, images: Manifest, title: str) -> None:
        shape = dataset.statistics.shape
        file_hashes = images.file_hashes.tolist()
        items = [Item(path, file_hash=file_hash) for path, file_hash in zip(images.paths, file_hashes, strict=True)]
        load = tile_loader(dataset.root, items, shape, self.session)
        self.query_one(Gallery).show(title, len(items), load, shape.aspect, captions=False, empty=NO_THUMBNAILS)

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
        load = tile_loader(dataset.root, [Item(path) for path in paths], shape, self.session)
        self.query_one(Gallery).show(
            title, len(paths), load, shape.aspect, captions=False, empty=NO_FAMILIES, at_least=2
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

        gallery = self.query_one(Gallery)
        gallery.show_message("Starting torch to augment them…")
        gallery.show(title, len(images), load, recipe.shape.aspect, captions=False, empty=NO_THUMBNAILS)


def _families(dataset: Dataset) -> list[list[str]]:
    """The paths of each family that may be shown."""
    problems = [problem for problem in dataset.problems if problem.kind in ("related", "near_copy")]
    return [example for problem in problems for example in problem.examples if len(example) > 1]
