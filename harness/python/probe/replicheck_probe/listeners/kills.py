"""Ends a run at one point of a save, as a kill would. Only the `crash` check asks for it."""

from __future__ import annotations

import contextlib
import glob
import os
import signal
import sys
from typing import Any

from ..listener import Listener
from ..run import Run
from ..savers import Save

# Audit events that change a folder, with the place of the path among their arguments.
_CHANGES = {
    "os.rename": ("renamed a file to", 1),
    "os.link": ("linked", 1),
    "os.symlink": ("linked", 1),
    "os.remove": ("removed", 0),
    "shutil.rmtree": ("removed", 0),
}


class Kills(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # launch/kill.rs describes its fields.
        self.kill: dict[str, Any] = run.plan.kill or {}
        # The one that may be killed. A loader's workers inherit the audit hook.
        self.process: int | None = None
        self.files: list[tuple[int, int] | None] | None = None
        self.has_checkpoint = False
        self.own_limits: tuple[int, int] | None = None

    def before_backward(self, losses: Any) -> None:
        if self.kill and self.run.passes == self.kill["from_pass"]:
            self.process = os.getpid()
            # A kill gives no time to save, or to clean up.
            with contextlib.suppress(ValueError):
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            sys.addaudithook(self._audit)

    def before_save(self, save: Save) -> None:
        # Compiled code opens its files with no audit event.
        if self.process is not None and save.opens_file():
            self._before("wrote", save.target)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        try:
            if event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._before("appended to" if arguments[2] & os.O_APPEND else "wrote", arguments[0])
            elif event in _CHANGES:
                action, place = _CHANGES[event]
                self._before(action, arguments[place])
        except Exception as error:
            self.run.journal.failure(error)

    def _before(self, action: str, target: Any) -> None:
        if os.getpid() != self.process or isinstance(target, int):
            return
        path, out = os.path.realpath(os.fsdecode(target)), os.path.realpath(self.kill["out"])
        if path == os.devnull or path.startswith(os.path.realpath(self.run.journal.folder)):
            return
        if not path.startswith(out + os.sep):
            self._lift_limit()
            return
        # The first save may be in the background, and later than it was in the straight run.
        self.has_checkpoint = self.has_checkpoint or bool(glob.glob(self.run.plan.checkpoint))
        if action == "appended to" or not self.has_checkpoint:
            return
        name, point = os.path.relpath(path, out), self.kill["point"]
        self._mark("kill-was-ready", "")
        if point == "in_file" and action == "wrote":
            self._lift_limit()
            if name.split(os.sep)[0] not in self.kill["spared"]:
                self._mark("killed-if-dead", f"in the middle of writing `{name}`")
                self._limit(self.kill["bytes"])
        elif self._has_reached(point, action, name):
            journal = self.run.journal
            who = f"rank {journal.rank}" if journal.ranks > 1 else "it"
            self._mark("killed", f"just before {who} {action} `{name}`")
            journal.halt()

    def _has_reached(self, point: str, action: str, name: str) -> bool:
        if point == "after_first_change":
            files = [_version(path) for path in self.kill["files"]]
            self.files = self.files or files
            return files != self.files
        if point == "between_ranks":
            return self.run.journal.rank > 0 and action == "wrote"
        return point == "before_file" and self.kill["name"] in name

    def _mark(self, name: str, text: str) -> None:
        path = os.path.join(self.run.journal.folder, name)
        with open(f"{path}.{os.getpid()}", "w", encoding="utf-8", errors="replace") as file:
            file.write(text)
        os.replace(file.name, path)

    def _limit(self, size: int) -> None:
        """The system kills the process as soon as it writes beyond this size of any file."""
        import resource

        self.run.journal.flush()
        self.run.journal.path = os.devnull
        self.own_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, self.own_limits[1]))

    def _lift_limit(self) -> None:
        if self.own_limits is not None:
            import resource

            resource.setrlimit(resource.RLIMIT_FSIZE, self.own_limits)
            self.own_limits = None


def _version(path: str) -> tuple[int, int] | None:
    try:
        facts = os.stat(path)
    except OSError:
        return None
    return facts.st_size, facts.st_mtime_ns
