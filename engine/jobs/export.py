"""A folder that gives a run's answers anywhere, checked against the run before it appears."""

import contextlib
import io
import logging
import secrets
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine.arrays import Array, in_batches, stratified_sample
from imgtui.engine.dataset.manifest import VAL
from imgtui.engine.errors import ImgtuiError
from imgtui.engine.images import decode
from imgtui.engine.jobs.model_card import model_card
from imgtui.engine.jobs.stored_model import StoredModel
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.inference import infer, inference_batch_size
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.networks import to_float
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.destinations import EXPORT_DESCRIPTION, EXPORT_WEIGHTS
from imgtui.engine.runs.history import with_current_paths
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState
from imgtui.engine.text import some

ONNX_FILE = "model.onnx"
# Two runtimes add in different orders. Any real mistake moves a probability by far more.
TOLERANCE = 2e-3
# It is checked on up to this many validation images. A backbone takes hundreds of times as long for each.
MOST_CHECKED, MOST_CHECKED_IF_PRETRAINED = 5000, 128


class _FromBytes(nn.Module):
    def __init__(self, stored: StoredModel) -> None:
        super().__init__()
        self.model = stored.model
        self.point = stored.operating_point
        self.output_names = ["probabilities", "distance", "unsure"]
        if self.point:
            self.output_names.append("positive")
            self.register_buffer("is_positive", torch.from_numpy(self.point.is_positive(stored.classes)).float())

    def forward(self, pixels: Tensor) -> Any:
        probabilities, distance, unsure = self.model(to_float(pixels))
        if not self.point:
            return probabilities, distance, unsure
        return probabilities, distance, unsure, (probabilities * self.is_positive).sum(dim=1) > self.point.threshold


class _GlobalAverage(nn.Module):
    def forward(self, activations: Tensor) -> Tensor:
        return activations.mean(dim=(2, 3), keepdim=True)


def export_run(run: Run, target: Path, progress: Progress = no_progress) -> int:
    """`target` comes from `export_folder`. Returns the number of validation images that the export was checked on."""
    cpu = Device.named("cpu")
    stored = StoredModel.from_run(run, cpu, progress)
    # A folder that exists must stay the same one: it may be a mount point, or the shell's working directory.
    partial = (target if target.exists() else target.parent) / f".imgtui-{secrets.token_hex(4)}.part"
    partial.mkdir(parents=True)
    try:
        progress("writing the ONNX model", 0, 0)
        _write_files(partial, stored, Report(RunState(run), progress))
        _write_onnx(partial / ONNX_FILE, stored)
        checked = _check(partial, run, StoredModel.from_export(partial, cpu), progress)
        target.mkdir(exist_ok=True)
        for file in list(partial.iterdir()):
            file.rename(target / file.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return checked


def _write_files(folder: Path, stored: StoredModel, report: Report) -> None:
    stored.save_export(folder)
    shutil.copyfile(decode.__file__, folder / "decode.py")
    shutil.copyfile(Path(__file__).with_name("export_example.py"), folder / "predict.py")
    (folder / "README.md").write_text(model_card(stored.recipe, report), encoding="utf-8")
    for name in (EXPORT_DESCRIPTION, EXPORT_WEIGHTS):  # An export is for sharing, unlike imgtui's own files.
        shutil.copymode(folder / "README.md", folder / name)


def _write_onnx(file: Path, stored: StoredModel) -> None:
    from imgtui.engine.jobs.onnx_graph import rewrite_for_opencv

    shape = stored.recipe.shape
    example = torch.zeros(2, shape.height, shape.width, shape.channels, dtype=torch.uint8)
    _use_plain_layers(stored.model)
    whole = _FromBytes(stored)
    # The exporter would save the random state of the first card, which may be full or another job's.
    with _quiet_exporter(), mock.patch("torch.cuda.is_available", lambda: False):
        program = torch.onnx.export(
            whole.eval().to(memory_format=torch.contiguous_format),
            (example,),
            input_names=["pixels"],
            output_names=whole.output_names,
            dynamic_shapes={"pixels": {0: "batch"}},
            dynamo=True,
            verbose=False,
        )
    assert program
    rewrite_for_opencv(program.model)
    for node in program.model.graph.all_nodes():  # Stack traces, with this machine's paths.
        node.metadata_props.clear()
    program.save(file)


def _use_plain_layers(model: nn.Module) -> None:
    """The same functions, in forms that are exported without the arithmetic on shapes that OpenCV 4 cannot follow."""
    for name, layer in list(model.named_modules()):
        if hasattr(layer, "fused_attn"):
            layer.fused_attn = False
        if isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size in (1, (1, 1)):
            model.set_submodule(name, _GlobalAverage())


@contextlib.contextmanager
def _quiet_exporter() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript"))}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _onnx_session(file: Path) -> Any:
    import onnxruntime

    # Left to itself it takes every core of the machine, whatever this process was given, and spins on them.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(file, options)


def _rows_to_check(labels: Array, confidence: Array, most: int) -> Array:
    """Half are spread over the classes. The others are the least confident, whose answers change most easily."""
    priority = confidence.copy()
    priority[stratified_sample(labels, most // 2)] = -1
    return np.sort(np.argsort(priority, kind="stable")[:most])


def _check(folder: Path, run: Run, reloaded: StoredModel, progress: Progress) -> int:
    answers, point = run.own_answers(), reloaded.operating_point
    validation = run.manifest.only(VAL)
    most = MOST_CHECKED_IF_PRETRAINED if reloaded.recipe.is_pretrained else MOST_CHECKED
    chosen = _rows_to_check(validation.labels, answers.confidence, most)
    images, _ = with_current_paths(validation.take(chosen), run)
    pixels = images.pixels(run.data_folder(), reloaded.recipe.shape, progress)
    batch_size = inference_batch_size(reloaded.recipe.shape, reloaded.device)

    def compare(file_name: str, rows: Array, probabilities: Array, flagged: Array | None = None) -> None:
        expected = answers.take(chosen[rows])
        confidence = probabilities[np.arange(len(rows)), expected.predicted]
        # Another label passes only in a dead heat.
        same_label = probabilities.max(axis=1) - confidence < 1e-5
        agrees = same_label & (np.abs(confidence - expected.confidence) < TOLERANCE)
        if point and flagged is not None and expected.probabilities is not None:
            scores = point.scores(reloaded.classes, expected.probabilities)
            agrees &= (flagged == (scores > point.threshold)) | np.isclose(scores, point.threshold, rtol=TOLERANCE)
        if differing := [images.paths[row] for row in rows[~agrees]]:
            raise ImgtuiError(
                f"Nothing was exported: {file_name} disagrees with the run on {some(differing, 3)}. "
                "Use `imgtui predict` meanwhile."
            )

    # The same code on checksummed weights: whatever is wrong with them shows in any picture.
    sample = stratified_sample(images.labels, batch_size)
    probabilities, _, _ = infer(reloaded.model, Loader(pixels, reloaded.device, reused=False), sample, batch_size)
    compare(EXPORT_WEIGHTS, sample, probabilities.numpy())
    session = _onnx_session(folder / ONNX_FILE)
    for rows in in_batches(np.arange(len(images)), batch_size):
        progress("checking it on the validation images", int(rows[0]), len(images))
        outputs = session.run(["probabilities", "positive"] if point else ["probabilities"], {"pixels": pixels[rows]})
        compare(ONNX_FILE, rows, *outputs)
    return len(images)
