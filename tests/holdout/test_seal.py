"""No model sees a test image before the user confirms, and no test scores what the model learned from."""

import shutil

import numpy as np
import pytest
from driving import command, command_json, paths_in, run_worker, stage, train_small
from pictures import draw_classes, make_classes, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import InputError, LockedError, storage
from imgtui.engine.dataset.manifest import TEST
from imgtui.engine.jobs.active_run import ActiveRun
from imgtui.engine.runs import control
from imgtui.engine.runs.holdout_request import request_test

INDEX_BYTES_PER_IMAGE = 12


def test_nothing_is_evaluated_without_confirmation(data, tmp_path):
    run = train_small(data).run
    assert "18 test images" in command("test", "last", status=3).stderr
    assert command_json("report", "last")["test"] is None
    command("report", "last", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for path in paths_in(engine.inspect(data), "test"):
        assert path not in page
    assert run.look_files() == []


def test_no_model_sees_a_test_image_before_the_confirmation(data, backbones):
    first = train_small(data, model=backbones["resnet"], size=32)
    (feature_index,) = storage.cache().rglob("features-*.index")
    training_and_validation = 57 + 15
    assert feature_index.stat().st_size == INDEX_BYTES_PER_IMAGE * training_and_validation
    for path in paths_in(engine.inspect(data), "test"):
        Image.open(data / path).rotate(90).save(data / path)
    second = train_small(data, model=backbones["resnet"], size=32)
    assert second.run.weights_file.read_bytes() == first.run.weights_file.read_bytes()


def test_a_test_leaves_out_what_the_run_has_seen_wherever_it_lies(data, tmp_path):
    run = train_small(data, group_by=r"^(?:ant/)(\d+)").run
    copied, resized, group_mate = paths_in(engine.inspect(data), "train")[:3]
    held = make_classes(tmp_path / "held", {"ant": 3, "bee": 3, "emu": 2}, start=100)
    shutil.copy(data / copied, held / "bee/same.png")
    Image.open(data / resized).resize((64, 64)).save(held / "ant/larger.jpg", quality=90)
    (held / "ant/100.png").rename(held / group_mate)
    request = request_test(run, held)
    assert request.new == 5
    assert request.left_out == {"unknown class": 2, "related to images that the run learned from": 3}


@pytest.mark.parametrize("quality", [5, 75])
def test_a_fixed_cameras_pictures_that_may_be_the_runs_own_are_not_scored(tmp_path, quality):
    background = np.asarray(scene(0))

    def paint(random):
        return background + random.normal(0, 3, background.shape)

    root = draw_classes(tmp_path / "d", {"a": paint, "b": paint}, 30)
    run = train_small(root).run
    for path in list(root.rglob("*.png")):
        Image.open(path).save(path.with_name(f"x{path.stem}.jpg"), quality=quality)
        path.unlink()
    if quality == 5:  # No sensor noise is left to know a picture by.
        with pytest.raises(LockedError, match="cannot be told"):
            engine.evaluate_test(run, confirm=True)
    else:
        scored = engine.evaluate_test(run, confirm=True).result.manifest.paths
        originals = {path.replace("/x", "/").replace(".jpg", ".png") for path in scored}
        assert originals <= set(run.manifest.only(TEST).paths)


def test_a_live_run_cannot_be_tested_nor_a_tested_one_trained_further(data):
    class StopsInTheThirdEpoch(ActiveRun):
        def wants_stop(self):
            if len(engine.report(self.run).state.epochs) != 2:
                return False
            with pytest.raises(LockedError, match="still training"):
                engine.evaluate_test(self.run, confirm=True)
            return True

    report = run_worker(stage(data, model="cnn"), StopsInTheThirdEpoch)
    assert report.state.status == "stopped"
    assert engine.evaluate_test(report, confirm=True).number == 1
    with pytest.raises(InputError, match="has been tested"):
        control.resume(report.run)


def test_nothing_is_written_into_the_dataset(data):
    def modification_times():
        return {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]}

    before = modification_times()
    engine.evaluate_test(train_small(data), confirm=True)
    assert modification_times() == before
