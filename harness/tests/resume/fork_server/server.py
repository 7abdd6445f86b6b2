"""Imports PyTorch once, then forks for each run of a stand-in interpreter.

usage: python - CLIENT_PY [MORE_MODULES...] < server.py

When it is ready it prints the path of the stand-in, which can be used in place of `python`. It ends
when nothing reads its output any more. It is read from standard input so that its frames have no
file name: the probe would treat a file as the user's code.

Options other than -u, -c and -m, and variables that are read at start-up, go to the real
interpreter. So do multiprocessing's `spawn` workers. A forked program still differs from a fresh
one in these ways:

- PyTorch is imported before `sitecustomize` runs, even if the program does not use it.
- All programs have one hash seed and one memory layout, so a set has the same order in each run.
- Its parent is the server, and what it leaves running in its process group ends with it.
- After its last line, exit handlers run and files are flushed, but objects are not deleted.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import gc
import importlib
import io
import marshal
import os
import runpy
import select
import shlex
import shutil
import signal
import site
import socket
import sys
import tempfile
import threading
import types
from typing import Any, NamedTuple, NoReturn

PRELOADED = (
    # It notes `sys.executable` when it is imported, and so starts the real interpreter.
    "multiprocessing.spawn",
    "numpy.random",
    "torch",
    "torch._dynamo",
    "torch.distributed.checkpoint.state_dict",
    "torch.distributed.fsdp",
    "torch.distributed.launcher.api",
)

# The prefixes of the variables that Python or a preloaded library reads only when it starts.
READ_AT_START = (
    *("PYTHON", "LANG", "LC_", "LD_", "DYLD_", "MALLOC_", "NPY_", "NUMPY_", "OPENBLAS_"),
    *("TORCH_", "TORCHDYNAMO_", "PYTORCH_", "ATEN_", "CUDA_", "KMP_", "MKL_", "OMP_"),
)
# Lightning and transformers read these when they are imported.
READ_BY_MORE_MODULES = ("RANK", "LOCAL_RANK", "HF_", "TRANSFORMERS_")
FREE_TO_DIFFER = (
    "PYTHONPATH",
    "PYTHONUNBUFFERED",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING",
    "TORCH_PYTHON",
)

# The most that Linux passes in one message.
MAX_DESCRIPTORS = 253


class Request(NamedTuple):
    arguments: list[str]
    environment: dict[str, str]
    folder: str
    # From the number that the program expects to the number that it has here.
    descriptors: dict[int, int]

    @property
    def program(self) -> list[str]:
        return self.arguments[1:] if self.arguments[:1] == ["-u"] else self.arguments


def receive(client: socket.socket) -> Request:
    size, received, _, _ = socket.recv_fds(client, 4, MAX_DESCRIPTORS)
    body = client.recv(int.from_bytes(size, "little"), socket.MSG_WAITALL)
    arguments, environment, folder, numbers = marshal.loads(body)
    return Request(arguments, environment, folder, dict(zip(numbers, received)))


def reason_to_refuse(request: Request, own: dict[str, str], fixed: tuple[str, ...]) -> str | None:
    """`own` is the server's environment, in which the variables that start with `fixed` count."""
    for name in sorted({*own, *request.environment}.difference(FREE_TO_DIFFER)):
        if name.startswith(fixed) and own.get(name) != request.environment.get(name):
            return f"{name} is different"
    if not {0, 1, 2} <= set(request.descriptors):
        return "a standard stream is closed"
    first, *rest = request.program or [""]
    if (first in ("-c", "-m") and rest) or os.path.isfile(os.path.join(request.folder, first)):
        return None
    return f"{first!r} is not a script, -c or -m"


def supervise(client: socket.socket, pid: int) -> NoReturn:
    """Passes signals to the program, and its exit status to the client."""

    def forward_signals() -> None:
        with contextlib.suppress(OSError):
            while number := client.recv(1):
                os.kill(pid, number[0])
        # The client has been killed.
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=forward_signals, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(OSError):
        client.sendall(str(status).encode())
    os._exit(0)


