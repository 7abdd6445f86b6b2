"""Why a model cannot be imported."""

from __future__ import annotations

import inspect
import os
import traceback
from types import FrameType
from typing import Iterable, Sequence

import torch

MIXES_SAMPLES = "it mixes the samples of a batch, so its result would depend on the split"

NOT_THE_USERS = ("<", *(os.path.dirname(path) + os.sep for path in (torch.__file__, __file__)))


class Refusal(Exception):
    """The reason, and where it is known, the operator, the module and the line."""

    def __init__(
        self,
        reason: str,
        operator: str | None = None,
        module: str | None = None,
        line: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason, self.operator, self.module, self.line = reason, operator, module, line


def is_users(file: str) -> bool:
    is_plumbing = os.path.basename(file) in ("contextlib.py", "runpy.py", "__main__.py")
    return not (is_plumbing or file.startswith(NOT_THE_USERS))


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str | None:
    """The first `file:line` that is outside PyTorch and the importer."""
    places = ((frame.f_code.co_filename, line) for frame, line in frames)
    return next((f"{file}:{line}" for file, line in places if is_users(file)), None)


def current_line() -> str | None:
    return users_line(traceback.walk_stack(inspect.currentframe()))


def located(
    refusal: Refusal, frames: Sequence[tuple[FrameType, int]], root: torch.nn.Module | None
) -> Refusal:
    """Adds the innermost line of the user's, and module of `root`, that `frames` are in."""
    names = {id(module): name for name, module in root.named_modules()} if root is not None else {}
    owners = (id(frame.f_locals.get("self")) for frame, _ in frames)
    module = next((names[owner] for owner in owners if owner in names), None)
    return Refusal(refusal.reason, refusal.operator, module, users_line(frames))


def from_error(what: str, error: BaseException, root: torch.nn.Module | None = None) -> Refusal:
    """A refusal for an error in the user's code."""
    operator = error.operator if isinstance(error, Refusal) else None
    return located(
        Refusal(what, operator), list(traceback.walk_tb(error.__traceback__))[::-1], root
    )


def summary(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
