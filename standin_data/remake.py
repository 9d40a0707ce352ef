"""Remake the stand-in from Fashion-MNIST's idx files: python standin_data/remake.py [FOLDER]"""

import gzip
import sys
from pathlib import Path

import numpy as np
from PIL import Image

DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
CLASSES = {"coat": 4, "pullover": 2, "sneaker": 7, "tshirt": 0}


def write(source: Path, target: Path, classes: dict[str, int], per_class: int | None) -> None:
    """`source` is the idx files' common prefix, such as `.../t10k`."""
    pictures = np.frombuffer(gzip.decompress(Path(f"{source}-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress(Path(f"{source}-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    for name, label in classes.items():
        (target / name).mkdir(parents=True, exist_ok=True)
        for number, pixels in enumerate(pictures.reshape(-1, 28, 28)[labels == label][:per_class]):
            Image.fromarray(pixels).save(target / name / f"{number:04}.png")


if __name__ == "__main__":
    folder, here = Path(sys.argv[1] if len(sys.argv) > 1 else DEBIAN_FOLDER), Path(__file__).parent
    write(folder / "train", here / "train", CLASSES, 200)
    write(folder / "t10k", here / "test", CLASSES, 100)
