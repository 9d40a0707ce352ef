"""Most tests' child processes are forked from a server that has imported torch, which saves seconds for each.

`python warm_start.py SOCKET MODULE ARGUMENTS...` stands in for `python -m MODULE ARGUMENTS...`. It hands its streams
and its environment to the server, passes signals on, and ends as the forked process does. A test that is about the
start itself, or about the tree of processes, takes the marker `cold_start`.
"""

import marshal
import os
import select
import signal
import socket
import sys

# Libraries read these as they are imported, so a process that has other values must start cold.
READ_AT_IMPORT = ("HF_", "TRANSFORMERS_", "OMP_", "MKL_", "CUDA_", "PYTHON", "XDG_", "HOME", "TMP")
STARTS_PROCESSES = ("imgtui.engine.helper", "imgtui.engine.runs.standby", "imgtui.engine.jobs.ranks")
IMPORTED = ("imgtui.engine.jobs.train", "imgtui.engine.learn.timm_backbones", "imgtui.tui.cli.dispatch")


def command_through(address):
    """A replacement for imgtui's `python_command`."""
    return lambda module: [sys.executable, "-P", "-S", __file__, address, module]


def stand_in(address, module, *arguments):
    server = socket.socket(socket.AF_UNIX)
    server.connect(address)
    socket.send_fds(server, [b"."], [0, 1, 2])
    server.sendall(marshal.dumps((module, arguments, dict(os.environ), os.getcwd())))  # noqa: PTH109
    answers = server.makefile("rb")
    if not (pid := marshal.load(answers)):
        os.execv(sys.executable, [sys.executable, "-P", "-m", module, *arguments])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.kill(pid, number))
    os.closerange(0, 3)  # Whoever reads the forked process's output must see its end.
    status = marshal.load(answers)
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def serve(address):
    """Until its stdin closes."""
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print(flush=True)

    from imgtui.engine.helper import import_quickly

    import_quickly(*IMPORTED, *STARTS_PROCESSES)
    for name in STARTS_PROCESSES:
        sys.modules[name].python_command = command_through(address)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _start_and_watch(client)
                os._exit(0)


def _start_and_watch(client):
    import threading

    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile("rb") as request:
        module, arguments, environment, folder = marshal.load(request)
    changed = {name for name, _ in environment.items() ^ os.environ.items()}
    if any(name.startswith(READ_AT_IMPORT) for name in changed):
        client.sendall(marshal.dumps(None))
        return
    if not (pid := os.fork()):
        client.close()
        _become(module, arguments, environment, folder, streams)
    for stream in streams:
        os.close(stream)

    def kill_along_with_the_stand_in():
        client.recv(1)
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_along_with_the_stand_in, daemon=True).start()
    client.sendall(marshal.dumps(pid))
    client.sendall(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))


def _become(module, arguments, environment, folder, streams):
    import runpy
    import warnings

    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = [module, *arguments]
    warnings.filterwarnings("ignore", "'.*' found in sys.modules")
    runpy.run_module(module, run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    if len(sys.argv) == 2:
        serve(sys.argv[1])
    else:
        stand_in(*sys.argv[1:])
