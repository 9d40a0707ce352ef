"""Predict and export give exactly the answers that were measured."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from driving import command, document, on_side, quick, train
from pictures import make_classes, save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine import ImgtuiError, InputError
from imgtui.engine.learn import calibration, export, tensors
from imgtui.engine.runs import sealed


def validation_answers(report):
    result = report.validation
    return [result.root / path for path in result.images.paths], [
        result.images.classes[label] for label in result.called
    ]


@pytest.mark.parametrize(
    ("model", "tune", "pictures"),
    [
        (None, None, {"channels": 1, "size": (44, 20)}),
        ("vit", "head", {"size": (400, 300), "suffix": "jpg"}),
        ("resnet", "last", {"channels": 1, "size": (150, 50)}),
    ],
    ids=["scratch, gray, wide", "frozen, colour, reduced JPEG", "fine-tuned, gray, wide"],
)
def test_every_way_of_asking_gives_the_measured_answers(tmp_path, backbones, home, model, tune, pictures):
    # The fifth class is drawn like the first, so that some answers are close calls.
    root = make_classes(tmp_path / "d", dict.fromkeys("abcde", 20), **pictures)
    report = train(root, epochs=3, **({"model": backbones[model], "tune": tune, "size": 48} if model else {}))
    paths, labels = validation_answers(report)
    loaded = engine.load_model(report)
    for answers in (loaded.predict(*paths), loaded.predict(*map(Image.open, paths))):
        assert [each.label for each in answers] == labels
        assert [each.unsure for each in answers] == report.validation.unsure.tolist()
        assert np.allclose([each.confidence for each in answers], report.validation.confidence, atol=1e-3)

    assert engine.export(report, tmp_path / "out") == len(paths)
    assert not any(str(tmp_path).encode() in file.read_bytes() for file in (tmp_path / "out").iterdir())
    shutil.rmtree(home)
    assert [each.label for each in engine.load_model(tmp_path / "out").predict(*paths)] == labels
    without = "import runpy, sys; sys.modules.update(torch=None, imgtui=None); runpy.run_path('predict.py')"
    printed = subprocess.check_output([sys.executable, "-c", without, *paths], cwd=tmp_path / "out")
    assert [json.loads(line)["label"] for line in printed.splitlines()] == labels


def test_an_export_that_disagrees_fails_loudly_and_leaves_nothing(data, tmp_path, monkeypatch):
    report = quick(data)
    monkeypatch.setattr(export, "to_float", lambda pixels: pixels.permute(0, 3, 1, 2).flip(1) / 255)
    with pytest.raises(ImgtuiError, match=r"model\.onnx disagrees"):
        engine.export(report, tmp_path / "exports/out")
    assert list((tmp_path / "exports").iterdir()) == []
    with pytest.raises(InputError, match="not an empty folder"):
        engine.export(report, tmp_path)


def test_an_export_with_other_weights_fails(data, tmp_path, monkeypatch):
    report, save_tensors = quick(data), tensors.save
    monkeypatch.setattr(tensors, "save", lambda path, state: save_tensors(path, {k: -v for k, v in state.items()}))
    with pytest.raises(ImgtuiError, match=r"model\.safetensors disagrees"):
        engine.export(report, tmp_path / "out")


def test_predicting_is_no_side_door_to_the_test_set(data, tmp_path):
    tested, untested = quick(data), quick(data, seed=1)
    sealed = data / on_side(engine.inspect(data), "test")[0]
    disguised = save(Image.open(sealed).resize((64, 64)), tmp_path / "disguised.jpg", quality=90)
    engine.export(untested, tmp_path / "out")
    engine.evaluate_test(tested, confirm=True)
    inputs = (sealed, disguised, Image.open(sealed).copy())
    for source in (untested, tmp_path / "out"):
        assert [(each.label, "sealed" in each.note) for each in engine.load_model(source).predict(*inputs)] == [
            (None, True)
        ] * 3
    model = engine.load_model(tested)
    assert all(each.label for each in model.predict(*inputs))
    make_classes(data, {"ant": 10}, start=100)
    assert sum(each.label is None for each in model.predict(data)) == 2
    assert "no figure to quote" in (tmp_path / "out/README.md").read_text()


def test_a_loaded_model_reads_the_dataset_again_only_when_it_changes(data, tmp_path, monkeypatch):
    monkeypatch.setattr(sealed, "CLOCK_SLACK", 10**7)
    report, dataset = quick(data), engine.inspect(data)
    model, readings = engine.load_model(report), []
    time.sleep(0.05)
    monkeypatch.setattr(sealed, "open_dataset", lambda root: readings.append(root) or engine.inspect(root))
    known, hidden = (data / on_side(dataset, side)[0] for side in ("val", "test"))
    for number in range(3):
        assert all(each.label for each in model.predict(known, save(scene(number), tmp_path / f"new/{number}.png")))
    assert len(readings) == 1
    hidden.write_bytes((tmp_path / "new/0.png").read_bytes())
    assert model.predict(tmp_path / "new/0.png")[0].label is None
    engine.evaluate_test(report, confirm=True)
    assert model.predict(hidden)[0].label


def test_an_image_sealed_while_a_model_reads_the_dataset_is_withheld_next_time(data, tmp_path, monkeypatch):
    make_classes(data / "test", {"ant": 3})
    model, late = engine.load_model(quick(data)), save(scene(0), tmp_path / "late.png")

    def read_too_early(root):
        dataset = engine.inspect(root)
        shutil.copy(late, data / "test/ant")
        return dataset

    with monkeypatch.context() as patch:
        patch.setattr(sealed, "open_dataset", read_too_early)
        assert model.predict(late)[0].label
    assert model.predict(late)[0].label is None


def test_an_export_fills_an_empty_folder_in_place_and_stays_out_of_the_data(data, tmp_path, monkeypatch):
    outside = make_classes(tmp_path / "outside", {"ant": 3}, start=100)
    report = quick(data, test_dir=outside)
    for target, cause in ((data / "x", "inside"), (outside / "ant/x", "inside"), (tmp_path / ("é" * 130), "too long")):
        with pytest.raises(InputError, match=cause):
            engine.export(report, target)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    engine.export(report, ".")
    assert len(list(Path.cwd().iterdir())) == 6


def test_an_unreadable_file_gets_a_row_and_stops_nothing(data, tmp_path):
    quick(data)
    new = make_classes(tmp_path / "new", {"ant": 3})
    (new / "ant/001.png").write_text("<html>")
    rows = document("predict", "last", new, tmp_path / "missing.png")
    assert [row["label"] is None for row in rows] == [False, True, False, True]
    assert ("not an image" in rows[1]["note"], len(rows[0]["runners_up"])) == (True, 2)
    assert "does not exist" in command("predict", "last", tmp_path / "missing.png", status=2).stderr


def test_strange_pictures_are_unsure_and_most_of_its_own_are_answered(standin_copy):
    report = train(standin_copy, epochs=4)
    noise = [Image.fromarray(each) for each in np.random.default_rng(0).integers(0, 256, (20, 28, 28), dtype="u1")]
    assert all(each.unsure for each in engine.load_model(report).predict(*noise))
    test = engine.evaluate_test(report, confirm=True).result
    assert report.validation.answered.n >= 0.85 * 160
    assert (test.score.n, test.answered.accuracy > test.score.accuracy) == (400, True)
    assert test.calibration_error < 0.06


def test_the_reference_features_stay_small_however_wide_the_model(data, monkeypatch):
    monkeypatch.setattr(calibration, "MOST_REFERENCE_VALUES", 10_000)
    assert tensors.load(quick(data).run.calibration_file)[1]["references"].shape == (5, 2048)
