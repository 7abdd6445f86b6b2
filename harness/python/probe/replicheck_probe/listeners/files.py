"""Noticing saves by their files, whichever library or program writes them."""

from __future__ import annotations

import contextlib
import glob
import os
from collections import deque
from typing import Any

from ..listener import Listener
from ..run import Run
from ..savers import Save

# A script may keep thousands of checkpoints. At each pass, so many of the newest are looked at,
# and so many of the others in turn.
NEWEST, IN_TURN = 16, 8


class Files(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.known: dict[str, tuple[int, int]] = {}
        # Of what the pattern has matched. The last to be written comes first.
        self.newest: deque[str] = deque(maxlen=NEWEST)
        self.turns: deque[str] = deque()
        self.matched: set[str] = set()
        # The paths that saves were given since the last pass.
        self.targets: deque[str] = deque(maxlen=64)

    def before_save(self, save: Save) -> None:
        if path := save.path():
            self.targets.append(path)

    def before_backward(self, losses: Any) -> None:
        matches = set(glob.glob(self.run.plan.checkpoint))
        new = sorted(matches - self.matched)
        self.turns.extend(new)
        self.matched.update(new)
        due = {*new, *self.newest}
        for _ in range(min(IN_TURN, len(self.turns))):
            due.add(self.turns[0])
            self.turns.rotate(-1)
        while self.targets:
            path = self.targets.popleft()
            due.update(one for one in matches if (path + os.sep).startswith(one + os.sep))
        changed = [change for match in sorted(due & matches) for change in self._changed(match)]
        if changed:
            self.run.journal.write("files", changed=changed)

    def _changed(self, match: str) -> list[dict[str, Any]]:
        """Its files that are new, or have been written, since the last call."""
        changes = []
        below = [os.path.join(top, name) for top, _, names in os.walk(match) for name in names]
        for path in below if os.path.isdir(match) else [match]:
            # Another rank may be replacing it.
            with contextlib.suppress(OSError):
                facts = os.stat(path)
                size, written = facts.st_size, facts.st_mtime_ns
                if self.known.get(path) != (size, written):
                    self.known[path] = (size, written)
                    changes.append({"root": match, "path": path, "size": size, "written": written})
        if changes:
            with contextlib.suppress(ValueError):
                self.newest.remove(match)
            self.newest.appendleft(match)
        return changes
