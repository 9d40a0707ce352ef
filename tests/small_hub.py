"""A model hub of the tests' own."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from huggingface_hub import constants

from imgtui.engine.learn import hub

WEIGHTS = bytes(range(256)) * 40
# A stalled request ends by itself after this long, should the test fail to end it.
STALL_SECONDS = 60


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {"model.safetensors": WEIGHTS}
        self.requested = []
        # These are given first, one to a request, in place of the right ones.
        self.statuses = []
        self.bodies = []
        # The HTTP method that gets no answer.
        self.silent_on = None
        self.stalled = threading.Event()
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        served = self.server
        served.requested.append(self.path)
        if served.silent_on == self.command:
            served.stalled.set()
            served.closing.wait(STALL_SECONDS)
            self.send_error(403)
            return
        content = served.files.get(Path(self.path).name)
        status = 200 if content else 404
        if served.statuses:
            status = served.statuses.pop(0)
        self.send_response(status)
        self.send_header("X-Repo-Commit", "a" * 40)
        if status == 200:
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
        elif not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if status == 200 and self.command == "GET":
            self.wfile.write(served.bodies.pop(0) if served.bodies else content)

    do_HEAD = answer
    do_GET = answer

    def log_message(self, *_):
        pass


@contextmanager
def serving(tmp_path, monkeypatch):
    with Hub() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(hub, "PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
