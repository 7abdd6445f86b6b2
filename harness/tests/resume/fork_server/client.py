"""Stands in for `python`: asks the fork server to run a program, and ends as that program ends.

usage: python -I -S client.py SOCKET [ARGUMENT...]
"""

from __future__ import annotations

import contextlib
import marshal
import os
import signal
import socket
import sys

FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")


def inherited_descriptors() -> list[int]:
    found = []
    for number in map(int, os.listdir("/dev/fd")):
        # The descriptor of the listing itself is closed by now.
        with contextlib.suppress(OSError):
            if os.get_inheritable(number):
                found.append(number)
    return found


def submit(server: socket.socket, address: str, arguments: list[str]) -> bool:
    """Whether the server is there and has accepted the program."""
    descriptors = inherited_descriptors()
    request = marshal.dumps((arguments, dict(os.environ), os.getcwd(), descriptors))
    try:
        server.connect(address)
        socket.send_fds(server, [len(request).to_bytes(4, "little")], descriptors)
        server.sendall(request)
        return server.recv(1) == b"+"
    except OSError:
        return False


def main(address: str, arguments: list[str]) -> None:
    server = socket.socket(socket.AF_UNIX)
    if not submit(server, address, arguments):
        os.execv(sys.executable, [sys.executable, *arguments])
    for name in FORWARDED:
        signal.signal(getattr(signal, name), lambda number, _: server.send(bytes([number])))
    answer = server.recv(16)
    if not answer:
        sys.exit("the fork server ended before the program did")
    status = int(answer)
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
