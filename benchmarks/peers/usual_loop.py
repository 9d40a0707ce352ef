"""The loop that people write: two ImageFolder views, per-image transforms and a DataLoader."""

import argparse
import json
import time
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("--epochs", type=int, default=30)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--device", default="cpu")
parser.add_argument("--resnet18", action="store_true", help="fine-tune it at 224 px, in place of the small network")
parser.add_argument("--synthetic", action="store_true", help="no loading: one batch that is already on the device")
asked = parser.parse_args()
gpu = asked.device != "cpu"
torch.manual_seed(0)
torch.backends.cudnn.benchmark = True

if asked.resnet18:
    first, normalise = transforms.Resize((224, 224)), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    moved = transforms.RandomAffine(5, scale=(0.87, 1))
else:
    first, normalise = transforms.Grayscale(), transforms.Normalize(0.3125, 0.3588)
    moved = transforms.RandomAffine(10, (0.1, 0.1))
last = [transforms.ToTensor(), normalise]
augmented = datasets.ImageFolder(
    asked.data / "train", transforms.Compose([first, transforms.RandomHorizontalFlip(), moved, *last])
)
plain = datasets.ImageFolder(asked.data / "train", transforms.Compose([first, *last]))

train, val, generator = [], [], torch.Generator().manual_seed(42)
for label in range(len(plain.classes)):
    members = (torch.tensor(plain.targets) == label).nonzero()[:, 0]
    members = members[torch.randperm(len(members), generator=generator)].tolist()
    val += members[: round(0.2 * len(members))]
    train += members[round(0.2 * len(members)) :]
options = {"num_workers": asked.workers, "persistent_workers": asked.workers > 0, "pin_memory": gpu}
batches = DataLoader(Subset(augmented, train), asked.batch_size, shuffle=True, **options)
val_batches = DataLoader(Subset(plain, val), 256, **options)
if asked.synthetic:
    batches, val_batches = (
        [[part.to(asked.device) for part in next(iter(each))]] * len(each) for each in (batches, val_batches)
    )

if asked.resnet18:
    import timm

    model = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=len(plain.classes))
else:
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.3), nn.Linear(32 * 7 * 7, len(plain.classes))),
    )
model.to(asked.device, memory_format=torch.channels_last if gpu else torch.contiguous_format)
optimiser, epochs = torch.optim.Adam(model.parameters(), 1e-4 if asked.resnet18 else 1e-3, fused=gpu or None), []
for _ in range(asked.epochs):
    began = time.perf_counter()
    model.train()
    for pictures, labels in batches:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=gpu):
            logits = model(pictures.to(asked.device, non_blocking=True))
        nn.functional.cross_entropy(logits.float(), labels.to(asked.device, non_blocking=True)).backward()
        optimiser.step()
    model.eval()
    with torch.no_grad():
        right = sum(
            (model(pictures.to(asked.device)).argmax(1) == labels.to(asked.device)).sum()
            for pictures, labels in val_batches
        )
    epochs.append({"val_accuracy": int(right) / len(val), "seconds": time.perf_counter() - began})
print(json.dumps({"epochs": epochs, "images": len(train)}))
