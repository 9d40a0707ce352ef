"""A folder that gives a run's answers anywhere, checked against the run before it appears."""

import contextlib
import io
import logging
import re
import secrets
import shutil
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine import storage
from imgtui.engine.data import decode
from imgtui.engine.data.images import Array, stratified_sample
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.errors import ImgtuiError
from imgtui.engine.learn import tensors
from imgtui.engine.learn.calibration import Judged
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import Feed, infer, measuring_batch, pieces
from imgtui.engine.learn.networks import to_float
from imgtui.engine.learn.trained import DESCRIPTION, WEIGHTS, Trained
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs import words
from imgtui.engine.runs.destinations import export_folder
from imgtui.engine.runs.history import relocated
from imgtui.engine.runs.plan import Plan
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.engine.text import printable, some

# Two runtimes add in different orders. Any real mistake moves a probability by far more.
TOLERANCE = 2e-3


class _FromBytes(nn.Module):
    def __init__(self, judged: Judged) -> None:
        super().__init__()
        self.judged = judged

    def forward(self, pixels: Tensor) -> Any:
        return self.judged(to_float(pixels))


def export(run: Run, target: Path, progress: Progress = quietly) -> int:
    """Returns the number of validation images on which the export gave the run's answers."""
    target = export_folder(run, target)
    cpu = Machine.on("cpu")
    trained = Trained.of_run(run, cpu, progress)
    # A folder that exists must stay the same one: it may be a mount point, or the shell's working directory.
    folder = (target if target.exists() else target.parent) / f".imgtui-{secrets.token_hex(4)}.part"
    folder.mkdir(parents=True)
    try:
        progress("writing the ONNX model", 0, 0)
        _write(folder, trained, Report(RunState(run)))
        checked = _check(folder, run, Trained.of_export(folder, cpu), progress)
        target.mkdir(exist_ok=True)
        for file in list(folder.iterdir()):
            file.rename(target / file.name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return checked


def _write(folder: Path, trained: Trained, report: Report) -> None:
    plan, judge = replace(trained.plan, model=Path(trained.plan.model).name), trained.judged.judge
    preprocessing = {
        "shape": asdict(plan.shape),
        "steps": "decode.py: upright by EXIF, opaque, the whole picture stretched to the shape (bicubic), as bytes",
        "inside_the_model": {"divide_by": 255, "mean": plan.mean, "std": plan.std},
    }
    limits = {name: float(getattr(judge, name)) for name in ("temperature", "least_confidence", "most_distance")}
    description = {"classes": trained.classes, "preprocessing": preprocessing, "calibration": limits}
    description |= {"run": trained.run, "lineage": trained.lineage, "weights": trained.weights, "plan": plan.to_json()}
    storage.write_document(folder / DESCRIPTION, description)
    tensors.save(folder / WEIGHTS, trained.judged.state_dict())
    shutil.copyfile(decode.__file__, folder / "decode.py")
    shutil.copyfile(Path(__file__).with_name("export_example.py"), folder / "predict.py")
    (folder / "README.md").write_text(_card(plan, report), encoding="utf-8")
    for name in (DESCRIPTION, WEIGHTS):  # An export is for sharing, unlike imgtui's own files.
        shutil.copymode(folder / "README.md", folder / name)

    example = torch.zeros(2, plan.shape.height, plan.shape.width, plan.shape.channels, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            _FromBytes(trained.judged).eval().to(memory_format=torch.contiguous_format),
            (example,),
            input_names=["pixels"],
            output_names=["probabilities", "distance", "unsure"],
            dynamic_shapes={"pixels": {0: "batch"}},
            dynamo=True,
            verbose=False,
        )
    assert program
    for node in program.model.graph.all_nodes():  # Stack traces, with this machine's paths.
        node.metadata_props.clear()
    program.save(folder / "model.onnx")


def _check(folder: Path, run: Run, reloaded: Trained, progress: Progress) -> int:
    import onnxruntime

    measured = run.validation()
    assert measured
    images, _ = relocated(measured.images, run)
    pixels = pixels_of(run.data_folder(), images, reloaded.plan.shape, progress)
    batch = measuring_batch(reloaded.plan.shape, reloaded.machine)

    def compare(name: str, rows: Array, shares: Array) -> None:
        given = shares[np.arange(len(rows)), measured.called[rows]]
        # Another label passes only in a dead heat.
        agrees = (np.abs(given - measured.confidence[rows]) < TOLERANCE) & (shares.max(axis=1) - given < 1e-5)
        if differing := [images.paths[row] for row in rows[~agrees]]:
            raise ImgtuiError(
                f"Nothing was exported: {name} disagrees with the run on {some(differing, 3)}. "
                "Use `imgtui predict` meanwhile."
            )

    # The same code on checksummed weights: whatever is wrong with them shows in any picture.
    sample = stratified_sample(images.labels, batch)
    compare(
        WEIGHTS, sample, infer(reloaded.judged, Feed(pixels, reloaded.machine, reused=False), sample, batch)[0].numpy()
    )
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    for block in pieces(np.arange(len(images)), batch):
        progress("checking it on the validation images", int(block[0]), len(images))
        compare("model.onnx", block, session.run(["probabilities"], {"pixels": pixels[block]})[0])
    return len(images)


def _card(plan: Plan, report: Report) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&#!])", r"\\\1", printable(text))

    result = report.test.result if report.test else report.validation
    assert result
    origin = f"{plan.architecture}; its licence: {plan.licence}" if plan.tune else "none: trained from scratch"
    rows = [f"| {plain(each.name)} | {each.n} | {words.recall(each)} |" for each in result.score.per_class]
    lines = [
        f"# Image classifier {plain(report.run.label)}",
        plain(words.quotable(report)),
        plain(" ".join(words.confidence(result))),
        f"- Model: {plain(plan.summary())}\n- Backbone: {plain(origin)}\n- Input: {plan.shape}",
        "\n".join(
            [f"| class | {'test' if report.test else 'validation'} images | recall |", "| --- | --- | --- |", *rows]
        ),
        "These figures hold for pictures like the ones that were measured.",
        "## Use",
        "```\npip install onnxruntime numpy pillow\npython predict.py picture.jpg\n```",
        "`model.onnx` takes `pixels`: bytes of shape (batch, height, width, channels), as `decode.py` makes them. "
        "The normalisation is inside. It gives `probabilities`, in the order of the classes in `model.json`, "
        "the `distance` to the nearest training image, and `unsure`.",
    ]
    return "\n\n".join(lines) + "\n"
