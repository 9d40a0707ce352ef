"""An operating point is fixed before the test, and every way of predicting applies it."""

import csv
import io
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from driving import command, command_json, run_worker, stage, stopping_after, train_small
from pictures import make_classes

from imgtui import engine
from imgtui.engine import InputError
from imgtui.engine.images.decode import decode


@pytest.fixture
def report(tmp_path):
    """`worn, a bit` is drawn like `good`, so a threshold has close calls to decide."""
    counts = {"good": 60, "crack": 20, "dent": 20, "hole": 20, "worn, a bit": 30}
    return train_small(make_classes(tmp_path / "parts", counts), epochs=4)


def test_the_test_reports_the_threshold_that_was_fixed_before_it_and_no_other(report):
    on_validation = engine.threshold(report, negative="good", recall="90%")
    assert on_validation.recall.share == 1
    tested = engine.evaluate_test(report, confirm=True).to_json()["operating_point"]
    assert (tested["threshold"], tested["positives"], tested["negatives"]) == (on_validation.point.threshold, 18, 12)

    said = command("threshold", "last", "--false-alarms", "0,3").stdout
    assert "has no test figure" in said
    assert "earlier threshold" in said
    assert "Too few images to judge" in said
    for document in (engine.report(report).to_json()["test"], engine.evaluate_test(report, reuse=True).to_json()):
        assert document["operating_point"] is None
        assert document["former_operating_point"] == tested
    assert "has not been tested" in engine.methods(report)


def test_a_target_that_is_changed_after_the_test_does_not_pass_for_the_tested_one(report):
    tested = engine.threshold(report, negative="good", recall="98%").point
    engine.evaluate_test(report, confirm=True)
    assert "changed since the test" in command("threshold", "last", "--recall", "90%").stdout
    assert engine.report(report).run.operating_point().flags_like(tested)
    assert "a recall of at least 98 %" in engine.methods(report)


def test_predict_and_the_export_give_the_labels_that_were_measured(report, tmp_path):
    images, probabilities = report.validation.manifest, report.validation.predictions.probabilities
    rates = engine.threshold(report, negative=["GOOD"], recall=0.9)
    expected = [images.classes[label] for label in rates.point.decide(images.classes, probabilities)]
    assert expected != [images.classes[label] for label in probabilities.argmax(axis=1)]
    flagged, files = [label != "good" for label in expected], images.files(report.validation.root)

    engine.export(report, tmp_path / "model")
    for source in (report, tmp_path / "model"):
        predictions = engine.load_model(source).predict(*files)
        assert [(each.label, each.positive) for each in predictions] == list(zip(expected, flagged, strict=True))
    example = subprocess.run([sys.executable, tmp_path / "model/predict.py", *files], capture_output=True, check=True)
    assert [json.loads(line)["label"] for line in example.stdout.splitlines()] == expected
    net = cv2.dnn.readNetFromONNX(str(tmp_path / "model/model.onnx"))
    net.setInput(np.stack([decode(file, report.state.recipe.shape) for file in files]))
    assert net.forward("positive").ravel().astype(bool).tolist() == flagged
    assert "anything but good" in (tmp_path / "model/README.md").read_text()
    rows = csv.DictReader(io.StringIO(command("predict", "last", *files, "--csv").stdout))
    assert [row["positive"] == "true" for row in rows] == flagged


def test_what_cannot_be_a_threshold_is_refused_with_the_remedy(report):
    assert engine.threshold(report, positive="worn, a bit", at=0.5).point.positive == ("worn, a bit",)
    assert engine.threshold(report, positive="Dent, crack", at="50 %").point.positive == ("crack", "dent")
    refusals = {
        "no class `crak`": {"positive": "crak", "recall": 0.9},
        "either --positive": {"recall": 0.9},
        "some negative": {"positive": report.run.record.classes, "recall": 0.9},
        "Give one of": {"negative": "good", "recall": 0.9, "false_alarms": 0.1},
        "such as 0.98 or 98%": {"negative": "good", "recall": 98},
        "No sample can show": {"negative": "good", "recall": "100%"},
    }
    for message, arguments in refusals.items():
        with pytest.raises(InputError, match=message):
            engine.threshold(report, **arguments)
    assert command_json("threshold", "last")["positive"] == ["crack", "dent"]
    assert command_json("threshold", "last", "--clear") is None


def test_a_stopped_run_takes_a_threshold_and_then_does_not_train_on(data):
    stopped = run_worker(stage(data, model="cnn", epochs=5), stopping_after(3))
    assert stopped.validation.predictions.probabilities is None
    assert engine.threshold(stopped, positive="ant", at=0.5).recall.n == 5
    with pytest.raises(InputError, match="--clear"):
        run_worker(stopped.run)
    engine.set_operating_point(stopped, None)
    assert run_worker(stopped.run).state.status == "finished"


def test_with_folds_the_threshold_rests_on_all_their_images(data):
    report = train_small(data, folds=3)
    assert engine.threshold(report, positive="ant", recall=0.8).point.target.unrelated == 24
    document = engine.report(report).to_json()
    assert document["cross_validation"]["operating_point"]["positives"] == 24
    assert document["validation"]["operating_point"] is None
