"""imgtui's engine: see docs/python.md. The names are imported on first use, so that importing it costs nothing."""

import importlib
from typing import TYPE_CHECKING, Any

from imgtui.engine.errors import ImgtuiError, InputError, LockedError

if TYPE_CHECKING:
    from imgtui.engine.api import (
        compare,
        evaluate_test,
        export,
        inspect,
        list_runs,
        load_model,
        report,
        suspects,
        train,
    )

__all__ = [
    "ImgtuiError",
    "InputError",
    "LockedError",
    "compare",
    "evaluate_test",
    "export",
    "inspect",
    "list_runs",
    "load_model",
    "report",
    "suspects",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("imgtui.engine.api"), name)
