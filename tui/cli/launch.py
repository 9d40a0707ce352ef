"""From the command line into the dashboard, and back."""

import sys
from pathlib import Path

from imgtui.engine.errors import InputError
from imgtui.engine.runs.settings import Settings


def open_dashboard(data: Path | None, asked: Settings, run: str | None = None) -> None:
    if data and not data.expanduser().is_dir():
        from imgtui.engine.data.layout import existing_folder

        existing_folder(data)
    need_a_terminal()
    from imgtui.tui.app import Dashboard

    dashboard = Dashboard(data, asked, run)
    if isinstance(parting := dashboard.run(), Exception):
        raise parting
    if parting:
        print(parting)
    sys.exit(dashboard.return_code)


def need_a_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The dashboard needs a terminal. Over SSH, use `ssh -t`; in a script, add --headless.")
