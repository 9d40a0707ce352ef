"""A worker that is started before its run exists, so that it imports torch while the dataset is being read."""

import json
import subprocess
import threading
from pathlib import Path

from imgtui.engine.errors import ImgtuiError, InputError
from imgtui.engine.helper import python_command

WORKER_MODULE = "imgtui.engine.jobs.worker"
# The worker's two answers.
TAKEN, REFUSED = "imgtui: taken", "imgtui: refused: "
TIMM_FLAG, LIGHT_FLAG = "--timm", "--light"


class Standby:
    def __init__(self, *, with_timm: bool = False, light: bool = False) -> None:
        """A `light` one imports nothing until its run's turn comes."""
        command = python_command(WORKER_MODULE)
        if with_timm:
            command.append(TIMM_FLAG)
        if light:
            command.append(LIGHT_FLAG)
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            text=True,
            errors="replace",
        )
        self._taken = False
        threading.Thread(target=self._process.wait, daemon=True).start()

    @property
    def waiting(self) -> bool:
        return not self._taken and self._process.returncode is None

    def take(self, folder: Path, *, waits: bool) -> None:
        """Hand over a run, and wait until the worker holds it. One that `waits` joins the queue."""
        self._taken = True
        try:
            self._hand_over({"folder": str(folder), "waits": waits})
        except KeyboardInterrupt:
            self._process.terminate()
            self._process.wait()
            raise

    def _hand_over(self, request: dict[str, object]) -> None:
        assert self._process.stdin and self._process.stdout
        try:
            with self._process.stdin as job:
                job.write(json.dumps(request))
        except BrokenPipeError:
            pass
        last = ""
        with self._process.stdout as answers:
            for last in map(str.strip, answers):
                if last == TAKEN:
                    return
                if last.startswith(REFUSED):
                    raise InputError(json.loads(last.removeprefix(REFUSED)))
        raise ImgtuiError(f"The worker could not start: {last or 'it was killed'}. Check that `import torch` works.")

    def dismiss(self) -> None:
        if self.waiting:
            self._process.kill()
