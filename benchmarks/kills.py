"""Kill the worker at seeded random moments, and check that every run resumes to the same weights: kills.py [N]"""

import random
import sys
import time
from collections import Counter

from harness import fresh_home

from imgtui import engine
from imgtui.engine import storage
from imgtui.engine.api.training import start
from imgtui.engine.holdout.looks import ledger_folder
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs import control
from imgtui.engine.runs.lock import is_held
from imgtui.engine.runs.state import RunState
from imgtui.tui.standin import standin_folder

# Not the files' own size, so that the worker has to decode them.
SETTINGS = Settings(model="cnn", augment=True, balance=True, epochs=5, size=32, device="cpu")
# How to see that a phase has begun, and about how long it lasts.
PHASES = {
    "decoding": (lambda state: state.hardware, 0.12),
    "training": (lambda state: state.epochs, 0.25),
    "a checkpoint": (lambda state: any(state.run.folder.glob(".*.safetensors.*.part")), 0),
    "the test": (lambda state: state.trained, 0.12),
}


def finish(run) -> tuple[str, list]:
    *_, state = control.follow_series(run)
    assert state.status == "finished", state.error
    (look,) = run.looks()
    assert look.number == 1
    return storage.file_hash(run.weights_file), [
        look.result.score.confusion,
        [epoch.val_loss for epoch in state.epochs],
    ]


def main(kills: int) -> None:
    moments, landed = random.Random(0), Counter()
    with fresh_home():
        expected = finish(start(standin_folder(), SETTINGS, "new")[1])
    while landed.total() < kills:
        phase = list(PHASES)[landed.total() % len(PHASES)]
        with fresh_home():
            run = start(standin_folder(), SETTINGS, "new")[1]
            state, (begun, lasts) = RunState(run), PHASES[phase]
            while state.live and not begun(state):
                state.refresh()
            time.sleep(moments.uniform(0, lasts))
            control.kill(run)
            while is_held(run):
                time.sleep(0.005)
            report = engine.report(run).to_json()
            assert bool(report["test"]) == any(ledger_folder().glob(f"{run.id}/look-*.zip"))
            if report["state"] != "finished":  # Otherwise the kill came too late, and does not count.
                assert report["state"] == "died"
                landed[phase] += 1
                control.resume(run)
            assert finish(run) == expected
    print(f"{landed.total()} kills ({dict(landed)}): each run opened, and resumed to the same weights and one look")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
