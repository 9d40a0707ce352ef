"""What the screens share."""

from typing import ClassVar, TypeVar

from textual.binding import Binding, BindingType
from textual.screen import Screen

from imgtui.tui.screens.help import HelpPage
from imgtui.tui.session import Session
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.text import notify

Reply = TypeVar("Reply")


class ReplyScreen(Screen[Reply]):
    """A screen that another one opens. Going back gives no reply."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "back", "back")]

    def reply(self, reply: Reply | None) -> None:
        if self.is_active:  # Only the top screen can be dismissed.
            self.dismiss(reply)

    def action_back(self) -> None:
        self.reply(None)


class HelpedScreen(Screen[Reply]):
    """A screen with a page of help."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "help", tooltip="Explain the terms and the keys of this screen")
    ]
    help_page: HelpPage

    def action_help(self) -> None:
        self.app.push_screen(self.help_page.dialog())


class DatasetScreen(Screen[Reply]):
    """A screen whose pictures can have heat maps."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "heat", "heat map", tooltip="Show or hide where the model looks in each picture")
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self._drawn_with_heat = session.shows_heat

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "heat":
            return self.session.run_with_a_model is not None and bool(self._galleries_in_view())
        return True

    def action_heat(self) -> None:
        self.session.shows_heat = not self.session.shows_heat
        if self.session.shows_heat and not self.session.explainer.is_started:
            notify(self, "Loading the model. The bright parts are what it goes by.")
        self.on_screen_resume()

    def on_screen_resume(self) -> None:
        if self._drawn_with_heat != self.session.shows_heat:
            self._drawn_with_heat = self.session.shows_heat
            for gallery in self.query(Gallery):
                gallery.reload()

    def _galleries_in_view(self) -> list[Gallery]:
        return [each for each in self.query(Gallery) if all(node.display for node in each.ancestors_with_self)]
