"""The entry point, and how an error becomes a sentence and an exit status."""

import gc
import json
import os
import signal
import sys
from pathlib import Path

from imgtui.engine.errors import ImgtuiError, explain
from imgtui.engine.runs.settings import Settings
from imgtui.tui.cli.commands import app
from imgtui.tui.cli.launch import open_dashboard


def _only_opens_a_folder(words: list[str]) -> bool:
    commands = {command.name or command.callback.__name__ for command in app.registered_commands if command.callback}
    plain = all(word not in commands and word[:1] != "-" and Path(word).is_dir() for word in words)
    return plain and len(words) < 2 and "_IMGTUI_COMPLETE" not in os.environ


def main() -> None:
    # Imports make objects by the hundred thousand, and the default would search them all for cycles again and again.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Typer's first parse imports pydantic, which would add half to the wait for the first frame.
        if _only_opens_a_folder(words := sys.argv[1:]):
            open_dashboard(Path(words[0]) if words else None, Settings())
        app(prog_name="imgtui")
    except (ImgtuiError, OSError, MemoryError) as error:
        from imgtui.engine.text import printable

        status = getattr(error, "exit_status", 1)
        print(f"imgtui: {printable(explain(error))}", file=sys.stderr)
        if "--json" in sys.argv and not getattr(error, "after_output", False):
            print(json.dumps({"error": explain(error), "exit_status": status}))
        sys.exit(status)
    except SystemExit as exit:
        if "torch" in sys.modules and isinstance(exit.code, int):
            sys.stdout.flush()
            os._exit(exit.code)  # Tearing torch down politely takes half a second.
        raise
