"""The one place where a model meets test images. Nothing is stored or shown before the ledger has it."""

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.pixels import pixels_of
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import Feed, infer, measuring_batch
from imgtui.engine.learn.trained import Trained
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs.duty import Duty
from imgtui.engine.runs.testing import Offer, own_offer, record_look
from imgtui.engine.scoring.ledger import Look
from imgtui.engine.scoring.result import Result


def evaluate_test(offer: Offer, reuse: bool, progress: Progress = quietly) -> Look:
    """Call this only once the user has confirmed the offer."""
    run = offer.run
    with storage.locked(run.folder / "test.lock"):
        if earlier := offer.earlier_look(reuse=reuse):
            return earlier
        images = offer.chosen(reuse=reuse)
        machine = Machine.as_in(run.asked.device)
        model = Trained.of_run(run, machine, progress)
        feed = Feed(pixels_of(offer.root, images, model.plan.shape, progress), machine, reused=False)
        batch, everything = measuring_batch(model.plan.shape, machine), np.arange(len(images))
        answers = infer(model.judged.answers, feed, everything, batch, lambda *step: progress("testing", *step))
        result = Result(offer.root, images, *(column.numpy() for column in answers))
        return record_look(offer, result, model.weights, reuse=reuse)


def test_if_confirmed(duty: Duty) -> None:
    """For the run's own worker, if the user confirmed the test along with the run."""
    if confirmed := duty.run.record.test:
        evaluate_test(own_offer(duty.run, None, duty.progress), confirmed == "reuse", duty.progress)
