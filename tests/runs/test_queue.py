"""Taking turns on a device."""

import random
import time
from pathlib import Path

import pytest
from driving import command, command_json, stage, wait_for

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.jobs.active_run import ActiveRun
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs import control, queue
from imgtui.engine.runs.lock import is_held
from imgtui.engine.runs.state import RunState

EITHER, BOTH = [["a"], ["b"]], [["a", "b"]]


@pytest.fixture
def workers(data):
    """Four runs that this process holds, in the queue in this order."""
    held = [ActiveRun(stage(data)) for _ in range(4)]
    for active in held:
        queue.join(active.run, waits=True)
    yield held
    for active in held:
        active.heartbeat.stop()
        active.release()
        active.run.events_file.unlink()  # Or the cleaning up would kill this process.


def turn(active, choices, waits=True):
    return queue.take_turn(active.run, choices, waits=waits)


def start(data, **settings):
    return control.start(engine.inspect(data), Settings.of({"model": "cnn", "size": 8, "queue": True} | settings))


def test_each_free_card_gets_a_run_in_order(workers):
    first, second, third, fourth = workers
    assert turn(second, EITHER) is None  # The first has yet to say what it needs.
    assert [turn(each, EITHER) for each in workers] == [0, 1, None, None]
    second.release()
    assert turn(fourth, EITHER) is None
    assert turn(third, EITHER) == 1
    assert queue.place_of(fourth.run) == 1
    assert queue.place_of(first.run) is None


def test_a_run_on_all_cards_is_not_passed_for_ever_but_one_on_the_cpu_goes_by(workers):
    first, second, third, fourth = workers
    assert [turn(first, EITHER), turn(second, BOTH), turn(third, EITHER), turn(fourth, [["cpu"]])] == [0, None, None, 0]
    first.release()
    assert turn(second, BOTH) == 0


def test_a_run_that_does_not_wait_takes_a_free_card_or_else_shares(workers):
    assert [turn(each, EITHER, waits=False) for each in workers[:3]] == [0, 1, 0]


def test_a_waiting_run_can_be_moved(workers):
    assert [turn(each, [["a"]]) for each in workers] == [0, None, None, None]
    queue.move(workers[3].run, 1)
    assert [queue.place_of(each.run) for each in workers] == [None, 2, 3, 1]
    with pytest.raises(InputError, match="not waiting"):
        queue.move(workers[0].run, 2)
    workers[0].release()
    assert [turn(each, [["a"]]) for each in workers[1:]] == [None, None, 0]


def test_the_commands_list_move_and_cancel_and_a_waiting_worker_has_no_torch(data):
    holder = start(data, epochs=100_000)
    second = command_json(data, "--detach", "--queue", "--model", "cnn", "--epochs", 1, "--name", "second", cold=True)
    third = start(data, epochs=1, name="third")
    assert (second["state"], second["place"], second["seconds"]) == ("queued", 1, 0)
    assert "libtorch" not in Path(f"/proc/{second['pid']}/maps").read_text()
    assert [run["name"] for run in command_json("queue", "third")] == [None, "third", "second"]
    assert "queued 2" in command("runs").stdout
    assert "out of the queue" in command("stop", "second").stdout

    control.kill(holder)
    assert command_json("attach", third.id)["state"] == "finished"
    assert command_json("resume", "second", "--queue")["state"] == "finished"


def test_a_waiting_run_never_learns_from_what_has_been_sealed_meanwhile(data):
    holder = start(data, epochs=100_000)
    waiting = start(data, epochs=1)
    engine.split(data, restart=True, test_fraction=0.5)
    control.kill(holder)
    *_, state = control.follow_series(waiting)
    assert "sealed since" in state.error
    assert not state.recipe


def test_with_kills_each_run_finishes_or_resumes_and_none_overlaps_or_runs_twice(data):
    runs = [start(data, epochs=20) for _ in range(4)]
    control.kill(runs[2])
    wait_for(lambda: RunState(runs[0]).hardware)
    time.sleep(random.Random(0).uniform(0, 0.1))
    control.kill(runs[0])

    def all_have_ended():
        # Backwards, since a run that ends between two looks hands over to a later one.
        states = [RunState(run) for run in reversed(runs)]
        assert sum(state.status == "running" for state in states) <= 1
        return not any(map(is_held, runs))

    wait_for(all_have_ended, 120)
    assert RunState(runs[2]).status == "died"
    for run in runs:
        if RunState(run).status == "died":
            control.resume(run, waits=True)
    wait_for(lambda: not any(map(is_held, runs)), 120)
    assert {RunState(run).status for run in runs} == {"finished"}
    assert [run.events_file.read_text().count('"trained"') for run in runs] == [1] * 4
    assert len({run.weights_file.read_bytes() for run in runs}) == 1
