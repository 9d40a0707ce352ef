"""The limit: the imports, and a run's own network over noise. No file is read and nothing is learned.

Its arguments are the run, the number of images, and how many more may go through in bfloat16.
"""

import json
import sys
import time

import timm  # noqa: F401
import torch

from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import measuring_batch
from imgtui.engine.learn.models import build, stored_plan
from imgtui.engine.runs.store import find_run

run, images, machine = find_run(sys.argv[1]), int(sys.argv[2]), Machine.on("cpu")
plan = stored_plan(run)
model, batch = build(plan, len(run.record.classes), machine, run.backbone_file), measuring_batch(plan.shape, machine)
noise = torch.rand(batch, plan.shape.height, plan.shape.width, plan.shape.channels).permute(0, 3, 1, 2)
began = time.perf_counter()
with torch.inference_mode():
    for start in range(0, images, batch):
        model(noise[: images - start])
    if rough := sum(map(int, sys.argv[3:])):
        quickly = model.body.in_bfloat16() if machine.quick_dtype == torch.bfloat16 else model
        for start in range(0, rough, batch):
            quickly(noise[: rough - start])
print(json.dumps({"seconds": time.perf_counter() - began}))
