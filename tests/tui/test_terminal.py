"""The real program, in a real terminal."""

import getpass
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pexpect
import pyte
import pytest
from driving import IMGTUI, wait_for

from imgtui.engine.runs import store
from imgtui.engine.runs.state import RunState
from imgtui.tui.terminal.replies import QUESTIONS

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")
COLUMNS = 80
ROWS = 24
SECONDS_TO_WAIT = 30
# The first thing that Textual sends when it ends.
BRACKETED_PASTE_OFF = b"\x1b[?2004l"


class Terminal:
    def __init__(self, program, *arguments, **options):
        self.process = pexpect.spawn(
            str(program),
            [str(argument) for argument in arguments],
            dimensions=(ROWS, COLUMNS),
            env=os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"},
            timeout=SECONDS_TO_WAIT,
            **options,
        )
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    def _shows(self, text):
        """The screen is searched only once the program has paused, since it may be half drawn before."""
        try:
            self._stream.feed(self.process.read_nonblocking(size=2**16, timeout=0.05))
        except pexpect.TIMEOUT:
            return text in "".join(self._screen.display)
        except pexpect.EOF:
            assert text in "".join(self._screen.display), self._screen.display
            return True
        return False

    def sees(self, text):
        wait_for(lambda: self._shows(text))

    def types(self, keys, expected):
        self.process.send(keys)
        self.sees(expected)

    def exit_status(self):
        self.process.expect(pexpect.EOF)
        wait_for(lambda: not self.process.isalive(), SECONDS_TO_WAIT)
        return self.process.exitstatus


def test_the_whole_job_by_keyboard(data):
    terminal = Terminal(IMGTUI, data, "--model", "cnn", "--epochs", 3)
    terminal.sees("90 images")
    terminal.types("\r", "Enter starts")
    terminal.types("\r", "Finished")
    terminal.types("4", "locked:")
    terminal.types("t", "Evaluate the")
    terminal.types("y", "18 new images")
    terminal.process.send("q")
    assert terminal.exit_status() == 0


def test_headless_shows_a_bar_and_asks_before_the_test(data):
    terminal = Terminal(IMGTUI, data, "--headless", "--model", "cnn", "--size", 8, "--epochs", 200)
    terminal.process.expect("━".encode())
    assert terminal.exit_status() == 0
    for answer, status in (("\r", 3), ("y\r", 0)):
        terminal = Terminal(IMGTUI, "test", "last")
        terminal.sees("[y/N]")
        terminal.process.send(answer)
        assert terminal.exit_status() == status


