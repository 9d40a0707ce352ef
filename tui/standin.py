"""The small dataset that ships with imgtui."""

from importlib.util import find_spec
from pathlib import Path


def standin_folder() -> Path:
    spec = find_spec("imgtui.standin_data")
    assert spec and spec.submodule_search_locations
    return next(path for path in map(Path, spec.submodule_search_locations) if path.is_dir())
