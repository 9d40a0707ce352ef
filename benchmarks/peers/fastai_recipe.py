"""fastai's best-known recipe, on DATA/train, with its own validation folder if it has one, scored on DATA/test."""

import json
import sys
from pathlib import Path

from fastai.vision.all import (
    ImageDataLoaders,
    Resize,
    accuracy,
    aug_transforms,
    get_image_files,
    set_seed,
    vision_learner,
)

data = Path(sys.argv[1])
set_seed(0)
transforms = {"item_tfms": Resize(224), "batch_tfms": aug_transforms()}
if (data / "validation").exists():
    loaders = ImageDataLoaders.from_folder(data, train="train", valid="validation", **transforms)
else:
    loaders = ImageDataLoaders.from_folder(data / "train", valid_pct=0.2, seed=0, **transforms)
# torchvision's own ResNet-18 weights, by way of the hub.
learner = vision_learner(loaders, "resnet18.tv_in1k", metrics=accuracy)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3)
    test = loaders.test_dl(get_image_files(data / "test"), with_labels=True)
    print(json.dumps({"accuracy": learner.validate(dl=test)[1], "n": test.n}))
