"""Ends the script when replicheck is gone, even if it was killed with no chance to clean up."""

from __future__ import annotations

import contextlib
import os
import platform
import sys

if sys.platform != "win32":
    import fcntl


class Lifeline:
    """replicheck holds a lock on the file `alive`, which the system releases when it ends.

    The file holds the name of its machine.
    """

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, "alive")
        self.is_watched = False
        with contextlib.suppress(OSError), open(self.path, "rb") as file:
            # Some shared file systems do not show one machine's locks to another.
            is_same_machine = file.read() == os.fsencode(platform.node())
            self.is_watched = is_same_machine or not self._is_released()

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
