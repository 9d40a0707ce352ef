"""The worker: a detached process that trains one run, and its repeats. It reads the run's folder from stdin.

Started by torch's launcher with a folder and devices as its arguments, it is one rank of that run instead.
"""

import faulthandler
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import ImgtuiError, explain
from imgtui.engine.helper import cores, import_quickly, python_command
from imgtui.engine.runs import events, store
from imgtui.engine.runs.duty import Duty, Reporter, Scribe, Stopped, outcome_of, stop_on_signals
from imgtui.engine.runs.events import Ended, Note
from imgtui.engine.runs.pulse import Heart, is_held
from imgtui.engine.runs.standby import PRETRAINED_FLAG, REFUSED, TAKEN
from imgtui.engine.runs.state import FINISHED, STOPPED
from imgtui.engine.runs.store import Run
from imgtui.engine.runs.testing import own_offer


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
    from imgtui.engine.learn.training import train

    devices = choose_devices(duty.run.asked.device, lambda text: duty.log(Note(text)))
    if len(devices) == 1:
        train(duty, Machine.on(devices[0]))
    else:
        _supervise(duty, devices)
    _test_if_confirmed(duty)
    return [Duty(repeat)] if (repeat := store.stage_repeat(duty.run)) else []


def _test_if_confirmed(duty: Duty) -> None:
    from imgtui.engine.learn.testing import evaluate_test

    if confirmed := duty.run.record.test:
        evaluate_test(own_offer(duty.run, None, duty.progress), confirmed == "reuse", duty.progress)


def _outcome_file(run: Run) -> Path:
    return run.folder / "outcome.json"


def _supervise(duty: Duty, devices: list[str]) -> None:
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
        _test_if_confirmed(duties[0])

    begun(run)
    duties[0].end(ended := outcome_of(lead, run))
    duties[0].release()
    return ended.exit_status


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
