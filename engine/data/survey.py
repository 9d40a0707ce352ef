"""The facts of every file in a dataset, gathered on all cores. Those of unchanged files are remembered."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.decode import Shape
from imgtui.engine.data.facts import FACTS, Survey, survey_files
from imgtui.engine.data.images import Array, find
from imgtui.engine.data.pixels import jobs_for, pixel_cache
from imgtui.engine.data.prints import Known
from imgtui.engine.data.walk import File
from imgtui.engine.errors import DamagedError
from imgtui.engine.helper import in_parallel
from imgtui.engine.progress import Progress


def survey(root: Path, files: Sequence[File], progress: Progress) -> Survey:
    paths = [file.path for file in files]
    stamps = np.fromiter((number for file in files for number in file[1:]), np.int64).reshape(-1, 3)
    memory = storage.cache() / "surveys" / f"{storage.name_for(root, storage.CACHE_VERSION)}.zip"
    facts = np.zeros(len(files), FACTS)
    faults: dict[int, str] = {}
    with contextlib.suppress(DamagedError):
        _, old = storage.read_table(memory)
        if old["paths"] == paths:
            facts = old["facts"]
        else:
            position = {path: row for row, path in enumerate(old["paths"])}
            rows = np.array([position.get(path, -1) for path in paths])
            facts[rows >= 0] = old["facts"][rows[rows >= 0]]

    # An unreadable file keeps an empty stamp, and so is tried again each time.
    stale = np.flatnonzero((facts["stamp"] != stamps).any(axis=1))
    parts = [stale[part] for part in jobs_for(stamps[stale, 0].tolist())]
    jobs, done = [([f"{root}/{paths[row]}" for row in part],) for part in parts], 0
    for part, (found, pixels) in zip(parts, in_parallel(survey_files, jobs), strict=True):
        found.facts["stamp"] = stamps[part]
        found.facts["stamp"][list(found.faults)] = 0
        facts[part] = found.facts
        faults |= {int(part[row]): why for row, why in found.faults.items()}
        if pixels is not None:
            shape = Shape(pixels.shape[2], pixels.shape[1], pixels.shape[3])
            pixel_cache(shape).add(np.delete(found.facts["print"]["file"], list(found.faults)), pixels)
        progress("reading images", done := done + len(part), len(stale))
    if len(stale) > len(faults):
        _settle_identity(root, paths, facts)
        storage.write_table(memory, {}, {"paths": paths, "facts": facts}, durable=False)
    return Survey(facts, faults)


def _settle_identity(root: Path, paths: list[str], facts: Array) -> None:
    """Decode in full the few JPEGs whose reduced decode leaves open whether they equal another file."""
    prints, reduced, whole = facts["print"], np.flatnonzero(facts["reduced"]), np.flatnonzero(~facts["reduced"])
    twins = reduced[find(prints["pixels"][reduced], prints["pixels"][reduced])]
    doubtful = [reduced[np.isin(twins, twins[prints["file"][twins] != prints["file"][reduced]])]]
    sizes = facts["size"] @ np.array([2**32, 1])
    reduced, whole = reduced[np.isin(sizes[reduced], sizes[whole])], whole[np.isin(sizes[whole], sizes[reduced])]
    pairs = Known(prints[whole]).near(prints[reduced])
    doubtful.append(reduced[pairs[:, 0]][sizes[reduced[pairs[:, 0]]] == sizes[whole[pairs[:, 1]]]])

    rows = np.unique(np.concatenate(doubtful))
    parts = [rows[part] for part in jobs_for(facts["stamp"][rows, 0].tolist())]
    jobs = [([f"{root}/{paths[row]}" for row in part], None) for part in parts]
    for part, (full, _) in zip(parts, in_parallel(survey_files, jobs), strict=True):
        same = full.facts["print"]["file"] == prints["file"][part]
        prints["pixels"][part[same]], facts["reduced"][part[same]] = full.facts["print"]["pixels"][same], False
