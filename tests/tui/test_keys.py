"""Keys that arrive together, and the folder picker."""

import time

from driving import train_small
from keyboard_user import dashboard

from imgtui import engine
from imgtui.engine.api.runs import Report, all_runs
from imgtui.tui.panes import report as report_pane
from imgtui.tui.panes import runs as runs_pane


def slowed(function):
    def slowly(*arguments):
        time.sleep(0.3)
        return function(*arguments)

    return slowly


async def test_a_burst_opens_a_dialog_and_edits_its_text_in_order():
    async with dashboard() as user:
        await user.sees("No runs yet")
        user.sends_at_once("D", "slash", *"abcd", "backspace", "backspace", *"XYZ")
        await user.sees("abXYZ")


async def test_a_burst_answers_the_dialog_that_it_opens_and_enter_still_cancels(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard(run=train_small(data).run.id) as user:
        await user.sees("Finished")
        await user.types("4", "18 images")
        user.sends_at_once("t", "enter", "y", "3")
        await user.sees("recall")
        user.sends_at_once("e", "m")
        await user.sees("Where?")
    assert engine.report("last").test is None


async def test_the_folder_picker_counts_loose_pictures(data, monkeypatch):
    for litter in ("notes.txt", "._000.png"):
        (data / "ant" / litter).touch()
    monkeypatch.chdir(data / "ant")
    async with dashboard() as user:
        await user.sees("No runs yet")
        await user.types("D", "(this folder) 30 pictures")


async def test_keys_that_are_typed_ahead_wait_for_the_question_after_slow_work(data, monkeypatch):
    monkeypatch.setattr(report_pane, "request_test", slowed(report_pane.request_test))
    async with dashboard(run=train_small(data).run.id) as user:
        await user.sees("Finished")
        await user.types("4", "18 images")
        user.sends_at_once("t", "y")
        await user.sees("18 new images")


async def test_keys_that_are_typed_ahead_wait_for_what_a_pane_loads(data, monkeypatch):
    train_small(data)
    monkeypatch.setattr(Report, "load", slowed(Report.load))
    monkeypatch.setattr(runs_pane, "all_runs", slowed(runs_pane.all_runs))
    async with dashboard(data) as user:
        user.sends_at_once("3", "e")
        await user.sees("Export from run")
        user.sends_at_once("enter", "5", "d")
        await user.sees("Delete?")


async def test_a_doubled_enter_in_a_dialog_starts_no_run(data):
    async with dashboard(data) as user:
        await user.sees("90 images")
        await user.types("2", "Enter starts")
        user.sends_at_once("space", "7", "m", "enter", "enter", "enter", "question_mark")
        await user.sees("help: train")
        user.sends_at_once("enter", "enter", "down", "space")
        await user.sees("Leave it empty", "budget 7m")
    assert not all_runs()
