"""DINOv2-small at 224 px through a DataLoader, then logistic regression with its strength chosen on validation."""

import json
import sys
from pathlib import Path

import timm
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

data = Path(sys.argv[1])
model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, num_classes=0, img_size=224).eval()
normalise = transforms.Normalize(model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
prepare = transforms.Compose(
    [transforms.Resize((224, 224), transforms.InterpolationMode.BICUBIC), transforms.ToTensor(), normalise]
)


@torch.inference_mode()
def embed(split):
    folder = datasets.ImageFolder(data / split, prepare)
    return torch.cat([model(pictures) for pictures, _ in DataLoader(folder, 32, num_workers=2)]).numpy(), folder.targets


train, train_labels = embed("train")
if (data / "validation").exists():
    val, val_labels = embed("validation")
else:
    train, val, train_labels, val_labels = train_test_split(
        train, train_labels, test_size=0.2, stratify=train_labels, random_state=0
    )
heads = [LogisticRegression(C=strength, max_iter=1000).fit(train, train_labels) for strength in (0.01, 0.1, 1)]
test, test_labels = embed("test")
print(
    json.dumps(
        {"accuracy": max(heads, key=lambda head: head.score(val, val_labels)).score(test, test_labels), "n": len(test)}
    )
)
