"""The worker: a detached process that trains one run, and its repeats. It reads the run's folder from stdin.

Started by torch's launcher with a folder and devices as its arguments, it is one rank of that run instead.
"""

import faulthandler
import json
import os
import sys
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import explain
from imgtui.engine.helper import import_quickly
from imgtui.engine.jobs.active_run import ActiveRun, outcome_of, stop_on_signals
from imgtui.engine.jobs.ranks import supervise_ranks, work_as_rank
from imgtui.engine.runs import store
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.standby import PRETRAINED_FLAG, REFUSED, TAKEN


def serve(*, pretrained: bool) -> None:
    # torch takes seconds to import, and the run is taken and published meanwhile.
    modules = ["imgtui.engine.jobs.train"]
    if pretrained:
        modules.append("imgtui.engine.learn.pretrained")
    importing = threading.Thread(target=import_quickly, args=modules, daemon=True)
    importing.start()
    active = _take_run()
    os.chdir("/")  # The user may delete the folder that the run was started from.
    while active:
        with storage.open_private(active.run.log_file, os.O_APPEND) as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        importing.join()
        ended, following = outcome_of(partial(_work_on, active), active.run)
        if not following:
            active.end(ended)
            return  # The run stays held until the process is gone, so whoever waits for it leaves none behind.
        active.end(replace(ended, next_run=following.run.id))
        active.release()
        active = following


def _take_run() -> ActiveRun | None:
    request = sys.stdin.read()
    if not request:
        return None
    try:
        active = ActiveRun(Run(Path(json.loads(request))))
    except Exception as error:
        print(f"\n{REFUSED}{json.dumps(explain(error))}", flush=True)
        return None
    print(f"\n{TAKEN}", flush=True)
    return active


def _work_on(active: ActiveRun) -> ActiveRun | None:
    """Returns the run to go on to, if there is one."""
    from imgtui.engine.jobs.train import evaluate_if_confirmed, train_run
    from imgtui.engine.learn.devices import Device, choose_devices

    devices = choose_devices(active.run.settings.device, active.note)
    if len(devices) == 1:
        train_run(active, Device.named(devices[0]))
    else:
        supervise_ranks(active, devices)
    evaluate_if_confirmed(active)
    repeat = store.stage_repeat(active.run)
    return ActiveRun(repeat) if repeat else None


if __name__ == "__main__":
    os.umask(0o077)
    faulthandler.enable()
    stop_on_signals()
    status = 0
    if sys.argv[2:]:
        status = work_as_rank(Run(Path(sys.argv[1])), sys.argv[2:])
    else:
        serve(pretrained=PRETRAINED_FLAG in sys.argv)
    os._exit(status)  # Tearing torch down politely takes half a second.
