"""`check` and `compare`, of a user's own training command."""

from __future__ import annotations

import shlex
from typing import Iterable, Literal, Mapping, Sequence, Union

from ._program import Error, Names, StrPath, flags, run
from ._report import Report

#: Its words, or one text that is split as a POSIX shell would split it. No shell runs it.
Command = Union[str, Sequence[StrPath]]
#: For each `{name}` in a command, the values that it takes.
Variation = Mapping[str, Iterable[object]]


def check(
    command: Command,
    *,
    checkpoint: StrPath | None = None,
    resume_args: str | None = None,
    only: Names = (),
    skip: Names = (),
    vary: Variation | None = None,
    steps: int | None = None,
    stop_after_save: int | Literal["every"] | None = None,
    exact: bool = False,
    timeout: float | None = None,
    keep: StrPath | None = None,
    allow: Names = (),
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Report:
    """Runs a PyTorch training command a few times, and checks its ranks, saves and resumes.

    `{out}` in the command and in `checkpoint` is a fresh folder for each run. `timeout` is in
    seconds, for one run, and `env` is added to the environment.
    """
    options = flags(
        checkpoint=checkpoint,
        resume_args=resume_args,
        only=only,
        skip=skip,
        vary=_variations(vary or {}),
        steps=steps,
        stop_after_save=stop_after_save,
        exact=exact,
        timeout=timeout,
        keep=keep,
        allow=allow,
    )
    return run(["check", *options], _words(command), cwd=cwd, env=env)


def compare(
    command: Command,
    *,
    vary: Variation,
    steps: int | None = None,
    exact: bool = False,
    timeout: float | None = None,
    keep: StrPath | None = None,
    allow: Names = (),
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
) -> Report:
    """Runs a training command once for each value, and compares each run with the first.

    With `vary={"ranks": [1, 2]}`, `{ranks}` in the command is 1 and then 2. Several names move
    together.
    """
    options = flags(
        vary=_variations(vary), steps=steps, exact=exact, timeout=timeout, keep=keep, allow=allow
    )
    return run(["compare", *options], _words(command), cwd=cwd, env=env)


def _words(command: Command) -> Sequence[StrPath]:
    return shlex.split(command) if isinstance(command, str) else command


def _variations(vary: Variation) -> list[str]:
    variations = []
    for name, values in vary.items():
        texts = [str(value) for value in values]
        if isinstance(values, str) or any("," in text for text in texts):
            raise Error(f"`vary` needs a list for `{name}`, and no value may have a comma")
        variations.append(f"{name}={','.join(texts)}")
    return variations
