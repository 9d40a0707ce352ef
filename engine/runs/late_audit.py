"""The migration of a format 1 run: auditing its data and judging its tests, the first time that it is reported."""

import contextlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.dataset.manifest import TRAIN, VAL, Manifest
from imgtui.engine.dataset.relatives import find_relatives
from imgtui.engine.dataset.shortcuts import find_shortcuts
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.metrics import verdict
from imgtui.engine.metrics.caveats import UNCHECKED, Caveat
from imgtui.engine.metrics.result import Result
from imgtui.engine.progress import Progress
from imgtui.engine.runs.audit import Audit
from imgtui.engine.runs.run import Run


def audit_of(run: Run, progress: Progress) -> Audit:
    """The stored one, or else one that is made now."""
    if not run.audit:
        run.audit = audit = _audit(run, progress)
        caveats = [caveat for each in (audit.validation_caveats, *audit.look_caveats.values()) for caveat in each]
        # Where files were missing, it is made again next time: they may be back.
        if not any(caveat.kind == UNCHECKED.kind for caveat in caveats):
            with contextlib.suppress(OSError):
                storage.write_document(run.audit_file, audit.to_json())
    return run.audit


def _audit(run: Run, progress: Progress) -> Audit:
    root, today = run.data_folder(), None
    with contextlib.suppress(InputError):
        today = open_dataset(root, progress=progress, save=False).manifest

    def completed(images: Manifest) -> Manifest:
        return _with_facts(images, today) if today else _with_size(images, run)

    def completed_result(result: Result) -> Result:
        return replace(result, manifest=completed(result.manifest))

    def leaks(images: Manifest, their_root: Path, lower: Manifest, split: str) -> list[Caveat]:
        relatives = find_relatives(images, their_root, lower, root, progress)
        return verdict.with_relatives(relatives, np.ones(len(images), bool), split)

    learned = completed(run.manifest.only(TRAIN, VAL))
    known = learned.take(learned.facts["width"] > 0)
    shortcuts = find_shortcuts(known.facts, known.labels, known.groups, known.classes) if len(known) else []
    validation_caveats = leaks(learned.only(VAL), root, learned.only(TRAIN), "validation")
    validation_caveats += verdict.one_recording(learned.only(VAL), "validation")

    validation = run.validation()
    validation = completed_result(validation) if validation else None
    look_caveats = {}
    for look in run.looks():
        if look.caveats == [UNCHECKED]:
            test = completed_result(look.result)
            related = leaks(test.manifest, test.root, learned, "test")
            look_caveats[look.time] = verdict.judge_test(test, look.number, validation, shortcuts, related)
    return Audit(shortcuts, validation_caveats, look_caveats)


def _with_facts(images: Manifest, today: Manifest) -> Manifest:
    """Format 1 stored neither facts nor likeness, so they are taken from the files that are still there."""
    rows = SignatureIndex(today.signatures).find_same(images.signatures)
    found = rows >= 0
    facts, likeness = images.facts.copy(), images.likeness.copy()
    facts[found], likeness[found] = today.facts[rows[found]], today.likeness[rows[found]]
    return replace(images, facts=facts, likeness=likeness)


def _with_size(images: Manifest, run: Run) -> Manifest:
    """Without the dataset, the typical size says whether the stored thumbnails are enough to find relatives by."""
    facts = images.facts.copy()
    facts["width"], facts["height"] = run.statistics.shape.width, run.statistics.shape.height
    return replace(images, facts=facts)
