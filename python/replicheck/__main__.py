"""`python -m replicheck`, for an environment whose programs are not on `PATH`."""

import os
import subprocess
import sys

from ._program import environment, location

if __name__ == "__main__":
    words = [location(), *sys.argv[1:]]
    # On Windows `exec` does not wait, and loses the exit status.
    if sys.platform == "win32":
        sys.exit(subprocess.call(words, env=environment()))
    os.execve(words[0], words, environment())
