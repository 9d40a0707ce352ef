"""Predicting new pictures, and withholding sealed ones."""

import shutil
import time

from driving import command, command_json, paths_in, train_small
from pictures import make_classes, save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine.dataset.scan import scan_dataset
from imgtui.engine.holdout import sealed


def test_an_unreadable_file_gets_a_row_and_stops_nothing(data, tmp_path):
    train_small(data)
    new = make_classes(tmp_path / "new", {"ant": 3})
    (new / "ant/001.png").write_text("<html>")
    first, unreadable, third, missing = command_json("predict", "last", new, tmp_path / "missing.png")
    assert first["label"] is not None
    assert len(first["runners_up"]) == 2
    assert unreadable["label"] is None
    assert "not an image" in unreadable["note"]
    assert third["label"] is not None
    assert missing["label"] is None
    assert "does not exist" in command("predict", "last", tmp_path / "missing.png", status=2).stderr


def test_predicting_is_no_side_door_to_the_test_set(data, tmp_path):
    tested = train_small(data)
    untested = train_small(data, seed=1)
    test_image = data / paths_in(engine.inspect(data), "test")[0]
    disguised = save(Image.open(test_image).resize((64, 64)), tmp_path / "disguised.jpg", quality=90)
    inputs = (test_image, disguised, Image.open(test_image).copy())
    exported = tmp_path / "out"
    engine.export(untested, exported)
    engine.evaluate_test(tested, confirm=True)

    for source in (untested, exported):
        predictions = engine.load_model(source).predict(*inputs)
        assert [each.label for each in predictions] == [None, None, None]
        assert all("sealed" in each.note for each in predictions)
    model = engine.load_model(tested)
    assert all(each.label for each in model.predict(*inputs))
    make_classes(data, {"ant": 10}, start=100)
    engine.inspect(data)
    withheld = [each for each in model.predict(data) if each.label is None]
    assert len(withheld) == 2
    assert "no figure to quote" in (exported / "README.md").read_text()


def test_a_loaded_model_reads_the_dataset_again_only_when_it_changes(data, tmp_path, monkeypatch):
    readings = []

    def counted_reading(root, *arguments):
        readings.append(root)
        return scan_dataset(root, *arguments)

    ten_milliseconds = 10**7
    monkeypatch.setattr(sealed, "CLOCK_SLACK", ten_milliseconds)
    report = train_small(data)
    dataset = engine.inspect(data)
    model = engine.load_model(report)
    time.sleep(0.05)  # The last change has to be older than the slack.
    monkeypatch.setattr(sealed, "scan_dataset", counted_reading)
    val_image = data / paths_in(dataset, "val")[0]
    test_image = data / paths_in(dataset, "test")[0]
    for number in range(3):
        new_image = save(scene(number), tmp_path / f"new/{number}.png")
        assert all(each.label for each in model.predict(val_image, new_image))
    assert len(readings) == 1

    test_image.write_bytes((tmp_path / "new/0.png").read_bytes())
    assert model.predict(tmp_path / "new/0.png")[0].label is None
    engine.evaluate_test(report, confirm=True)
    assert model.predict(test_image)[0].label


def test_an_image_sealed_while_a_model_reads_the_dataset_is_withheld_next_time(data, tmp_path, monkeypatch):
    make_classes(data / "test", {"ant": 3})
    model = engine.load_model(train_small(data))
    late = save(scene(0), tmp_path / "late.png")

    def read_too_early(*arguments):
        scanned = scan_dataset(*arguments)
        shutil.copy(late, data / "test/ant")
        return scanned

    with monkeypatch.context() as patch:
        patch.setattr(sealed, "scan_dataset", read_too_early)
        assert model.predict(late)[0].label
    assert model.predict(late)[0].label is None
