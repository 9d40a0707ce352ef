"""The worker: a detached process that trains one run, and its repeats. It reads the run's folder from stdin.

Started by torch's launcher with a folder and devices as its arguments, it is one rank of that run instead.
"""

# ruff: noqa: E402
from imgtui.engine.cores import claim_process

claim_process()  # Before any of the imports below loads NumPy.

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
from imgtui.engine.jobs.ranks import launched_by_torchrun, supervise_ranks, work_as_rank
from imgtui.engine.jobs.turn import wait_for_devices
from imgtui.engine.runs import queue, store
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.standby import LIGHT_FLAG, REFUSED, TAKEN, TIMM_FLAG
from imgtui.engine.runs.state import RunState


def serve(*, with_timm: bool, light: bool) -> None:
    # torch takes seconds to import, and the run is taken and published meanwhile.
    modules = ["imgtui.engine.jobs.train"]
    if with_timm:
        modules.append("imgtui.engine.learn.timm_backbones")
    importing = threading.Thread(target=import_quickly, args=[] if light else modules, daemon=True)
    importing.start()
    request = json.loads(sys.stdin.read() or "null")
    active = _take_run(Run(Path(request["folder"])), waits=request["waits"], light=light) if request else None
    os.chdir("/")  # The user may delete the folder that the run was started from.
    devices: list[str] = []

    def work_on(active: ActiveRun) -> ActiveRun | None:
        """Returns the next seed, if there is one. It keeps the devices."""
        nonlocal devices
        importing.join()
        if not devices:
            devices = wait_for_devices(active, waits=request["waits"])
            import_quickly(*modules)
        devices = _train_and_test(active, devices)
        if not (repeat := store.stage_repeat(active.run, RunState(active.run, epochs=False).settings_to_repeat())):
            return None
        following = ActiveRun(repeat)
        queue.pass_on(active.run, following.run)
        return following

    while active:
        with storage.open_private(active.run.log_file, os.O_APPEND) as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        ended, following = outcome_of(partial(work_on, active), active.run)
        if not following:
            active.end(ended)
            return  # The run stays held until the process is gone, so whoever waits for it leaves none behind.
        active.end(replace(ended, next_run=following.run.id))
        active.release()
        active = following


def _take_run(run: Run, *, waits: bool, light: bool) -> ActiveRun | None:
    try:
        active = ActiveRun(run)
        queue.join(active.run, waits=waits)
        if light:
            active.mark_queued()
    except Exception as error:
        print(f"\n{REFUSED}{json.dumps(explain(error))}", flush=True)
        return None
    print(f"\n{TAKEN}", flush=True)
    return active


def _train_and_test(active: ActiveRun, devices: list[str]) -> list[str]:
    """Returns the devices that it has used."""
    from imgtui.engine.jobs.train import train_and_test
    from imgtui.engine.learn.devices import Device, checked

    if len(devices) > 1:
        supervise_ranks(active, devices)
    else:
        devices = checked(devices, active.run.settings.device, active.note)
        train_and_test(active, Device.named(devices[0]))
    return devices


if __name__ == "__main__":
    os.umask(0o077)
    faulthandler.enable()
    stop_on_signals()
    status = 0
    if launched_by_torchrun() and sys.argv[2:]:
        status = work_as_rank(Run(Path(sys.argv[1])), sys.argv[2:])
    else:
        serve(with_timm=TIMM_FLAG in sys.argv, light=LIGHT_FLAG in sys.argv)
    os._exit(status)  # Tearing torch down politely takes half a second.
