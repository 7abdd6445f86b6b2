"""Ends the script when replicheck is gone, even if it was killed with no chance to clean up."""

from __future__ import annotations

import contextlib
import os
import sys

if sys.platform != "win32":
    import fcntl


class Lifeline:
    """replicheck holds a lock on the file `alive`, which the system releases when it ends."""

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "alive")
        self.is_watched = os.path.exists(self.path)

    def check(self) -> None:
        if self.is_watched and self._is_released():
            os._exit(1)

    def _is_released(self) -> bool:
        # No descriptor is kept, since the script may close those that it does not know.
        with contextlib.suppress(OSError), open(self.path, "rb", buffering=0) as file:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return True
        return False
