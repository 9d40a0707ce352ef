"""Calling a function in another process.

`multiprocessing` cannot spawn inside a Textual app, asks scripts for a main guard, and leaves its children behind when
the parent is killed. A helper is a plain subprocess that ends when its pipe closes.
"""

import contextlib
import faulthandler
import gc
import importlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, TypeVar, cast

from imgtui.engine import storage
from imgtui.engine.cores import claim_process, usable_cores
from imgtui.engine.errors import ImgtuiError, explain
from imgtui.engine.progress import Progress, no_progress

Result = TypeVar("Result")

# Each takes some 60 MB, and one thread of ours must keep up with them all.
MAX_HELPERS = 32
# Starting helpers takes about as long as this many jobs.
JOBS_WORTH_HELPERS = 5
SECONDS_TO_UNWIND = 10
MAX_LOG_BYTES = 10**6
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")


def python_command(module: str) -> list[str]:
    # Without -P, a user's random.py in the working directory would be imported.
    return [sys.executable, "-P", "-m", module]


def import_quickly(*modules: str) -> None:
    """torch makes a great many objects that never die. Collecting among them slows the import, and all work after."""
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def start_in_thread(work: Callable[[], Result]) -> Future[Result]:
    """Unlike an executor's, this thread can be left behind: it does not hold up the program's end."""
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def log_file() -> Path:
    """Whatever helpers print, and the traceback of each failure."""
    return storage.home() / "helpers.log"


def _open_log() -> IO[bytes]:
    try:
        log = storage.open_private(log_file(), os.O_APPEND)
    except OSError:  # Predicting from an export needs no home, and `doctor` must be able to tell of a broken one.
        return Path(os.devnull).open("wb")
    if os.fstat(log.fileno()).st_size > MAX_LOG_BYTES:
        log.truncate(0)
    return log


class Helper(contextlib.AbstractContextManager["Helper"]):
    def __init__(self, *modules: str, **environment: str) -> None:
        """It imports the `modules` at once, while the caller does something else."""
        with _open_log() as log:
            self._process = subprocess.Popen(
                [*python_command(__name__), *modules],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                env=os.environ | environment,
            )

    def __exit__(self, *_: object) -> None:
        self.close()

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
            status = self._process.wait()
            if status == -signal.SIGKILL:
                raise ImgtuiError("A helper process was killed, most likely for lack of memory. Free some.") from None
            raise ImgtuiError(f"A helper process crashed with status {status}. Details are in {log_file()}.") from None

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


Jobs = Sequence[tuple[Any, ...]] | LazyJobs


class Pool(contextlib.AbstractContextManager["Pool"]):
    """A helper for each core. They start when there is work enough, and stay for more until the pool is closed."""

    def __init__(self) -> None:
        self._helpers: list[Helper] = []
        self._idle: SimpleQueue[Helper] = SimpleQueue()
        self._size = min(usable_cores(), MAX_HELPERS)
        # At exit no thread can be started to reap them, and they end anyway once their pipes close.
        weakref.finalize(self, _close_all, self._helpers).atexit = False

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """It can be used again, and then starts new helpers."""
        _close_all(self._helpers)
        self._idle = SimpleQueue()

    def map(self, function: Callable[..., Result], jobs: Jobs, *, in_turns: bool = False) -> Iterator[Result]:
        """`function(*job)` for each job, in order, and never far ahead of the consumer.

        `in_turns` is for a consumer that needs every core itself: the helpers then rest while it works.
        """
        workers = min(self._size, len(jobs))
        if workers <= 1 or (len(jobs) < JOBS_WORTH_HELPERS and not self._helpers):
            yield from (function(*job) for job in jobs)
            return
        while len(self._helpers) < workers:
            self._helpers.append(Helper(**{name: os.environ.get(name, "1") for name in THREAD_VARIABLES}))
            self._idle.put(self._helpers[-1])
        idle = self._idle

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


def _close_all(helpers: list[Helper]) -> None:
    while helpers:
        helpers.pop().close()


_shared_pool: ContextVar[Pool | None] = ContextVar("shared_pool", default=None)


def _shared_or_own_pool() -> contextlib.AbstractContextManager[Pool]:
    shared = _shared_pool.get()
    return contextlib.nullcontext(shared) if shared else Pool()


@contextlib.contextmanager
def sharing_helpers() -> Iterator[None]:
    """For work of several stages: the helpers that one `in_parallel` starts stay for the next."""
    with _shared_or_own_pool() as pool:
        token = _shared_pool.set(pool)
        try:
            yield
        finally:
            _shared_pool.reset(token)


def in_parallel(function: Callable[..., Result], jobs: Jobs, *, in_turns: bool = False) -> Iterator[Result]:
    """`Pool.map`, on the pool of `sharing_helpers` or else on one of its own."""
    with _shared_or_own_pool() as pool:
        yield from pool.map(function, jobs, in_turns=in_turns)


def serve() -> None:
    claim_process()
    faulthandler.enable()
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
        except ImgtuiError as error:
            send("error", error)
        except Exception as error:
            with contextlib.suppress(OSError):
                traceback.print_exc()
            # Unpickling one of torch's own errors would import torch into the caller.
            send("error", ImgtuiError(f"{explain(error)} Details are in {log_file()}."))


if __name__ == "__main__":
    try:
        serve()
    except KeyboardInterrupt:
        os._exit(1)  # Tearing torch down politely takes half a second.
