"""A run and its export give exactly the predictions that were measured."""

import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from driving import COMMAND_SECONDS, train, train_small
from pictures import make_classes
from PIL import Image
from safetensors.torch import save_file

from imgtui import engine
from imgtui.engine import ImgtuiError, InputError
from imgtui.engine.images.decode import decode
from imgtui.engine.jobs import export
from imgtui.engine.learn import tensors

EXAMPLE_WITHOUT_TORCH = "import runpy, sys; sys.modules.update(torch=None, imgtui=None); runpy.run_path('predict.py')"


@pytest.mark.parametrize(
    ("backbone", "tune", "pictures"),
    [
        (None, None, {"channels": 1, "size": (44, 20)}),
        ("vit", "head", {"size": (400, 300), "suffix": "jpg"}),
        ("resnet", "last", {"channels": 1, "size": (150, 50)}),
    ],
    ids=["scratch, gray, wide", "frozen, colour, reduced JPEG", "fine-tuned, gray, wide"],
)
def test_every_way_of_asking_gives_the_measured_answers(tmp_path, backbones, home, backbone, tune, pictures):
    # The fifth class is drawn like the first, so that some predictions are close calls.
    root = make_classes(tmp_path / "d", dict.fromkeys("abcde", 20), **pictures)
    settings = {"model": backbones[backbone], "tune": tune, "size": 48} if backbone else {"model": "scratch"}
    report = train(root, epochs=3, **settings)
    measured = report.validation
    paths = [measured.root / path for path in measured.manifest.paths]
    predicted = [measured.manifest.classes[label] for label in measured.predictions.predicted]

    model = engine.load_model(report)
    for predictions in (model.predict(*paths), model.predict(*map(Image.open, paths))):
        assert [each.label for each in predictions] == predicted
        assert [each.unsure for each in predictions] == measured.predictions.unsure.tolist()
        assert np.allclose([each.confidence for each in predictions], measured.predictions.confidence, atol=1e-3)

    exported = tmp_path / "out"
    assert engine.export(report, exported) == len(paths)
    for file in exported.iterdir():
        assert str(tmp_path).encode() not in file.read_bytes(), file.name
    shutil.rmtree(home)
    assert [each.label for each in engine.load_model(exported).predict(*paths)] == predicted
    example = [sys.executable, "-c", EXAMPLE_WITHOUT_TORCH, *paths]
    printed = subprocess.check_output(example, cwd=exported, timeout=COMMAND_SECONDS)
    assert [json.loads(line)["label"] for line in printed.splitlines()] == predicted
    assert_opencv_agrees(exported, report)


@pytest.mark.parametrize("name", ["mobilenetv3_small_050", "test_vit3"], ids=["hard sigmoid", "attention pool"])
def test_opencv_gives_the_measured_answers_of_other_backbones(data, tmp_path, name):
    torch.manual_seed(0)
    net = timm.create_model(name)
    with torch.no_grad():  # With BatchNorm's first statistics, every picture would have the same features.
        for _ in range(30):
            net(torch.randn(2, *net.pretrained_cfg["input_size"]))
    save_file(net.state_dict(), tmp_path / f"{name}.safetensors")
    report = train(data, model=tmp_path / f"{name}.safetensors", size=64, epochs=2)
    engine.export(report, tmp_path / "out")
    assert_opencv_agrees(tmp_path / "out", report)


def test_the_default_backbone_is_exported_whole_and_checked_on_a_sample(data, tmp_path, short_dinov2, monkeypatch):
    monkeypatch.setattr(export, "MOST_CHECKED_IF_PRETRAINED", 6)
    report = train(data, model="dinov2", size=42)
    assert not report.state.recipe.needs_timm
    assert engine.export(report, tmp_path / "out") == 6
    assert_opencv_agrees(tmp_path / "out", report)


def test_the_check_has_every_class_and_the_closest_calls():
    labels, confidence = np.repeat([0, 1, 2], 20), np.linspace(0.4, 1, 60)
    rows = export._rows_to_check(labels, confidence, 6)
    assert len(rows) == 6
    assert set(labels[rows]) == {0, 1, 2}
    assert {0, 1, 2} <= set(rows)


def assert_opencv_agrees(exported, report):
    measured = report.validation
    pixels = np.stack([decode(measured.root / path, report.state.recipe.shape) for path in measured.manifest.paths])
    opencv = cv2.dnn.readNetFromONNX(str(exported / "model.onnx"))
    opencv.setInput(pixels)
    probabilities, unsure = opencv.forward(["probabilities", "unsure"])
    assert np.allclose(probabilities.max(axis=1), measured.predictions.confidence, atol=1e-3)
    assert unsure.ravel().astype(bool).tolist() == measured.predictions.unsure.tolist()
    # OpenCV 5 would take these too, and OpenCV 4 does not.
    assert not {node.op_type for node in onnx.load(exported / "model.onnx").graph.node} & {"Or", "Shape", "Squeeze"}


def test_an_export_keeps_to_torchs_threads_and_leaves_its_logger_alone(data, tmp_path, monkeypatch, caplog):
    real_session, options = onnxruntime.InferenceSession, []

    def session(*arguments):
        made = real_session(*arguments)
        options.append(made.get_session_options())
        return made

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    caplog.set_level(logging.WARNING, logger="torch.onnx")
    engine.export(train_small(data), tmp_path / "out")
    assert logging.getLogger("torch.onnx").level == logging.WARNING
    assert options[0].intra_op_num_threads == torch.get_num_threads()
    assert options[0].get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_an_export_that_disagrees_fails_loudly_and_leaves_nothing(data, tmp_path, monkeypatch):
    def with_red_and_blue_swapped(pixels):
        return pixels.permute(0, 3, 1, 2).flip(1) / 255

    report = train_small(data)
    monkeypatch.setattr(export, "to_float", with_red_and_blue_swapped)
    with pytest.raises(ImgtuiError, match=r"model\.onnx disagrees"):
        engine.export(report, tmp_path / "exports/out")
    assert list((tmp_path / "exports").iterdir()) == []
    with pytest.raises(InputError, match="not an empty folder"):
        engine.export(report, tmp_path)


def test_an_export_with_other_weights_fails(data, tmp_path, monkeypatch):
    real_save = tensors.save

    def save_negated(path, weights):
        real_save(path, {name: -tensor for name, tensor in weights.items()})

    report = train_small(data)
    monkeypatch.setattr(tensors, "save", save_negated)
    with pytest.raises(ImgtuiError, match=r"model\.safetensors disagrees"):
        engine.export(report, tmp_path / "out")


def test_an_export_fills_an_empty_folder_in_place_and_stays_out_of_the_data(data, tmp_path, monkeypatch):
    test_dir = make_classes(tmp_path / "outside", {"ant": 3}, start=100)
    report = train_small(data, test_dir=test_dir)
    refusals = {data / "x": "inside", test_dir / "ant/x": "inside", tmp_path / ("é" * 130): "too long"}
    for target, cause in refusals.items():
        with pytest.raises(InputError, match=cause):
            engine.export(report, target)
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    engine.export(report, ".")
    assert len(list(Path.cwd().iterdir())) == 6
