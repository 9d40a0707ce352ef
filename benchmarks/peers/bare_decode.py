"""The limit: one reduced-scale decode of each JPEG under a folder, on every core. Start-up is not timed."""

import json
import sys
import time
from multiprocessing import Pool
from pathlib import Path

from PIL import Image

from imgtui.engine.cores import usable_cores


def decode(file: Path) -> None:
    with Image.open(file) as image:
        image.draft("RGB", (168, 168))
        image.load()


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).rglob("*.jpg"))
    with Pool(usable_cores()) as pool:
        pool.map(decode, files[: usable_cores()])
        began = time.perf_counter()
        pool.map(decode, files, chunksize=4)
        print(json.dumps({"seconds": time.perf_counter() - began}))
