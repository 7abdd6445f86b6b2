"""`pytest --replicheck scenarios`. Without that option, it only adds its options."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Generator, Iterator

import pytest

from ._program import Error, ask, flags, run


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("replicheck")
    group.addoption(
        "--replicheck",
        action="append",
        metavar="PATH",
        help="Also run each scenario in this folder or file as a test. May be repeated",
    )
    group.addoption(
        "--replicheck-update",
        action="store_true",
        help="Write the snapshots of the scenarios that pass",
    )


def pytest_configure(config: pytest.Config) -> None:
    paths = config.getoption("replicheck")
    if not paths:
        if config.getoption("replicheck_update"):
            raise pytest.UsageError("--replicheck-update needs --replicheck PATH")
        return
    try:
        listed = ask(["scenario", "--list"], paths, cwd=config.invocation_params.dir)
    except Error as error:
        raise pytest.UsageError(f"--replicheck: {error}") from None
    config.addinivalue_line("markers", "replicheck: a scenario that --replicheck added")
    config.pluginmanager.register(Scenarios(listed["files"], listed["orphans"]))


class Scenarios:
    """Adds the files to the session, whatever pytest was told to collect or to leave out."""

    def __init__(self, files: list[str], orphans: list[str]) -> None:
        self.files, self.orphans = files, orphans

    @pytest.hookimpl(hookwrapper=True)  # type: ignore[untyped-decorator]
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not isinstance(collector, pytest.Session):
            return
        folder = collector.config.invocation_params.dir
        for file in self.files:
            report.result.append(ScenarioFile.from_parent(collector, path=folder / file, file=file))
        if self.orphans:
            name = "no snapshot is an orphan"
            report.result.append(Orphans.from_parent(collector, name=name, orphans=self.orphans))


class ScenarioFile(pytest.File):
    def __init__(self, *, file: str, **keys: Any) -> None:
        super().__init__(**keys)
        self.file = file

    def collect(self) -> Iterator[pytest.Item]:
        yield Scenario.from_parent(self, name=self.path.stem, file=self.file)


class Test(pytest.Item):
    """A failure shows its message, and no traceback."""

    def __init__(self, **keys: Any) -> None:
        super().__init__(**keys)
        self.add_marker("replicheck")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, (AssertionError, Error)):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class Scenario(Test):
    def __init__(self, *, file: str, **keys: Any) -> None:
        super().__init__(**keys)
        self.file = file

    def runtest(self) -> None:
        options = ["scenario", *flags(update=self.config.getoption("replicheck_update"))]
        report = run(options, [self.file], cwd=self.config.invocation_params.dir, with_page=False)
        report.assert_passed()
        self.add_report_section("call", "replicheck", str(report))


class Orphans(Test):
    """A snapshot with no scenario protects nothing: its scenario was moved or lost."""

    def __init__(self, *, orphans: list[str], **keys: Any) -> None:
        super().__init__(**keys)
        self.orphans = orphans

    def runtest(self) -> None:
        raise AssertionError("\n".join(self.orphans))
