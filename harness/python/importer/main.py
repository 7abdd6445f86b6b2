"""The entry point: `ENTRY FOLDER`."""

from __future__ import annotations

import importlib.util
import sys
from pathlib import Path

# The exit status by which replicheck knows that it should print the install command.
NOT_INSTALLED = 78


def main(entry: str, folder: str) -> None:
    if importlib.util.find_spec("torch") is None:
        sys.exit(NOT_INSTALLED)
    import torch

    if torch.__version__ < "2.6":
        sys.exit(f"it needs PyTorch 2.6 or newer, and this is {torch.__version__}")
    from importer.session import run

    # The user's own modules may have the names of ours.
    for name in [name for name in sys.modules if name.partition(".")[0] in ("graph", "importer")]:
        sys.modules[f"replicheck_{name}"] = sys.modules.pop(name)
    del sys.path[0]
    run(entry, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
