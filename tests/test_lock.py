"""A test image is looked at once."""

import shutil
import subprocess

import numpy as np
import pytest
from driving import IMGTUI, carry_out, command, document, on_side, quick, stage
from pictures import draw_classes, make_classes, save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import InputError, LockedError, storage
from imgtui.engine.learn import testing
from imgtui.engine.runs import control, store, words
from imgtui.engine.runs.duty import Duty
from imgtui.engine.runs.testing import offer_test
from imgtui.engine.scoring import ledger


def look(run, **options):
    return engine.evaluate_test(run, confirm=True, **options)


def test_nothing_is_evaluated_without_confirmation(data, tmp_path):
    run = quick(data).run
    assert "18 test images" in command("test", "last", status=3).stderr
    assert document("report", "last")["test"] is None
    command("report", "last", "--html", tmp_path / "page.html")
    assert not any(path in (tmp_path / "page.html").read_text() for path in on_side(engine.inspect(data), "test"))
    assert run.look_files() == []


def test_no_model_sees_a_test_image_before_the_confirmation(data, backbones):
    first = quick(data, model=backbones["resnet"], size=32)
    (features,) = storage.cache().rglob("features-*.index")
    assert features.stat().st_size == 12 * (57 + 15)
    for path in on_side(engine.inspect(data), "test"):
        Image.open(data / path).rotate(90).save(data / path)
    assert (
        quick(data, model=backbones["resnet"], size=32).run.weights_file.read_bytes()
        == first.run.weights_file.read_bytes()
    )


def test_a_month_of_use(data, tmp_path):
    first = quick(data)
    result = look(first)
    assert (result.number, result.result.score.n) == (1, 18)
    assert look(first).time == look(first, reuse=True).time == result.time

    command(data, "--headless", "--evaluate-test", status=3)
    assert len(store.all_runs()) == 1
    second = quick(data, seed=1)
    with pytest.raises(LockedError, match="--reuse-test"):
        look(second)

    spent = on_side(engine.inspect(data), "test")
    make_classes(data, {"ant": 10, "bee": 10, "cow": 10}, start=100)
    engine.inspect(data)
    (data / spent[0]).rename(data / "cow/relabelled.png")
    control.delete(first.run)
    moved = data.rename(tmp_path / "moved")
    third = look(quick(moved))
    assert (third.number, third.result.score.n, third.left_out) == (1, 6, {"used before": 18})

    again = look(second, reuse=True)
    assert (again.number, again.result.score.n) == (2, 24)
    assert "look 2 at this test set" in words.quotable(engine.report(second))
    assert "look 2" in command("runs").stdout
    assert look(quick(moved), reuse=True).number == 3


def test_the_ledger_knows_resaved_images_in_another_dataset(data, tmp_path):
    look(quick(data))
    for path in on_side(engine.inspect(data), "test"):
        (tmp_path / "held" / path).parent.mkdir(parents=True, exist_ok=True)
        Image.open(data / path).resize((64, 64)).save((tmp_path / "held" / path).with_suffix(".jpg"), quality=85)
    other = quick(make_classes(tmp_path / "other", {"ant": 10, "bee": 10, "cow": 10}))
    with pytest.raises(LockedError, match="All 18"):
        look(other, test_dir=tmp_path / "held")


def test_a_test_leaves_out_what_the_run_has_seen_wherever_it_lies(data, tmp_path):
    run = quick(data, group_by=r"^(?:ant/)(\d+)").run
    trained = on_side(engine.inspect(data), "train")
    held = make_classes(tmp_path / "held", {"ant": 3, "bee": 3, "emu": 2}, start=100)
    shutil.copy(data / trained[0], held / "bee/same.png")
    Image.open(data / trained[1]).resize((64, 64)).save(held / "ant/larger.jpg", quality=90)
    (held / "ant/100.png").rename(held / trained[2])
    offer = offer_test(run, held)
    assert offer.new == 5
    assert offer.left_out == {"unknown class": 2, "copies or group-mates of images that the run used": 3}


def test_a_crashed_evaluation_is_free_and_shows_nothing(data, monkeypatch):
    report = quick(data)
    with monkeypatch.context() as broken:
        broken.setattr(ledger, "record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            look(report)
    assert engine.report(report).test is None
    assert look(report).number == 1


def test_the_result_is_bound_to_the_weights_and_kept_in_the_ledger(data):
    run = quick(data).run
    result = look(run)
    assert result.weights == storage.file_hash(run.weights_file)
    next(run.folder.glob("look-*")).unlink()
    assert engine.report(run).test.result.score.confusion == result.result.score.confusion


def test_a_live_run_cannot_be_tested_nor_a_tested_one_trained_further(data):
    class StopsInTheThirdEpoch(Duty):
        def wants_stop(self):
            if stopping := len(engine.report(self.run).state.epochs) == 2:
                with pytest.raises(LockedError, match="still training"):
                    look(self.run)
            return stopping

    report = carry_out(stage(data, model="cnn"), StopsInTheThirdEpoch)
    assert (report.state.status, look(report).number) == ("stopped", 1)
    with pytest.raises(InputError, match="has been tested"):
        control.resume(report.run)


def test_an_offer_that_another_run_has_taken_meanwhile_is_refused(data):
    offers = [offer_test(quick(data, seed=seed).run) for seed in range(2)]
    testing.evaluate_test(offers[0], False)
    with pytest.raises(LockedError):
        testing.evaluate_test(offers[1], False)


def test_two_processes_at_once_make_one_split_and_one_first_look(data, home):
    def together(*commands):
        processes = [subprocess.Popen([IMGTUI, *map(str, words)], stdout=subprocess.PIPE) for words in commands]
        return [(process.communicate()[0], process.returncode) for process in processes]

    first, second = together(*[("inspect", data, "--json", "--files")] * 2)
    assert (first, len(list(home.glob("splits/*.zip")))) == ((second[0], 0), 1)
    runs = [quick(data, seed=seed).run.id for seed in range(2)]
    assert sorted(status for _, status in together(*[("test", run, "--yes") for run in runs])) == [0, 3]
    assert len(list(home.glob("ledger/*/look-*"))) == 1


def test_a_damaged_ledger_refuses_rather_than_forgets(data):
    look(first := quick(data))
    ledger.files_of(first.run.id)[0].write_bytes(b"damaged")
    with pytest.raises(InputError, match="ledger"):
        look(quick(data))


@pytest.mark.parametrize("copies", ["near", "exact"])
def test_an_edited_test_image_is_still_spent_and_a_replaced_one_is_new(data, copies):
    look(quick(data, copies=copies))
    replaced, *edited = on_side(engine.inspect(data), "test")
    save(scene("another"), data / replaced)
    for path in edited:
        Image.open(data / path).crop((1, 0, 32, 31)).save(data / path)
    assert look(quick(data)).result.images.paths == [replaced]


def test_a_fixed_cameras_pictures_that_may_be_the_runs_own_are_not_scored(tmp_path):
    background = np.asarray(scene(0))
    root = draw_classes(
        tmp_path / "d", dict.fromkeys("ab", lambda random: background + random.normal(0, 3, background.shape)), 30
    )
    run = quick(root).run
    for path in list(root.rglob("*.png")):
        Image.open(path).save(path.with_name(f"x{path.stem}.jpg"))
        path.unlink()
    with pytest.raises(LockedError, match="cannot be told"):
        look(run)


def test_a_result_is_shown_again_after_its_images_are_retired(data):
    result = look(run := quick(data))
    command("split", data, "--retire-test")
    assert look(run).time == result.time
