"""Choosing a folder by keyboard."""

import os
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import InputError, count
from imgtui.engine.api.folders import PICTURE_SUFFIXES
from imgtui.tui.screens.base import ReplyScreen
from imgtui.tui.screens.dialogs import TextDialog
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import GOOD, MUTED, lines, notify_error, text


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # It has been deleted.
        return Path.home()


class FolderPicker(ReplyScreen[Path]):
    """Its first row is the current folder, and the others are that folder's subfolders."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "choose"),
        Binding("right,l", "descend", "into"),
        Binding("left,h,backspace", "ascend", "up"),
        Binding("slash", "type", "type a path"),
    ]

    def __init__(self, purpose: str) -> None:
        super().__init__()
        self._purpose = purpose
        self._folder = working_folder()
        self._subfolders: list[str] = []
        self._pictures = 0

    def compose(self) -> ComposeResult:
        yield Static(classes="lead")
        yield Table()
        yield KeyBar()

    def on_mount(self) -> None:
        self._go_to(self._folder)

    def _go_to(self, folder: Path, highlight: str | None = None) -> None:
        try:
            subfolders, pictures = _list_folder(folder)
        except OSError as error:
            notify_error(self, InputError(f"Cannot list {folder}: {error.strerror}."))
            return
        self._folder = folder
        self._subfolders = subfolders
        self._pictures = pictures
        self.query_one(".lead", Static).update(lines((self._purpose, "bold"), (str(folder), MUTED)))
        cursor = 1 + subfolders.index(highlight) if highlight in subfolders else 0
        self.query_one(Table).fill(1 + len(subfolders), self._line, cursor=cursor)

    def _line(self, row: int, width: int) -> Content:
        if row == 0:
            loose = f"  {count(self._pictures, 'picture')}" if self._pictures else ""
            return text(("(this folder)", GOOD), loose)
        return text(f"{self._subfolders[row - 1]}/")

    @property
    def _highlighted(self) -> Path:
        row = self.query_one(Table).cursor
        if row == 0:
            return self._folder
        return self._folder / self._subfolders[row - 1]

    def action_choose(self) -> None:
        self.reply(self._highlighted)

    def action_descend(self) -> None:
        self._go_to(self._highlighted)

    def action_ascend(self) -> None:
        self._go_to(self._folder.parent, highlight=self._folder.name)

    def action_type(self) -> None:
        def go_to_typed(typed: str | None) -> None:
            if typed is None:
                return
            self._go_to(self._resolve(typed))
            if self._pictures and not self._subfolders:  # There is nothing else to choose.
                self.reply(self._folder)

        dialog = TextDialog("Which folder?", "Type its path, from here, from / or from ~.", "", self._resolve)
        self.app.push_screen(dialog, go_to_typed)

    def _resolve(self, typed: str) -> Path:
        # Path.expanduser raises on a half-typed ~name.
        path = self._folder / os.path.expanduser(typed.strip())  # noqa: PTH111
        if not path.is_dir():
            raise InputError("No such folder.")
        return path.resolve()


def _list_folder(folder: Path) -> tuple[list[str], int]:
    """The names of its subfolders, and the number of pictures beside them. Hidden ones are left out."""
    subfolders = []
    pictures = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                subfolders.append(entry.name)
            elif Path(entry.name).suffix[1:].lower() in PICTURE_SUFFIXES:
                pictures += 1
    return sorted(subfolders, key=str.casefold), pictures
