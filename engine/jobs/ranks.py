"""A run on several devices: one process each, started by our worker or by the user's own torchrun."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import ImgtuiError, Stopped
from imgtui.engine.helper import python_command, usable_cores
from imgtui.engine.jobs.active_run import ActiveRun, LeaderLogger, RunLogger, outcome_of, stop_on_signals
from imgtui.engine.runs import events
from imgtui.engine.runs.events import Ended
from imgtui.engine.runs.heartbeat import Heartbeat
from imgtui.engine.runs.lock import is_held
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.standby import WORKER_MODULE
from imgtui.engine.runs.state import FINISHED, STOPPED


def supervise_ranks(active: ActiveRun, devices: list[str]) -> None:
    """Run one rank per device under torch's launcher. The first rank writes the log and the heartbeat meanwhile."""
    run, outcome_file = active.run, _outcome_file(active.run)
    outcome_file.unlink(missing_ok=True)
    active.heartbeat.stop()
    environment = {"OMP_NUM_THREADS": str(max(1, usable_cores() // len(devices))), **os.environ}
    launcher = subprocess.Popen(_launch_command(run, devices), stdin=subprocess.DEVNULL, env=environment)
    while launcher.poll() is None:
        if active.wants_stop():
            run.stop_file.touch(0o600)
        time.sleep(0.1)
    active.heartbeat = Heartbeat(run)

    ended = events.decode(outcome_file.read_bytes()) if outcome_file.exists() else None
    outcome_file.unlink(missing_ok=True)
    if not isinstance(ended, Ended) or (launcher.returncode and ended.status == FINISHED):
        raise ImgtuiError(
            f"One of the {len(devices)} training processes died (see {run.log_file}). "
            f"`imgtui resume {run.id}` goes on from the last checkpoint."
        )
    if ended.status == STOPPED:
        raise Stopped
    if ended.status != FINISHED:
        error = ImgtuiError(ended.error)
        error.exit_status = ended.exit_status
        raise error


def work_as_rank(run: Run, devices: list[str]) -> int:
    """Be one of the ranks that `supervise_ranks` started. Returns the exit status."""
    from imgtui.engine.jobs.train import train_run
    from imgtui.engine.learn.devices import Device

    def end_with_the_supervisor() -> None:
        while is_held(run):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_the_supervisor, daemon=True).start()
    device = Device.of_rank(devices[int(os.environ["LOCAL_RANK"])])
    logger_class = LeaderLogger if device.group.is_leader else RunLogger
    ended, _ = outcome_of(lambda: train_run(logger_class(run), device), run)
    if device.group.is_leader:
        with storage.replacing(_outcome_file(run)) as file:
            file.write(events.encode(ended))
    elif ended.error:
        time.sleep(1)  # The launcher ends every rank once one fails, and the first has yet to tell why.
    return 1 if ended.error else 0


def launched_by_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def train_under_torchrun(wanted_device: str | None, get_run: Callable[[], Run], on_start: Callable[[Run], None]) -> int:
    """Be one of the ranks that the user's own torchrun started. The first calls `get_run`, and then `on_start`."""
    from imgtui.engine.jobs.train import evaluate_if_confirmed, train_run
    from imgtui.engine.learn.devices import Device, device_of_rank

    stop_on_signals()
    device = Device.of_rank(device_of_rank(wanted_device))
    with device.group.leader_first():
        active = ActiveRun(get_run()) if device.group.is_leader else None
    run = device.group.broadcast(active.run if active else None)
    if not active:
        ended, _ = outcome_of(partial(train_run, RunLogger(run), device), run)
        return ended.exit_status

    def train_and_test() -> None:
        train_run(active, device)
        evaluate_if_confirmed(active)

    on_start(run)
    ended, _ = outcome_of(train_and_test, run)
    active.end(ended)
    active.release()
    return ended.exit_status


def _outcome_file(run: Run) -> Path:
    return run.folder / "outcome.json"


def _launch_command(run: Run, devices: list[str]) -> list[str]:
    return [
        *python_command("torch.distributed.run"),
        "--nnodes=1",
        f"--nproc-per-node={len(devices)}",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        "--no-python",
        *python_command(WORKER_MODULE),
        str(run.folder),
        *devices,
    ]
