"""Confidence, and which pictures a model is unsure of."""

import numpy as np
from driving import train, train_small
from PIL import Image

from imgtui import engine
from imgtui.engine.learn import calibration, tensors


def test_strange_pictures_are_unsure_and_most_of_its_own_are_answered(standin_copy):
    report = train(standin_copy, model="scratch", epochs=4)
    noise = np.random.default_rng(0).integers(0, 256, (20, 28, 28), dtype="u1")
    predictions = engine.load_model(report).predict(*map(Image.fromarray, noise))
    assert all(each.unsure for each in predictions)
    assert report.validation.answered.n >= 0.85 * 160
    test = engine.evaluate_test(report, confirm=True).result
    assert test.score.n == 400
    assert test.answered.accuracy > test.score.accuracy
    assert test.calibration_error < 0.06


def test_the_reference_features_stay_small_however_wide_the_model(data, monkeypatch):
    monkeypatch.setattr(calibration, "MAX_REFERENCE_VALUES", 10_000)
    _, calibrator = tensors.load(train_small(data).run.calibration_file)
    assert calibrator["references"].shape == (5, 2048)
