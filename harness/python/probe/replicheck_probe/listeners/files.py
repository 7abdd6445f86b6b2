"""Noticing saves by their files, whichever library or program writes them."""

from __future__ import annotations

import contextlib
import glob
import os
from typing import Any

from ..listener import Listener
from ..run import Run


class Files(Listener):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.known: dict[str, tuple[int, int]] = {}

    def before_backward(self, losses: Any) -> None:
        if changed := self._changed():
            self.run.journal.write("files", changed=changed)

    def _changed(self) -> list[dict[str, Any]]:
        """The checkpoint's files that are new, or have been written, since the last call."""
        changes = []
        for match in glob.glob(self.run.plan.checkpoint):
            below = [os.path.join(top, name) for top, _, names in os.walk(match) for name in names]
            for path in below if os.path.isdir(match) else [match]:
                # Another rank may be replacing it.
                with contextlib.suppress(OSError):
                    facts = os.stat(path)
                    size, written = facts.st_size, facts.st_mtime_ns
                    if self.known.get(path) != (size, written):
                        self.known[path] = (size, written)
                        changes.append(
                            {"root": match, "path": path, "size": size, "written": written}
                        )
        return changes
