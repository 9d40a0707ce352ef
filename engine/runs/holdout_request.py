"""Asking the seal which test images a stored run may be scored on."""

from pathlib import Path

from imgtui.engine.errors import LockedError
from imgtui.engine.holdout.request import RunUnderTest, TestRequest, request_dataset_test, request_folder_test
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.late_audit import audit_of
from imgtui.engine.runs.lock import still_training
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState


def request_test(run: Run, test_dir: Path | str | None = None, progress: Progress = no_progress) -> TestRequest:
    if RunState(run, epochs=False).live:
        raise LockedError(still_training(run))
    return request_test_after_training(run, test_dir, progress)


def request_test_after_training(run: Run, test_dir: Path | str | None, progress: Progress) -> TestRequest:
    """For the run's own worker too, which is live while it tests."""
    under_test = RunUnderTest(
        id=run.id,
        label=run.label,
        folder=run.folder,
        lineage=run.record.lineage,
        manifest=run.manifest,
        options=run.record.split_options,
        validation=run.existing_held_out(),
        shortcuts=audit_of(run, progress).shortcuts,
    )
    if test_dir:
        return request_folder_test(under_test, test_dir, progress)
    return request_dataset_test(under_test, run.existing_data_folder(), progress)