def serve(folder: str, own: dict[str, str], fixed: tuple[str, ...]) -> Request:
    """Returns only in a forked process, which is to run the request."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.path.join(folder, "socket"))
    listener.listen()
    events = select.poll()
    events.register(listener, select.POLLIN)
    events.register(sys.stdout, select.POLLHUP)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print(os.path.join(folder, "python"), flush=True)
    while True:
        if sys.stdout.fileno() in dict(events.poll()):
            shutil.rmtree(folder)
            os._exit(0)
        client, _ = listener.accept()
        if os.fork() == 0:
            break
        client.close()

    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request = receive(client)
    if reason := reason_to_refuse(request, own, fixed):
        print(f"fork server: the real interpreter runs this program: {reason}", file=sys.stderr)
        os._exit(0)
    client.sendall(b"+")
    if pid := os.fork():
        for descriptor in request.descriptors.values():
            os.close(descriptor)
        supervise(client, pid)
    client.close()
    return request


def take_descriptors(descriptors: dict[int, int]) -> None:
    """Moves them all out of the way first, as one may have the number that another needs."""
    free = max(descriptors) + 1
    moved = {number: fcntl.fcntl(old, fcntl.F_DUPFD, free) for number, old in descriptors.items()}
    for old in descriptors.values():
        os.close(old)
    for number, temporary in moved.items():
        os.dup2(temporary, number)
        os.close(temporary)


def open_streams(unbuffered: bool) -> None:
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        raw: Any = io.FileIO(number, "w" if number else "r", closefd=False)
        if number == 0:
            raw = io.BufferedReader(raw)
        elif not unbuffered:
            raw = io.BufferedWriter(raw)
        by_line = not unbuffered and (number == 2 or raw.isatty())
        stream = io.TextIOWrapper(raw, old.encoding, old.errors, "\n", by_line, unbuffered)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def become_fresh_interpreter(request: Request) -> None:
    os.setsid()
    os.chdir(request.folder)
    os.environ.clear()
    os.environ.update(request.environment)
    take_descriptors(request.descriptors)
    open_streams(request.arguments[0] == "-u" or bool(os.environ.get("PYTHONUNBUFFERED")))
    # A server that a shell started in the background ignores these.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    tempfile.tempdir = None

    # Python's own generator takes a new seed at each fork.
    sys.modules["numpy.random"].seed()
    sys.modules["torch"].default_generator.seed()

    sys.modules["__main__"] = types.ModuleType("__main__")
    if search_path := os.environ.get("PYTHONPATH"):
        sys.path[:0] = map(os.path.abspath, search_path.split(os.pathsep))
    sys.modules.pop("sitecustomize", None)
    importlib.invalidate_caches()


def run(program: list[str]) -> None:
    first, *rest = program
    scope = vars(sys.modules["__main__"])
    sys.argv = [first, *rest[1:]] if first in ("-c", "-m") else program
    site.execsitecustomize()
    if first == "-c":
        sys.path.insert(0, "")
        exec(compile(rest[0], "<string>", "exec", dont_inherit=True), scope)
    elif first == "-m":
        sys.path.insert(0, os.getcwd())
        # The function that the interpreter itself calls for -m.
        runpy._run_module_as_main(rest[0])  # type: ignore[attr-defined]
    else:
        path = scope["__file__"] = os.path.join(os.getcwd(), first)
        sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
        exec(code, scope)


def exit_early(finished: threading.Event) -> None:
    """Skips the unloading of PyTorch, which would take most of the time of a short run."""
    if finished.is_set():
        files = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
        for thing in gc.get_objects():
            if issubclass(type(thing), files):
                with contextlib.suppress(OSError, ValueError):
                    thing.flush()
        os._exit(0)


def write_stand_in(folder: str, client: str) -> str:
    path = os.path.join(folder, "python")
    command = [sys.executable, "-I", "-S", os.path.abspath(client), os.path.join(folder, "socket")]
    with open(path, "w", encoding="utf-8") as file:
        file.write(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    os.chmod(path, 0o755)
    return path


def main(client: str, *more_modules: str) -> None:
    if "PYTHONPATH" in os.environ or "PYTHONHASHSEED" in os.environ:
        sys.exit("start the fork server without PYTHONPATH and PYTHONHASHSEED")
    own = dict(os.environ)
    # The first exit handler to be registered is the last to run.
    finished = threading.Event()
    atexit.register(exit_early, finished)
    sys.path.remove("")
    for name in (*PRELOADED, *more_modules):
        importlib.import_module(name)
    # A collection in the fork would write to every object, and so copy every page.
    gc.freeze()

    folder = tempfile.mkdtemp(prefix="fork-server-")
    stand_in = write_stand_in(folder, client)
    request = serve(folder, own, READ_AT_START + (READ_BY_MORE_MODULES if more_modules else ()))
    become_fresh_interpreter(request)
    sys.executable = stand_in
    run(request.program)
    finished.set()


if __name__ == "__main__":
    main(*sys.argv[1:])
