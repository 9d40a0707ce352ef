"""Classify pictures with the model in this folder: python predict.py PICTURE...

It needs onnxruntime, NumPy and Pillow (and pillow-heif for HEIC files, and imagecodecs for 16-bit colour).
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from decode import Shape, decode

here = Path(__file__).parent
description = json.loads((here / "model.json").read_text(encoding="utf-8"))
shape = Shape.from_json(description["preprocessing"]["shape"])
session = onnxruntime.InferenceSession(here / "model.onnx")

for path in sys.argv[1:]:
    probabilities, _, unsure = session.run(None, {"pixels": decode(path, shape)[np.newaxis]})
    best = int(probabilities[0].argmax())
    answer = {
        "label": description["classes"][best],
        "confidence": float(probabilities[0, best]),
        "unsure": bool(unsure[0]),
    }
    print(json.dumps({"path": path, **answer}))