def test_the_viewer_exits_when_its_terminal_dies_even_with_sighup_ignored(data):
    terminal = Terminal(IMGTUI, data, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    terminal.sees("90 images")
    terminal.process.ptyproc.fileobj.close()
    assert wait_for(lambda: not terminal.process.isalive(), 15)


def test_a_silent_terminal_gets_blocks_and_a_key_changes_them(data):
    terminal = Terminal(IMGTUI, data)
    terminal.sees("▌")
    terminal.types("P", "half blocks")
    terminal.sees("▀" * 20)
    terminal.process.send("q")
    assert terminal.exit_status() == 0


@pytest.mark.parametrize(
    ("replies", "picture"),
    [("\x1b[6;18;9t\x1b[?63;4c", b"\x1bP0;1q"), ("\x1bP>|kitty(0.26.5)\x1b\\\x1b[?62;c", b"\x1b_Ga=t")],
    ids=["sixel", "kitty"],
)
def test_a_late_reply_brings_true_pixels_which_are_sent_once(data, replies, picture):
    terminal = Terminal(IMGTUI, data)
    terminal.sees("▌")
    terminal.process.send(replies)
    terminal.process.expect_exact(picture)
    terminal.process.send("?")
    terminal.process.expect_exact(b"esc close")
    terminal.process.send("\x03")
    assert terminal.exit_status() == 0
    assert picture not in terminal.process.before
    assert (b"a=d,d=I" in terminal.process.before) == ("kitty" in replies)


def test_a_terminal_that_tells_its_name_gets_pictures_in_full_colour(data, monkeypatch):
    monkeypatch.delenv("COLORTERM", raising=False)
    terminal = Terminal(IMGTUI, data)
    terminal.process.expect_exact("▌".encode())
    assert b"38;2;" not in terminal.process.before
    terminal.process.send("\x1bP>|VTE(7600)\x1b\\\x1b[?61;1c")
    terminal.process.expect_exact(b"38;2;")
    terminal.process.send("q")
    assert terminal.exit_status() == 0


@pytest.mark.parametrize(
    ("version", "features", "method"),
    [("3.6a", "RGB,sixel", "in quarter"), ("3.6a", "RGB", "in half"), ("3.4", "RGB,sixel", "in half")],
)
def test_tmux_gets_sixel_only_if_it_can_show_it(data, tmp_path, monkeypatch, version, features, method):
    """P goes from Sixel to quarter blocks, and from those to half blocks."""
    (tmp_path / "tmux").write_text(f"#!/bin/sh\necho {features}\n")
    (tmp_path / "tmux").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("TMUX", "a session")
    terminal = Terminal(IMGTUI, data)
    terminal.sees("▌")
    terminal.process.send(f"\x1bP>|tmux {version}\x1b\\\x1b[6;18;9t\x1b[?1;2;4c")
    terminal.types("2", "Enter starts")
    terminal.types("P", method)
    terminal.process.send("q")
    assert terminal.exit_status() == 0


def test_a_reply_that_comes_after_quitting_does_not_reach_the_shell(data):
    terminal = Terminal("sh", "-c", f"{shlex.quote(IMGTUI)} {shlex.quote(str(data))}; echo over; read x; echo got:$x.")
    terminal.process.expect_exact(QUESTIONS.encode())
    terminal.process.send("\x03")
    terminal.process.expect_exact(BRACKETED_PASTE_OFF)
    time.sleep(0.3)  # The link's delay.
    terminal.process.send("\x1b[?63;4c")
    terminal.process.expect_exact(b"over")
    terminal.process.send("typed\r")
    terminal.process.expect(rb"got:(.*)\.")
    assert terminal.process.match[1] == b"typed"


def test_an_x10_click_far_to_the_right_is_ignored(data):
    terminal = Terminal(IMGTUI, data)
    terminal.sees("90 images")
    terminal.types(b"\x1b[M " + bytes([32 + 120, ord("q")]) + b"2", "Enter starts")
    terminal.process.send("q")
    assert terminal.exit_status() == 0


def test_a_crash_while_reading_keys_exits_with_1(data):
    program = (
        "from imgtui.tui.terminal.replies import InputReader; del InputReader.read\n"
        "from imgtui.tui.cli.main import main; main()"
    )
    terminal = Terminal(sys.executable, "-c", program, data)
    terminal.sees("90 images")
    terminal.process.send("2")
    assert terminal.exit_status() == 1


@pytest.mark.parametrize(
    ("variable", "value", "sentence"),
    [("PYTHONIOENCODING", "latin-1", b"needs UTF-8"), ("IMGTUI_PICTURES", "png", b"Use auto, kitty, sixel")],
)
def test_an_environment_that_cannot_work_gets_one_sentence(data, monkeypatch, variable, value, sentence):
    monkeypatch.setenv(variable, value)
    terminal = Terminal(IMGTUI, data)
    assert terminal.exit_status() == 2
    (line,) = terminal.process.before.splitlines()
    assert sentence in line


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def start_sshd(folder, port):
    is_root = os.geteuid() == 0
    if is_root:
        Path("/run/sshd").mkdir(exist_ok=True)
    config = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {folder}/host",
        f"AuthorizedKeysFile {folder}/user.pub",
        "PidFile none",
        "StrictModes no",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "UsePAM yes" if is_root else "UsePAM no",
    ]
    (folder / "sshd_config").write_text("\n".join(config) + "\n")
    return subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd_config"], stderr=subprocess.PIPE)


@pytest.fixture
def ssh(tmp_path, home):
    """The start of a command that logs in to a server of the test's own, on loopback."""
    if not SSHD or not shutil.which("ssh"):
        pytest.skip("needs OpenSSH: apt-get install openssh-server openssh-client")
    for key in ("host", "user"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key]
        subprocess.run(keygen, check=True, timeout=SECONDS_TO_WAIT)
    port = free_port()
    host_key = (tmp_path / "host.pub").read_text()
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {host_key}")

    login = ["ssh", "-t", "-F", "none", "-p", port]
    login += ["-o", f"UserKnownHostsFile={tmp_path}/known"]
    login += ["-o", "IdentitiesOnly=yes", "-i", tmp_path / "user"]
    login.append(f"{getpass.getuser()}@127.0.0.1")
    environment = f"env IMGTUI_HOME={shlex.quote(str(home))} LANG=C.UTF-8 OMP_NUM_THREADS=1"
    if "PYTHONPATH" in os.environ:  # The login must run the code under test.
        environment += f" PYTHONPATH={shlex.quote(os.environ['PYTHONPATH'])}"

    server = start_sshd(tmp_path, port)
    try:
        has_spoken, _, _ = select.select([server.stderr], [], [], SECONDS_TO_WAIT)
        assert has_spoken, "sshd did not start"
        assert b"listening" in server.stderr.readline()
        yield [*login, environment, shlex.quote(IMGTUI)]
    finally:
        server.terminate()
        server.wait(SECONDS_TO_WAIT)


def test_a_run_survives_a_dropped_ssh_connection(data, ssh):
    first = Terminal(*ssh, shlex.quote(str(data)), "--model cnn --size 8 --epochs 400")
    first.sees("90 images")
    first.types("2", "Enter starts")
    first.types("\r", "img/s")
    run = store.find_run("last")
    pid = RunState(run).pid
    # Held still, so that it cannot finish before the second login on a fast machine.
    os.kill(pid, signal.SIGSTOP)
    first.process.kill(signal.SIGKILL)
    second = Terminal(*ssh)
    second.sees("● live")
    second.types("\r", "x stop")
    os.kill(pid, signal.SIGCONT)
    second.sees("row 400 of 400")
    second.sees("Finished")
    second.process.send("q")
    assert second.exit_status() == 0
    assert RunState(run).status == "finished"
