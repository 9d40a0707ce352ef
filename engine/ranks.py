"""A run on several devices: one process each, started by our worker or by the user's own torchrun."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import ImgtuiError
from imgtui.engine.helper import cores, python_command
from imgtui.engine.runs import events
from imgtui.engine.runs.duty import Duty, Reporter, Scribe, Stopped, outcome_of, stop_on_signals
from imgtui.engine.runs.events import Ended
from imgtui.engine.runs.pulse import Heart, is_held
from imgtui.engine.runs.state import FINISHED, STOPPED
from imgtui.engine.runs.store import Run


def _outcome_file(run: Run) -> Path:
    return run.folder / "outcome.json"


def supervise(duty: Duty, devices: list[str]) -> None:
    """Run one rank per device under torch's launcher. The first rank writes the log and the pulse meanwhile."""
    run, launcher = duty.run, python_command("torch.distributed.run")
    launcher += ["--nnodes=1", f"--nproc-per-node={len(devices)}", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launcher += ["--local-addr=127.0.0.1", "--no-python", *python_command("imgtui.engine.worker"), str(run.folder)]
    _outcome_file(run).unlink(missing_ok=True)
    duty.heart.stop()
    threads = {"OMP_NUM_THREADS": str(max(1, cores() // len(devices)))}
    ranks = subprocess.Popen([*launcher, *devices], stdin=subprocess.DEVNULL, env=threads | dict(os.environ))
    while ranks.poll() is None:
        if duty.wants_stop():
            run.stop_file.touch(0o600)
        time.sleep(0.1)
    duty.heart = Heart(run.pulse_file)
    ended = events.decode(_outcome_file(run).read_bytes()) if _outcome_file(run).exists() else None
    _outcome_file(run).unlink(missing_ok=True)
    if not isinstance(ended, Ended) or (ranks.returncode and ended.state == FINISHED):
        raise ImgtuiError(
            f"One of the {len(devices)} training processes died (see {run.log_file}). "
            f"`imgtui resume {run.id}` goes on from the last checkpoint."
        )
    if ended.state == STOPPED:
        raise Stopped
    if ended.state != FINISHED:
        error = ImgtuiError(ended.error)
        error.exit_status = ended.exit_status
        raise error


def be_a_rank(run: Run, devices: list[str]) -> int:
    from imgtui.engine.learn.devices import Machine
    from imgtui.engine.learn.training import train

    def end_with_the_supervisor() -> None:
        while is_held(run):
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=end_with_the_supervisor, daemon=True).start()
    machine = Machine.in_a_crew(devices[int(os.environ["LOCAL_RANK"])])
    ended = outcome_of(lambda: train(Scribe(run) if machine.crew.leads else Reporter(run), machine), run)
    if machine.crew.leads:
        with storage.replacing(_outcome_file(run)) as file:
            file.write(events.encode(ended))
    elif ended.error:
        time.sleep(1)  # The launcher ends every rank once one fails, and the first has yet to tell why.
    return int(bool(ended.error))


def launched_by_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def train_under_torchrun(device: str | None, obtain: Callable[[], Run], begun: Callable[[Run], None]) -> int:
    """Be one of the ranks that the user's own torchrun started. The first calls `obtain`, and then `begun`."""
    from imgtui.engine.learn.devices import Machine, device_of_rank
    from imgtui.engine.learn.testing import test_if_confirmed
    from imgtui.engine.learn.training import train

    stop_on_signals()
    machine, duties = Machine.in_a_crew(device_of_rank(device)), []

    def take_the_run() -> Run:
        duties.append(Duty(obtain()))
        return duties[0].run

    run = machine.crew.from_the_leader(take_the_run)
    if not duties:
        return outcome_of(lambda: train(Reporter(run), machine), run).exit_status

    def lead() -> None:
        train(duties[0], machine)
        test_if_confirmed(duties[0])

    begun(run)
    duties[0].end(ended := outcome_of(lead, run))
    duties[0].release()
    return ended.exit_status
