"""`diff` and `inspect`, of files and of live objects."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Sequence

from . import _live
from ._program import Names, flags, run
from ._report import Report


def diff(
    a: object,
    b: object,
    *,
    only: Names = (),
    except_: Names = (),
    rename: Names = (),
    rtol: float | None = None,
    atol: float | None = None,
    by_content: bool = False,
    allow: Names = (),
) -> Report:
    """Compares two checkpoints, and explains any difference.

    Each side is a path or a pattern; a module, an optimizer or anything else with a
    `state_dict()`; a tensor or an array; or a dict or list of these. Without `rtol` and `atol`
    the bits must be the same.
    """
    options = flags(
        only=only,
        except_=except_,
        rename=rename,
        rtol=rtol,
        atol=atol,
        by_content=by_content,
        allow=allow,
    )
    return _run(["diff", *options], {"a": a, "b": b})


def assert_same(
    a: object,
    b: object,
    *,
    only: Names = (),
    except_: Names = (),
    rename: Names = (),
    rtol: float | None = None,
    atol: float | None = None,
    allow: Names = (),
) -> None:
    """Raises an `AssertionError` with the report, unless `diff` passes."""
    __tracebackhide__ = True
    report = diff(
        a, b, only=only, except_=except_, rename=rename, rtol=rtol, atol=atol, allow=allow
    )
    report.assert_passed()


def inspect(checkpoint: object, *, only: Names = (), allow: Names = ()) -> Report:
    """Tells what a checkpoint holds and lacks, and whether it has a fault.

    It takes what `diff` takes. `only` chooses what is listed, and everything is checked.
    """
    return _run(["inspect", *flags(only=only, allow=allow)], {"checkpoint": checkpoint})


def _run(options: Sequence[str], sides: dict[str, object]) -> Report:
    for name, side in sides.items():
        # Two functions that forgot to return their model would otherwise agree.
        if side is None:
            raise TypeError(f"`{name}` is None, and not a checkpoint or a state")
    paths = {
        name: os.fspath(side)
        for name, side in sides.items()
        if isinstance(side, (str, os.PathLike))
    }
    if len(paths) == len(sides):
        return run(options, paths.values())
    # It runs in the folder, so that the report calls a live object by its argument's name.
    with tempfile.TemporaryDirectory(prefix="replicheck-") as folder:
        for name, side in sides.items():
            if name not in paths:
                _live.save(side, Path(folder, name))
        operands = [str(Path.cwd() / paths[name]) if name in paths else name for name in sides]
        return run(options, operands, cwd=folder)
