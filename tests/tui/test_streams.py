"""Whatever becomes of the standard streams, and whenever Ctrl-C comes, there is no traceback."""

import io
import os
import signal
import subprocess
import sys

import pytest
from driving import IMGTUI

from imgtui.engine.progress import no_progress
from imgtui.tui.cli.model_commands import _printing_in_blocks

# Printed by Rich, by print, with a flush, and by the Printer.
COMMANDS = ["--help", "--version", "runs --json", "cache"]
# The import of one module sends the signal, so that it comes at a known moment.
SIGNAL_AT_IMPORT = """
import os, sys

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            os.kill(os.getpid(), {number})

sys.meta_path.insert(0, Finder())
"""


def shell(words, **options):
    options = {"stdout": subprocess.PIPE} | options
    return subprocess.run(["sh", "-c", f'exec "$0" {words}', IMGTUI], stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("words", COMMANDS)
@pytest.mark.parametrize(("redirection", "says"), [(">/dev/full", "No space left"), (">&-", "stdout is closed")])
def test_lost_output_gets_one_sentence_and_status_1(words, redirection, says):
    done = shell(f"{words} {redirection}")
    [line] = done.stderr.splitlines()
    assert line.startswith("imgtui: Cannot write the output")
    assert says in line
    assert done.returncode == 1


@pytest.mark.parametrize("words", COMMANDS)
def test_a_closed_pipe_ends_quietly(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = shell(words, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_an_error_keeps_its_status_when_its_document_is_lost():
    done = shell("report last --json >/dev/full")
    assert done.returncode == 2
    assert "no runs yet" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("redirections", [">&-", "2>&-", "2>/dev/full", "<&- >&- 2>&-"])
def test_a_command_with_no_result_needs_no_stream(redirections):
    done = shell(f"runs {redirections}")
    assert (done.returncode, done.stdout) == (0, "")


def test_the_dashboard_refuses_a_closed_stdin():
    done = shell("<&-")
    assert done.returncode == 2
    assert "needs a terminal" in done.stderr


@pytest.mark.parametrize(
    ("module", "number"),
    [
        ("imgtui.engine", signal.SIGINT),
        ("typer", signal.SIGTERM),
        ("imgtui.tui.cli.run_commands", signal.SIGINT),
    ],
)
def test_an_interrupt_during_any_import_gets_a_sentence_and_status_130(tmp_path, monkeypatch, module, number):
    (tmp_path / "sitecustomize.py").write_text(SIGNAL_AT_IMPORT.format(module=module, number=int(number)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    done = shell("runs", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert (done.returncode, done.stderr) == (130, "imgtui: Interrupted.\n")


def test_predictions_leave_in_blocks_even_where_stdout_is_unbuffered(monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written, line_buffering=True))
    with _printing_in_blocks(no_progress) as progress:
        print("first")
        assert written.getvalue() == b""
        progress("predicting", 1, 2)
        assert written.getvalue() == b"first\n"
        print("last")
    print("after")
    assert written.getvalue() == b"first\nlast\nafter\n"
