"""Choosing a folder by keyboard."""

import os
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from imgtui.engine.errors import InputError
from imgtui.tui.screens.dialogs import Ask
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import GOOD, MUTED, lines, tell, text


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:  # It has been deleted.
        return Path.home()


class FolderPicker(Screen[Path | None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "choose"),
        Binding("right,l", "descend", "into"),
        Binding("left,h,backspace", "ascend", "up"),
        Binding("slash", "type", "type a path"),
        Binding("escape,q", "dismiss", "cancel"),
    ]

    def __init__(self, purpose: str) -> None:
        super().__init__()
        self._purpose, self._folder = purpose, working_folder()
        self._names: list[str] = []

    def compose(self) -> ComposeResult:
        yield Static(classes="lead")
        yield Table()
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._enter(self._folder)

    def _enter(self, folder: Path, on: str = "") -> None:
        try:
            with os.scandir(folder) as entries:
                names = sorted(
                    (entry.name for entry in entries if entry.is_dir() and entry.name[0] != "."), key=str.casefold
                )
        except OSError as error:
            tell(self, InputError(f"Cannot list {folder}: {error.strerror}."))
            return
        self._folder, self._names = folder, ["", *names]
        self.query_one(".lead", Static).update(lines((self._purpose, "bold"), (str(folder), MUTED)))
        self.query_one(Table).fill(len(self._names), self._line, cursor=self._names.index(on) if on in names else 0)

    def _line(self, row: int, width: int) -> Content:
        return text(f"{self._names[row]}/") if row else text(("(this folder)", GOOD))

    @property
    def _highlighted(self) -> Path:
        return self._folder / self._names[self.query_one(Table).cursor]

    def action_choose(self) -> None:
        if self.is_active:
            self.dismiss(self._highlighted)

    def action_descend(self) -> None:
        self._enter(self._highlighted)

    def action_ascend(self) -> None:
        self._enter(self._folder.parent, on=self._folder.name)

    def action_type(self) -> None:
        def resolve(typed: str) -> Path:
            if not (path := self._folder / os.path.expanduser(typed.strip())).is_dir():  # noqa: PTH111 (Path's raises on a half-typed ~name)
                raise InputError("No such folder.")
            return path.resolve()

        dialog = Ask("path", "From this folder, from / or from ~.", "", resolve)
        self.app.push_screen(dialog, lambda typed: None if typed is None else self._enter(resolve(typed)))
