"""Slow work, off the screen's thread."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

Value = TypeVar("Value")


async def in_thread(work: Callable[[], Value]) -> Value:
    """Unlike `asyncio.to_thread`, it does not hold up quitting."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[Value] = loop.create_future()

    def set_result(result: Value) -> None:
        if not future.cancelled():
            future.set_result(result)

    def set_error(error: Exception) -> None:
        if not future.cancelled():
            future.set_exception(error)

    def run() -> None:
        try:
            finish = partial(set_result, work())
        except Exception as error:
            finish = partial(set_error, error)
        with contextlib.suppress(RuntimeError):  # The app has gone.
            loop.call_soon_threadsafe(finish)

    threading.Thread(target=run, daemon=True).start()
    return await future
