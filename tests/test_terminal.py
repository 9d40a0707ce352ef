"""The real program, in a real terminal."""

import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pexpect
import pyte
import pytest
from driving import IMGTUI, wait_for

from imgtui.engine.runs import store
from imgtui.engine.runs.state import RunState

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")


class Terminal:
    def __init__(self, *words, **options):
        environment = os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self.process = pexpect.spawn(
            str(words[0]), list(map(str, words[1:])), dimensions=(24, 80), env=environment, **options
        )
        self._screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)

    def _shows(self, text):
        try:
            self._stream.feed(self.process.read_nonblocking(2**16, 0.05))
        except pexpect.TIMEOUT:
            return text in "".join(self._screen.display)
        except pexpect.EOF:
            assert text in "".join(self._screen.display), self._screen.display
            return True

    def types(self, keys, expected):
        self.process.send(keys)
        wait_for(lambda: self._shows(expected))

    def status(self):
        self.process.expect(pexpect.EOF)
        return self.process.wait()


def test_the_whole_job_by_keyboard(data):
    terminal = Terminal(IMGTUI, data, "--model", "cnn", "--epochs", 3)
    for keys, expected in [
        ("", "90 images"),
        ("\r", "Enter starts"),
        ("\r", "Finished"),
        ("4", "locked:"),
        ("t", "Evaluate the"),
        ("y", "18 new images"),
    ]:
        terminal.types(keys, expected)
    terminal.process.send("q")
    assert terminal.status() == 0


def test_headless_shows_a_bar_and_asks_before_the_test(data):
    terminal = Terminal(IMGTUI, data, "--headless", "--model", "cnn", "--epochs", 200)
    terminal.process.expect("━".encode())
    assert terminal.status() == 0
    for answer, status in (("\r", 3), ("y\r", 0)):
        terminal = Terminal(IMGTUI, "test", "last")
        terminal.types("", "[y/N]")
        terminal.process.send(answer)
        assert terminal.status() == status


def test_the_viewer_exits_when_its_terminal_dies_even_with_sighup_ignored(data):
    terminal = Terminal(IMGTUI, data, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    terminal.types("", "90 images")
    terminal.process.ptyproc.fileobj.close()
    assert wait_for(lambda: not terminal.process.isalive(), 15)


@pytest.fixture
def ssh(tmp_path, home):
    """The start of a command that logs in to a server of the test's own, on loopback."""
    if not SSHD or not shutil.which("ssh"):
        pytest.skip("needs OpenSSH: apt-get install openssh-server openssh-client")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        f"UsePAM {'no' if os.geteuid() else 'yes'}\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    server = subprocess.Popen([SSHD, "-D", "-e", "-f", tmp_path / "sshd_config"], stderr=subprocess.PIPE)
    assert b"listening" in server.stderr.readline()
    options = [
        "-F",
        "none",
        "-o",
        f"UserKnownHostsFile={tmp_path}/known",
        "-o",
        "IdentitiesOnly=yes",
        "-i",
        tmp_path / "user",
    ]
    environment = f"env IMGTUI_HOME={shlex.quote(str(home))} LANG=C.UTF-8 OMP_NUM_THREADS=1"
    yield ["ssh", "-t", *options, "-p", port, f"{getpass.getuser()}@127.0.0.1", environment, shlex.quote(IMGTUI)]
    server.terminate()
    server.wait()


def test_a_run_survives_a_dropped_ssh_connection(data, ssh):
    first = Terminal(*ssh, shlex.quote(str(data)), "--model cnn --epochs 400")
    for keys, expected in [("", "90 images"), ("2", "Enter starts"), ("\r", "img/s")]:
        first.types(keys, expected)
    run = store.find_run("last")
    pid = RunState(run).pid
    # Held still, so that it cannot finish before the second login on a fast machine.
    os.kill(pid, signal.SIGSTOP)
    first.process.kill(signal.SIGKILL)
    second = Terminal(*ssh)
    second.types("", "● live")
    second.types("\r", "x stop")
    os.kill(pid, signal.SIGCONT)
    second.types("", "row 400 of 400")
    second.types("", "Finished")
    second.process.send("q")
    assert (second.status(), RunState(run).status) == (0, "finished")
