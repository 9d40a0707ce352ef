"""The limit: the imports, and a run's own network over noise. No file is read and nothing is learned.

Its arguments are the run, the number of images, and how many more may go through in a lower precision.
"""

import json
import sys
import time

import timm  # noqa: F401
import torch

from imgtui.engine.jobs.stored_model import stored_recipe
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.inference import inference_batch_size
from imgtui.engine.learn.models import build_model
from imgtui.engine.runs.store import find_run

run, images, device = find_run(sys.argv[1]), int(sys.argv[2]), Device.named("cpu")
recipe = stored_recipe(run)
model, batch = (
    build_model(recipe, len(run.record.classes), device, run.backbone_file),
    inference_batch_size(recipe.shape, device),
)
noise = torch.rand(batch, recipe.shape.height, recipe.shape.width, recipe.shape.channels).permute(0, 3, 1, 2)
began = time.perf_counter()
with torch.no_grad():
    for start in range(0, images, batch):
        model(noise[: images - start])
    if rough := sum(map(int, sys.argv[3:])):
        quickly = model.body.in_int8() if model.body.takes_int8 else model
        if device.fast_dtype == torch.bfloat16:
            quickly = model.body.in_bfloat16()
        for start in range(0, rough, batch):
            quickly(noise[: rough - start])
print(json.dumps({"seconds": time.perf_counter() - began}))
