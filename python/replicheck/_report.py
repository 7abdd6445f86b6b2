"""The program's JSON report as typed data. docs/reports.md describes the fields."""

from __future__ import annotations

import dataclasses
from html import escape
from typing import Any, Iterator, Literal, Mapping, NoReturn

Verdict = Literal["equal", "close", "different", "inconclusive"]


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Why a cause was named."""

    cause: str
    text: str
    tensors: list[str]


@dataclasses.dataclass(frozen=True)
class FirstDifference:
    """Where the two sides began to differ."""

    tensor: str
    replica: int
    #: The training steps done by then, if there is a history.
    step: int | None
    job: str | None
    #: The first layer with matching inputs and a different output.
    layer: str | None


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A tensor that differs."""

    name: str
    #: Such as `parameters` or `optimizer`.
    component: str
    verdict: Verdict
    replicas: list[int]
    #: Such as `values`, `shape` or `only-in-first`.
    gap: str
    #: The maximum difference, if the values differ and it is finite.
    largest: float | None


@dataclasses.dataclass(frozen=True)
class Finding:
    """The result of one comparison or check."""

    #: The check of a script, such as `resume`; the run, such as `ranks=2`; or the scenario.
    name: str | None
    title: str
    passed: bool
    verdict: Verdict
    #: Why the two sides differ, earliest first.
    causes: list[str]
    #: Faults that were seen, but do not explain the compared tensors.
    remarks: list[str]
    allowed: list[str]
    evidence: list[Evidence]
    #: The variables, layers, calls or settings to blame.
    sources: list[str]
    first: FirstDifference | None
    effects: list[str]
    warnings: list[str]
    notes: list[str]
    #: How many tensors were compared.
    compared: int
    tensors: list[Tensor]


class Report:
    """What a command found. It prints as in a terminal, and a notebook shows its HTML page."""

    def __init__(self, data: dict[str, Any], exit_status: int, text: str, html: str) -> None:
        #: All of the JSON report.
        self.data = data
        self.exit_status = exit_status
        self.text = text
        self.html = html
        #: Whether every check passed. An inconclusive one did not.
        self.passed: bool = exit_status == 0
        #: One for each check that ran.
        self.findings: list[Finding] = list(_findings(data))
        causes = [cause for finding in self.findings for cause in finding.causes]
        #: The ids of all causes that were found, including expected and allowed ones.
        self.causes: list[str] = list(dict.fromkeys([*data.get("causes", ()), *causes]))

    def assert_passed(self) -> None:
        """Raises an `AssertionError` with the text of the report, unless it passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(str(self))

    def __bool__(self) -> NoReturn:
        # Either answer makes `assert diff(a, b)` or `assert not diff(a, b)` pass wrongly.
        raise TypeError("a report is neither true nor false: use its `passed`")

    def __str__(self) -> str:
        return self.text.strip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # In a frame, the page's styles do not change the notebook's.
        style = "width: 100%; height: 32rem; border: 0; resize: vertical"
        page = escape(self.html)
        return f'<iframe sandbox title="replicheck" style="{style}" srcdoc="{page}"></iframe>'


def _findings(data: Mapping[str, Any]) -> Iterator[Finding]:
    if "scenarios" in data:
        for scenario in data["scenarios"]:
            yield from (_finding(check, scenario["name"]) for check in scenario["checks"])
    elif "checks" in data:
        ran = (check for check in data["checks"] if check.get("status") != "not-run")
        yield from (_finding(check, check.get("run") or check.get("name")) for check in ran)
    else:
        yield _finding(data, None)


def _finding(data: Mapping[str, Any], name: str | None) -> Finding:
    first = data["first"]
    if first:
        layer = first["layer"] and first["layer"]["name"]
        first = FirstDifference(**_known(FirstDifference, {**first, "layer": layer}))
    typed = {
        "name": name,
        "evidence": [Evidence(one["id"], one["text"], one["tensors"]) for one in data["evidence"]],
        "first": first,
        "tensors": [Tensor(**_known(Tensor, {"largest": None, **one})) for one in data["tensors"]],
    }
    return Finding(**_known(Finding, {**data, **typed}))


def _known(kind: Any, data: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: data[field.name] for field in dataclasses.fields(kind)}
