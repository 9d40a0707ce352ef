"""Slow work, off the screen's thread."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from imgtui.engine.api.storage import start_in_thread

Value = TypeVar("Value")


async def in_thread(work: Callable[[], Value]) -> Value:
    """Unlike `asyncio.to_thread`, it does not hold up quitting."""
    return await asyncio.wrap_future(start_in_thread(work))
