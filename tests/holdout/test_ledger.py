"""A test image is looked at once."""

import subprocess

import pytest
from driving import IMGTUI, command, finish, paths_in, train_small
from pictures import make_classes, save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import InputError, LockedError, storage
from imgtui.engine.holdout import ledger
from imgtui.engine.jobs.evaluate import evaluate_confirmed
from imgtui.engine.runs import control, words
from imgtui.engine.runs.holdout_request import request_test


def evaluate(run, **options):
    return engine.evaluate_test(run, confirm=True, **options)


def at_once(*commands):
    processes = [subprocess.Popen([IMGTUI, *map(str, arguments)], stdout=subprocess.PIPE) for arguments in commands]
    return finish(*processes)


def test_a_month_of_use(data, tmp_path):
    first = train_small(data)
    first_look = evaluate(first)
    assert first_look.number == 1
    assert first_look.result.score.n == 18
    assert evaluate(first).time == first_look.time
    assert evaluate(first, reuse=True).time == first_look.time

    command(data, "--headless", "--evaluate-test", status=3)
    assert len(engine.list_runs()) == 1
    second = train_small(data, seed=1)
    with pytest.raises(LockedError, match="--reuse-test"):
        evaluate(second)

    evaluated = paths_in(engine.inspect(data), "test")
    make_classes(data, {"ant": 10, "bee": 10, "cow": 10}, start=100)
    engine.inspect(data)
    (data / evaluated[0]).rename(data / "cow/relabelled.png")
    control.delete(first.run)
    moved = data.rename(tmp_path / "moved")
    on_new_images = evaluate(train_small(moved))
    assert on_new_images.number == 1
    assert on_new_images.result.score.n == 6
    assert on_new_images.left_out == {"used before": 18}

    reused = evaluate(second, reuse=True)
    assert reused.number == 2
    assert reused.result.score.n == 24
    assert "look 2 at this test set" in words.figure_with_caveats(engine.report(second))
    assert "look 2" in command("runs").stdout
    assert evaluate(train_small(moved), reuse=True).number == 3


def test_the_ledger_knows_resaved_images_in_another_dataset(data, tmp_path):
    evaluate(train_small(data))
    held = tmp_path / "held"
    for path in paths_in(engine.inspect(data), "test"):
        larger = Image.open(data / path).resize((64, 64))
        save(larger, (held / path).with_suffix(".jpg"), quality=85)
    other = train_small(make_classes(tmp_path / "other", {"ant": 10, "bee": 10, "cow": 10}))
    with pytest.raises(LockedError, match="All 18"):
        evaluate(other, test_dir=held)


@pytest.mark.parametrize("copies", ["near", "exact"])
def test_an_edited_test_image_still_counts_as_evaluated_and_a_replaced_one_is_new(data, copies):
    evaluate(train_small(data, copies=copies))
    sealed = paths_in(engine.inspect(data), "test")
    replaced = sealed[::6]
    for path in replaced:
        save(scene(path), data / path)
    for path in set(sealed) - set(replaced):
        Image.open(data / path).crop((1, 0, 32, 31)).save(data / path)
    assert evaluate(train_small(data)).result.manifest.paths == replaced


def test_a_crashed_evaluation_is_free_and_shows_nothing(data, monkeypatch):
    def crash(*_):
        raise ZeroDivisionError

    report = train_small(data)
    with monkeypatch.context() as broken:
        broken.setattr(ledger, "record", crash)
        with pytest.raises(ZeroDivisionError):
            evaluate(report)
    assert engine.report(report).test is None
    assert evaluate(report).number == 1


def test_the_result_is_bound_to_the_weights_and_kept_in_the_ledger(data):
    run = train_small(data).run
    look = evaluate(run)
    assert look.weights == storage.file_hash(run.weights_file)
    next(run.folder.glob("look-*")).unlink()
    assert engine.report(run).test.result.score.confusion == look.result.score.confusion


def test_a_result_is_shown_again_after_its_images_are_retired(data):
    report = train_small(data)
    look = evaluate(report)
    command("split", data, "--retire-test")
    assert evaluate(report).time == look.time


def test_a_test_request_whose_images_another_run_has_taken_meanwhile_is_refused(data):
    first_request = request_test(train_small(data, seed=0).run)
    second_request = request_test(train_small(data, seed=1).run)
    evaluate_confirmed(first_request, reuse=False)
    with pytest.raises(LockedError):
        evaluate_confirmed(second_request, reuse=False)


def test_two_processes_at_once_make_one_split_and_one_first_look(data, home):
    inspect = ("inspect", data, "--json", "--files")
    first, second = at_once(inspect, inspect)
    assert first.returncode == 0
    assert first.stdout == second.stdout
    assert len(list(home.glob("splits/*.zip"))) == 1

    run_ids = [train_small(data, seed=seed).run.id for seed in range(2)]
    tests = at_once(("test", run_ids[0], "--yes"), ("test", run_ids[1], "--yes"))
    assert sorted(test.returncode for test in tests) == [0, 3]
    assert len(list(home.glob("ledger/*/look-*"))) == 1


def test_a_damaged_ledger_refuses_rather_than_forgets(data):
    first = train_small(data)
    evaluate(first)
    first.run.look_files()[0].write_bytes(b"damaged")
    with pytest.raises(InputError, match="ledger"):
        evaluate(train_small(data))
