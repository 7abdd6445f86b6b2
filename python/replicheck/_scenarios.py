"""`scenario`, and `import_model`, which writes one."""

from __future__ import annotations

import json
import os
import sys
from typing import Literal, Mapping

from ._program import Names, StrPath, flags, run
from ._report import Report


def scenario(
    *paths: StrPath,
    set: Mapping[str, object] | None = None,
    seed: int | None = None,
    update: bool = False,
    no_snapshot: bool = False,
    snapshots: StrPath | None = None,
    device: str | None = None,
    engine: Literal["native", "torch", "mxnet"] = "native",
    against: Literal["cpu", "torch", "mxnet"] | None = None,
    python: StrPath | None = None,
    threads: int | None = None,
    shard: str | None = None,
    dump: StrPath | None = None,
    allow: Names = (),
) -> Report:
    """Runs scenario files, or folders of them.

    `set={"gpus": 8, "optimizer.lr": 0.01}` replaces keys, and `update` writes the snapshots.
    A framework runs in this interpreter, unless `python` names another.
    """
    uses_framework = engine != "native" or against not in (None, "cpu")
    options = flags(
        set=[f"{key}={_toml(value)}" for key, value in (set or {}).items()],
        seed=seed,
        update=update,
        no_snapshot=no_snapshot,
        snapshots=snapshots,
        device=device,
        engine=engine,
        against=against,
        python=python or (sys.executable if uses_framework else None),
        threads=threads,
        shard=shard,
        dump=dump,
        allow=allow,
    )
    return run(["scenario", *options], paths)


def import_model(source: str, to: StrPath, *, python: StrPath | None = None) -> Report:
    """Writes a PyTorch model as a scenario, in the folder `to`.

    `source` is `models.py:make` or `package.module:make`, where `make()` returns the module and a
    batch. A model that cannot be imported truly raises an `Error` that says why.
    """
    return run(["import", *flags(to=to, python=python or sys.executable)], [source])


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_toml(key)} = {_toml(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False)
    if value is None:
        raise TypeError("a scenario's key cannot be set to None")
    return str(value)
