"""The call stack, and which of it is the user's own code."""

from __future__ import annotations

import ctypes
import dis
import functools
import inspect
import os
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

_PROBE = os.path.dirname(__file__)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


@functools.lru_cache(maxsize=None)
def is_users_file(path: str) -> bool:
    if path == getattr(sys.modules.get("__main__"), "__file__", None) or path == "<string>":
        return True
    installed = "site-packages" in path or "dist-packages" in path
    return not installed and not path.startswith(("<", _PROBE, _STANDARD_LIBRARY))


def is_users_class(kind: type) -> bool:
    if kind.__module__ in ("__main__", "__mp_main__"):
        return True
    path = getattr(sys.modules.get(kind.__module__), "__dict__", {}).get("__file__")
    return isinstance(path, str) and is_users_file(path)


def users_modules() -> Iterator[tuple[str, Any]]:
    """With their names. There are thousands of others, and no attribute of theirs is copied."""
    for name, module in list(sys.modules.items()):
        try:
            # This runs no code of a lazy module.
            path = object.__getattribute__(module, "__dict__").get("__file__")
        except (AttributeError, TypeError):
            continue
        if isinstance(path, str) and is_users_file(path):
            yield name, module


def stack() -> Iterator[FrameType]:
    """The frames that are not the probe's, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_PROBE):
            yield frame
        frame = frame.f_back


def variables(frame: FrameType) -> dict[str, Any]:
    """Use this instead of `f_locals`.

    Up to Python 3.12, reading that copies a function's variables into a dictionary of the frame.
    The copies would keep a tensor alive after the script has deleted it.
    """
    scope = frame.f_locals
    found = dict(scope)
    if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        for name in _copied_names(frame.f_code):
            scope.pop(name, None)
    return found


def assign(frame: FrameType, name: str, value: Any) -> None:
    frame.f_locals[name] = value
    if sys.version_info < (3, 13):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        # This drops the copies that reading `f_locals` has left.
        variables(frame)


@functools.lru_cache(maxsize=None)
def _copied_names(code: CodeType) -> frozenset[str]:
    """After `config = locals()` the script holds that dictionary, and what it had must stay."""
    names = frozenset(code.co_varnames + code.co_cellvars + code.co_freevars)
    if "locals" not in code.co_names:
        return names
    arguments = inspect.getargs(code)
    assigned = {*arguments.args, arguments.varargs, arguments.varkw, *code.co_freevars}
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("STORE_FAST", "STORE_DEREF"):
            assigned.add(instruction.argval)
        elif (instruction.opname, instruction.argval) == ("LOAD_GLOBAL", "locals"):
            return names - assigned
    return names


def users_frames() -> list[FrameType]:
    """Outermost first."""
    return [frame for frame in stack() if is_users_file(frame.f_code.co_filename)][::-1]


def users_line() -> str:
    """Where the user's code is now, as `train.py:148`."""
    frame = (users_frames() or [next(stack())])[-1]
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def is_called_by_user() -> bool:
    # That module stands between the probe's own frames.
    others = (one for one in stack() if one.f_globals.get("__name__") != "torch._dynamo.eval_frame")
    return is_users_file(next(others).f_code.co_filename)


def call_site() -> list[tuple[int, int]]:
    return [(id(frame.f_code), frame.f_lasti) for frame in stack()]
