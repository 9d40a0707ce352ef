"""Heat maps and similar training pictures. The dashboard passes `insights` to a `ModelProcess`."""

from pathlib import Path

from imgtui.engine.api.runs import RunLike, run_or_export
from imgtui.engine.errors import InputError
from imgtui.engine.images.inputs import expand_inputs
from imgtui.engine.images.overlay import with_heat
from imgtui.engine.images.overlay_files import MAX_SIDE, make_folder, names_for, save_overlay
from imgtui.engine.images.pixels import load_for_display
from imgtui.engine.metrics.insight import Explanation, Insight
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.destinations import heat_map_folder
from imgtui.engine.runs.run import Run

__all__ = ["Explanation", "Insight", "explain", "insights", "with_heat"]


def insights(run: Run, files: list[Path], similar: int = 0, progress: Progress = no_progress) -> list[Insight | None]:
    """None for a file that is sealed or unreadable. The run's model stays loaded in this process for the next call."""
    from imgtui.engine.jobs.explain import kept_explainer

    found = kept_explainer(run, progress).stream([str(file) for file in files], similar, progress)
    return [each if isinstance(each, Insight) else None for each in found]


def explain(
    source: RunLike | Path, *paths: Path | str, out: Path | str, progress: Progress = no_progress
) -> list[Explanation]:
    """Write a heat map into `out` for each file, and each picture under a folder. `source` may be an export."""
    model = run_or_export(source)
    folder = heat_map_folder(model, out)
    if not any(Path(path).expanduser().exists() for path in paths):
        cause = f"{paths[0]} does not exist" if paths else "There is nothing to explain"
        raise InputError(f"{cause}. Give picture files, or folders that hold some.")
    files = [str(file) for file in expand_inputs(paths)]
    from imgtui.engine.jobs.explain import Explainer

    explainer = Explainer(model, progress)
    explanations = []
    for file, name, found in zip(files, names_for(files), explainer.stream(files, 0, progress), strict=True):
        if isinstance(found, str):
            explanations.append(Explanation(file, note=found))
            continue
        pixels = load_for_display(Path(file), MAX_SIDE, MAX_SIDE, explainer.shape, found.file_hash)
        if pixels is None:
            explanations.append(Explanation(file, note="changed while it was being explained"))
            continue
        make_folder(folder)
        written = save_overlay(pixels, found.heat, folder, name)
        explanations.append(Explanation(file, found.label, str(written), found.peak))
    return explanations
