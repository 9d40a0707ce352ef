"""Finding stored runs, and reading and comparing their results."""

from pathlib import Path

from imgtui.engine.holdout.looks import Look
from imgtui.engine.metrics.answers import Answer
from imgtui.engine.metrics.caveats import Caveat
from imgtui.engine.metrics.comparison import Comparison
from imgtui.engine.metrics.epoch import WORST_SELECTION_SCORE, Epoch
from imgtui.engine.metrics.estimate import Estimate
from imgtui.engine.metrics.result import Result
from imgtui.engine.metrics.score import Headline, Score
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.recipes.trials import Outcome, Standings, Trial, describe
from imgtui.engine.runs import history, queue, words
from imgtui.engine.runs.destinations import EXPORT_DESCRIPTION, export_folder, new_file, outside_the_dataset
from imgtui.engine.runs.history import Changes, changes_since_last_run, held_out_sets
from imgtui.engine.runs.report import Report, summary_json
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import FINISHED, QUEUED, STOPPED, RunState
from imgtui.engine.runs.store import NO_RUNS, all_runs, damaged_runs, find_run

__all__ = [
    "FINISHED",
    "NO_RUNS",
    "QUEUED",
    "STOPPED",
    "WORST_SELECTION_SCORE",
    "Answer",
    "Caveat",
    "Changes",
    "Comparison",
    "Epoch",
    "Estimate",
    "Headline",
    "Look",
    "Outcome",
    "Report",
    "Result",
    "Run",
    "RunLike",
    "RunState",
    "Score",
    "Standings",
    "Trial",
    "all_runs",
    "as_run",
    "changes_since_last_run",
    "compare",
    "damaged_runs",
    "describe",
    "export_folder",
    "find_run",
    "held_out_sets",
    "list_runs",
    "new_file",
    "outside_the_dataset",
    "queue",
    "report",
    "summary_json",
    "words",
]

# A string is an id, a name or `last`.
RunLike = Run | Report | str


def as_run(run: RunLike) -> Run:
    if isinstance(run, str):
        return find_run(run)
    return run.run if isinstance(run, Report) else run


def run_or_export(source: RunLike | Path) -> Run | Path:
    if isinstance(source, str) and Path(source, EXPORT_DESCRIPTION).expanduser().exists():
        source = Path(source)
    return source.expanduser() if isinstance(source, Path) else as_run(source)


def report(run: RunLike, progress: Progress = no_progress) -> Report:
    """A run's epochs and scores. It never evaluates the test set."""
    return Report(RunState(as_run(run)), progress)


def list_runs() -> list[Report]:
    return [report(run) for run in all_runs()]


def compare(first: RunLike, second: RunLike) -> Comparison:
    return history.compare(as_run(first), as_run(second))
