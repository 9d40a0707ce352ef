"""What the benchmarks share: timing whole commands, scratch homes, and Fashion-MNIST as folders."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pexpect
import psutil

from imgtui.standin_data import remake

IMGTUI = str(Path(sys.executable).with_name("imgtui"))
PEERS = Path(__file__).with_name("peers")
FASHION_CLASSES = ("tshirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")


@dataclass
class Timed:
    seconds: float
    # Resident memory, summed over the command's processes.
    peak_bytes: int
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def timed(*words: object, **options: Any) -> Timed:
    began, peak, ended = time.perf_counter(), 0, threading.Event()
    process = subprocess.Popen(
        list(map(str, words)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.25):
            with contextlib.suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(each.memory_info().rss for each in [top, *top.children(recursive=True)]))

    threading.Thread(target=watch).start()
    output, errors = process.communicate()
    ended.set()
    if process.returncode:
        raise SystemExit(f"{words} failed:\n{errors[-3000:]}")
    return Timed(time.perf_counter() - began, peak, output)


class Terminal(contextlib.AbstractContextManager):
    def __init__(self, *words: object, **options: Any) -> None:
        self._began = time.perf_counter()
        environment = os.environ | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        self.process = pexpect.spawn(
            str(words[0]), list(map(str, words[1:])), dimensions=(36, 120), env=environment, timeout=300, **options
        )
        self.process.delaybeforesend = None

    def __exit__(self, *_: object) -> None:
        self.process.close(force=True)

    def until(self, text: str) -> float:
        self.process.expect_exact(text.encode())
        return time.perf_counter() - self._began

    def read_for(self, seconds: float) -> tuple[int, float]:
        """The bytes that came, and the share of a core that the program used."""
        program, end, size = psutil.Process(self.process.pid), time.monotonic() + seconds, 0
        before = sum(program.cpu_times()[:2])
        while (left := end - time.monotonic()) > 0:
            with contextlib.suppress(pexpect.TIMEOUT):
                size += len(self.process.read_nonblocking(2**16, left))
        return size, (sum(program.cpu_times()[:2]) - before) / seconds

    def answer(self, key: str) -> float:
        """Seconds from a key to the first frame that it causes."""
        self.read_for(0.7)
        began = time.perf_counter()
        self.process.send(key)
        self.process.read_nonblocking(2**16, 5)
        return time.perf_counter() - began


def imgtui(*words: object, **options: Any) -> Timed:
    return timed(IMGTUI, *words, "--json", **options)


def cold(*words: object) -> Timed:
    with fresh_home():
        return imgtui(*words)


def peer(name: str, *words: object) -> Timed:
    return timed(sys.executable, PEERS / f"{name}.py", *words)


def middle(times: int, *measures: Callable[[], Timed]) -> list[Timed]:
    """The run of median length for each measure. They take turns, so that a slow minute hits all alike."""
    rounds = [[measure() for measure in measures] for _ in range(times)]
    return [sorted(runs, key=lambda run: run.seconds)[times // 2] for runs in zip(*rounds, strict=True)]


@contextlib.contextmanager
def fresh_home() -> Iterator[Path]:
    """Empty caches and an empty ledger. Yields a scratch folder."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="imgtui-benchmark-") as scratch:
        os.environ.pop("IMGTUI_CACHE", None)
        os.environ["IMGTUI_HOME"] = f"{scratch}/home"
        try:
            yield Path(scratch)
        finally:
            os.environ.clear()
            os.environ.update(before)


def fashion() -> Path:
    """All 70,000 pictures, made once from the idx files in FASHION_MNIST or in Debian's package."""
    root = Path(tempfile.gettempdir()) / f"imgtui-fashion-{os.getuid()}"
    if not (root / ".whole").exists():
        source = Path(os.environ.get("FASHION_MNIST", remake.DEBIAN_FOLDER))
        for name, split in (("train", "train"), ("t10k", "test")):
            remake.write(source / name, root / split, {name: label for label, name in enumerate(FASHION_CLASSES)}, None)
        (root / ".whole").touch()
    return root


def epoch_seconds(run: Timed) -> float:
    return sum(epoch["seconds"] for epoch in run.json["epochs"])


def ratio(what: str, theirs: float, ours: float, remark: str = "") -> None:
    print(f"{what}: {theirs:.2f} s against imgtui's {ours:.2f} s, {theirs / ours:.2f}×. {remark}", flush=True)


def run_parts(parts: dict[str, Callable[..., None]]) -> None:
    """`python benchmarks/NAME.py PART [FOLDER...]`"""
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        raise SystemExit(f"{sys.modules['__main__'].__doc__}\nGive one of: {', '.join(parts)}")
    parts[sys.argv[1]](*map(Path, sys.argv[2:]))
