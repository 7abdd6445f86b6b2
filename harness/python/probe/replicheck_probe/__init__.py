"""Records what a PyTorch training script holds at each step. It changes nothing unless asked."""

from __future__ import annotations

import os
import sys
from types import ModuleType

from .imports import when_imported


def arm() -> None:
    """Does nothing more until the script itself imports PyTorch."""
    folder = os.environ.get("REPLICHECK_RECORDS")
    if folder and os.path.isdir(folder):
        _reached(folder, "python")
        when_imported("torch", lambda torch: _install(folder, torch))


def _install(folder: str, torch: ModuleType) -> None:
    # Many images set PYTHONDONTWRITEBYTECODE. Every process of every run would compile the probe.
    own, sys.dont_write_bytecode = sys.dont_write_bytecode, False
    try:
        from .hooks import install

        install(folder)
        _reached(folder, "torch")
    except Exception as error:
        _reached(folder, "refused", f"PyTorch {torch.__version__}: {error!r}")
    finally:
        sys.dont_write_bytecode = own


def _reached(folder: str, stage: str, text: str = "") -> None:
    """Leaves a file that tells how far the probe came, for a run in which it sees no step."""
    with open(os.path.join(folder, stage), "w", encoding="utf-8") as file:
        file.write(text)
