"""The entry point, and how an error becomes a sentence and an exit status."""

import contextlib
import gc
import json
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from imgtui.engine.api.basics import ImgtuiError, explain, printable
from imgtui.engine.api.settings import Settings
from imgtui.tui.cli.commands import COMMAND_NAMES, app
from imgtui.tui.cli.launch import open_dashboard
from imgtui.tui.cli.typer_internals import COMPLETION_VARIABLE

# Imports make objects by the hundred thousand, and the default would search them all for cycles again and again.
ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments = sys.argv[1:]
    try:
        # Typer's first parse imports pydantic, which would add half to the wait for the first frame.
        if _only_opens_the_dashboard(arguments):
            folder = Path(arguments[0]) if arguments else None
            open_dashboard(folder, Settings())
        else:
            app(prog_name="imgtui", complete_var=COMPLETION_VARIABLE)
    except (ImgtuiError, OSError, MemoryError) as error:
        _exit_with_error(error)
    except SystemExit as exit:
        if "numpy" in sys.modules and isinstance(exit.code, int):
            with contextlib.suppress(OSError):  # Python's own exit then reports it.
                sys.stdout.flush()
                # Tearing down politely takes a tenth of a quick command, and half a second with torch.
                os._exit(exit.code)
        raise


def _only_opens_the_dashboard(arguments: list[str]) -> bool:
    """Whether this is bare `imgtui`, or `imgtui FOLDER` and no more."""
    if COMPLETION_VARIABLE in os.environ or len(arguments) > 1:
        return False
    if not arguments:
        return True
    word = arguments[0]
    return word not in COMMAND_NAMES and not word.startswith("-") and Path(word).is_dir()


def _exit_with_error(error: Exception) -> NoReturn:
    status = error.exit_status if isinstance(error, ImgtuiError) else 1
    message = explain(error)
    for line in error.lines() if isinstance(error, ImgtuiError) else [message]:
        print(printable(line) if line.startswith(" ") else f"imgtui: {printable(line)}", file=sys.stderr)
    # Stdout holds one JSON document. `predict` marks an error that came after it had begun to print its own.
    document_printed = getattr(error, "after_output", False)
    if "--json" in sys.argv and not document_printed:
        print(json.dumps({"error": message, "exit_status": status}))
    sys.exit(status)
