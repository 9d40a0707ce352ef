"""Calling a function in another process.

`multiprocessing` cannot spawn inside a Textual app, asks scripts for a main guard, and leaves its children behind when
the parent is killed. A helper is a plain subprocess that ends when its pipe closes.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from imgtui.engine.errors import ImgtuiError, explain
from imgtui.engine.progress import Progress, no_progress

Result = TypeVar("Result")

MAX_HELPERS = 16
# Starting helpers takes about as long as this many jobs.
JOBS_WORTH_HELPERS = 5
SECONDS_TO_UNWIND = 10


def python_command(module: str) -> list[str]:
    # Without -P, a user's random.py in the working directory would be imported.
    return [sys.executable, "-P", "-m", module]


def keep_large_blocks() -> None:
    """glibc hands every large block back to the kernel, so that each batch pays for its pages again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 2**29)
        mallopt(mmap_threshold, 2**25)


def import_quickly(*modules: str) -> None:
    """torch makes a great many objects that never die. Collecting among them slows the import, and all work after."""
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Helper:
    def __init__(self, *modules: str, **environment: str) -> None:
        """It imports the `modules` at once, while the caller does something else."""
        self._process = subprocess.Popen(
            [*python_command(__name__), *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            env=os.environ | environment,
        )

    def call(self, function: Callable[..., Result], *arguments: Any, progress: Progress | None = None) -> Result:
        """`function` must be at the top level of a module. If `progress` is given, it is passed on as a keyword."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((function, arguments, progress is not None), self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            while True:
                kind, content = pickle.load(self._process.stdout)
                if kind == "result":
                    return cast(Result, content)
                if kind == "error":
                    raise content
                (progress or no_progress)(*content)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ImgtuiError(
                f"A helper process ended with status {self._process.wait()}, most likely for lack of memory. "
                "Free some memory and try again."
            ) from None

    def close(self) -> None:
        """End it without waiting. A call that is under way unwinds, and so removes what it has half written."""
        self._process.terminate()
        threading.Thread(target=self._reap, daemon=True).start()

    def _reap(self) -> None:
        try:
            self._process.wait(SECONDS_TO_UNWIND)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


@dataclass(frozen=True)
class LazyJobs:
    """Jobs that are too large to hold all at once. Each is made from its number when its turn comes."""

    count: int
    make: Callable[[int], tuple[Any, ...]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(self.make, range(self.count))


def in_parallel(
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]] | LazyJobs, *, in_turns: bool = False
) -> Iterator[Result]:
    """`function(*job)` for each job, in order, on every core, and never far ahead of the consumer.

    `in_turns` is for a consumer that needs every core itself: the helpers then rest while it works.
    """
    workers = min(usable_cores(), MAX_HELPERS, len(jobs))
    if len(jobs) < JOBS_WORTH_HELPERS or workers == 1:
        yield from (function(*job) for job in jobs)
        return
    helpers = [Helper(OPENBLAS_NUM_THREADS="1", OPENCV_FOR_THREADS_NUM="1") for _ in range(workers)]
    idle: SimpleQueue[Helper] = SimpleQueue()
    for helper in helpers:
        idle.put(helper)

    def call(job: tuple[Any, ...]) -> Result:
        helper = idle.get()
        try:
            return helper.call(function, *job)
        finally:
            idle.put(helper)

    threads = ThreadPoolExecutor(workers)
    waiting: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            waiting.append(threads.submit(call, job))
            if in_turns and len(waiting) == 4 * workers:
                yield from [waiting.popleft().result() for _ in range(len(waiting))]
            elif not in_turns and len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for helper in helpers:
            helper.close()


def serve() -> None:
    keep_large_blocks()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library's print must not land among the answers.
    with contextlib.suppress(Exception):  # The call that needs the module reports it.
        import_quickly(*sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def send(kind: str, content: object) -> None:
        pickle.dump((kind, content), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments, wants_progress = pickle.load(sys.stdin.buffer)
        options = {"progress": lambda *step: send("progress", step)} if wants_progress else {}
        try:
            send("result", function(*arguments, **options))
        except Exception as error:
            # Unpickling one of torch's own errors would import torch into the caller.
            send("error", error if isinstance(error, ImgtuiError) else ImgtuiError(explain(error)))


if __name__ == "__main__":
    try:
        serve()
    except KeyboardInterrupt:
        os._exit(1)  # Tearing torch down politely takes half a second.
