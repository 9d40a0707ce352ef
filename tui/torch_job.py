"""Work that needs torch. It runs in a helper process, since the dashboard never imports torch."""

from collections.abc import Callable
from typing import Any

from imgtui.engine.api.models import ModelProcess
from imgtui.engine.api.runs import Run
from imgtui.tui.screens.dialogs import ProgressDialog


class TorchJob:
    """The helper starts importing at once, so make the job before asking the user anything."""

    def __init__(self, run: Run) -> None:
        self._helper = ModelProcess(run)

    def __enter__(self) -> "TorchJob":
        return self

    def __exit__(self, *_: object) -> None:
        self._helper.close()

    def dialog(self, title: str, function: Callable[..., Any], *arguments: Any) -> ProgressDialog:
        """A dialog that calls a function of `engine.api` with these arguments, and returns its result."""
        return ProgressDialog(title, lambda progress: self._helper.call(function, *arguments, progress=progress))
