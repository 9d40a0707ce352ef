"""The worker: a detached process that trains one run, and its repeats. It reads the run's folder from stdin.

Started by torch's launcher with a folder and devices as its arguments, it is one rank of that run instead.
"""

import faulthandler
import json
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import explain
from imgtui.engine.helper import import_quickly
from imgtui.engine.ranks import be_a_rank, supervise
from imgtui.engine.runs import store
from imgtui.engine.runs.duty import Duty, outcome_of, stop_on_signals
from imgtui.engine.runs.events import Note
from imgtui.engine.runs.standby import PRETRAINED_FLAG, REFUSED, TAKEN
from imgtui.engine.runs.store import Run


def serve(*, pretrained: bool) -> None:
    modules = ["imgtui.engine.learn.training"] + ["imgtui.engine.learn.pretrained"] * pretrained
    loading = threading.Thread(target=import_quickly, args=modules, daemon=True)
    loading.start()
    if not (job := sys.stdin.read()):
        return
    try:
        duty = Duty(Run(Path(json.loads(job))))
    except Exception as error:
        print(f"\n{REFUSED}{json.dumps(explain(error))}", flush=True)
        return
    print(f"\n{TAKEN}", flush=True)
    os.chdir("/")  # The user may delete the folder that the run was started from.
    while True:
        with storage.open_private(duty.run.log_file, os.O_APPEND) as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        loading.join()
        following: list[Duty] = []
        ended = outcome_of(lambda: following.extend(_carry_out(duty)), duty.run)  # noqa: B023
        duty.end(replace(ended, next=following[0].run.id) if following else ended)
        if not following:
            return  # The run stays held until the process is gone, so whoever waits for it leaves none behind.
        duty.release()
        duty = following[0]


def _carry_out(duty: Duty) -> list[Duty]:
    """Returns the run to go on to, if there is one."""
    from imgtui.engine.learn.devices import Machine, choose_devices
    from imgtui.engine.learn.testing import test_if_confirmed
    from imgtui.engine.learn.training import train

    devices = choose_devices(duty.run.asked.device, lambda text: duty.log(Note(text)))
    if len(devices) == 1:
        train(duty, Machine.on(devices[0]))
    else:
        supervise(duty, devices)
    test_if_confirmed(duty)
    return [Duty(repeat)] if (repeat := store.stage_repeat(duty.run)) else []


if __name__ == "__main__":
    os.umask(0o077)
    faulthandler.enable()
    stop_on_signals()
    status = 0
    if sys.argv[2:]:
        status = be_a_rank(Run(Path(sys.argv[1])), sys.argv[2:])
    else:
        serve(pretrained=PRETRAINED_FLAG in sys.argv)
    os._exit(status)  # Tearing torch down politely takes half a second.
