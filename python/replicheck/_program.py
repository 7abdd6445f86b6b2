"""Runs the `replicheck` program that was installed with this package."""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence, Union

from ._report import Report

StrPath = Union[str, "os.PathLike[str]"]
#: One name or pattern, or several.
Names = Union[str, Iterable[str]]


class Error(Exception):
    """There is no report: the input is bad (`exit_status` 2), or it cannot run here (3)."""

    def __init__(self, message: str, exit_status: int = 2) -> None:
        super().__init__(message)
        self.exit_status = exit_status


@functools.lru_cache(maxsize=None)
def location() -> str:
    # It is slow to import, and pytest imports this package in every run.
    from importlib import metadata

    for file in metadata.files("replicheck") or ():
        if file.name in ("replicheck", "replicheck.exe"):
            # `pip install --target` moves the program, and does not correct its record.
            for path in Path(file.locate()), Path(__file__).parents[1] / "bin" / file.name:
                if path.is_file():
                    return str(path.resolve())
    raise Error("the `replicheck` program is missing: install the package again", 3)


def environment(changes: Mapping[str, str] | None = None) -> dict[str, str]:
    """In a user's command, `python` and `torchrun` are those of this interpreter's environment."""
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    return {**os.environ, "PATH": path, **(changes or {})}


def flags(**options: object) -> list[str]:
    """`resume_args="x"` is `--resume-args=x`, and a list repeats its flag."""
    words = []
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            words.append(flag)
        elif isinstance(value, os.PathLike):
            words.append(f"{flag}={os.fspath(value)}")
        elif isinstance(value, Iterable) and not isinstance(value, str):
            words += (f"{flag}={one}" for one in value)
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    return words


def run(
    options: Sequence[str],
    operands: Iterable[StrPath],
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    with_page: bool = True,
) -> Report:
    """Runs a checking command, whose name is the first of `options`."""
    with tempfile.TemporaryDirectory(prefix="replicheck-") as folder:
        data, page = Path(folder, "report.json"), Path(folder, "report.html")
        outputs = flags(json_file=data, html=page if with_page else None)
        ending = _call([*options, *outputs, "--", *operands], cwd, env)
        fields = _fields(_read(data), ending)
        return Report(fields, ending.returncode, ending.stdout, _read(page))


def ask(options: Sequence[str], operands: Iterable[StrPath], *, cwd: StrPath) -> dict[str, Any]:
    """The JSON of a command that has no report."""
    ending = _call([*options, "--json", "--", *operands], cwd, None)
    return _fields(ending.stdout, ending)


def _call(
    words: Sequence[StrPath], cwd: StrPath | None, env: Mapping[str, str] | None
) -> subprocess.CompletedProcess[str]:
    with subprocess.Popen(
        [location(), *(os.fspath(word) for word in words)],
        cwd=cwd,
        env={**environment(env), "NO_COLOR": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            text, errors = process.communicate()
        except BaseException:
            # Unlike a kill, this lets it end the training processes and remove their files.
            process.terminate()
            process.wait()
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, text, errors)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


def _fields(text: str, ending: subprocess.CompletedProcess[str]) -> dict[str, Any]:
    status = ending.returncode
    if not text:
        message = ending.stderr.strip() or f"the program ended with status {status}"
        raise Error(message, status)
    fields: dict[str, Any] = json.loads(text)
    if "error" in fields:
        raise Error(fields["error"]["message"], status)
    return fields
