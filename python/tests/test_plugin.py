"""`pytest --replicheck`."""

import pytest


@pytest.fixture
def project(pytester, sound):
    pytester.makepyfile(test_own="def test_own(): pass")
    # By itself, pytest does not look into a folder called `build`.
    pytester.makefile(".toml", **{"scenarios/one": sound, "scenarios/build/two": sound})
    pytester.makefile(".toml", **{"scenarios/pyproject": "", "settings": "a = 1"})
    return pytester


def test_without_the_option_nothing_changes(project):
    def run(*words):
        result = project.runpytest("--quiet", "--collect-only", *words)
        return result.ret, result.outlines[:-1], project.runpytest("--markers", *words).outlines

    assert run() == run("-p", "no:replicheck")
    assert run("scenarios") == run("scenarios", "-p", "no:replicheck")


def test_it_may_be_imported_before_pytest_starts(project):
    code = "import replicheck, pytest; raise SystemExit(pytest.main(['-W', 'error']))"
    assert project.runpython_c(code).ret == 0


def test_each_scenario_is_a_test_beside_the_others(project):
    result = project.runpytest("--replicheck", "scenarios", "--strict-markers")
    result.assert_outcomes(passed=1, failed=2)
    assert not (project.path / "snapshots").exists()
    project.runpytest("--replicheck=scenarios", "--replicheck-update").assert_outcomes(passed=3)
    result = project.runpytest("--replicheck", "scenarios", "-v", "-m", "replicheck")
    result.assert_outcomes(passed=2, deselected=1)
    result.stdout.fnmatch_lines(["scenarios/build/two.toml::two PASSED*"])
    project.runpytest("--replicheck", "scenarios", "-k", "two").assert_outcomes(passed=1)


def test_a_failure_shows_the_report_and_can_be_run_again(project, faulty):
    project.makefile(".toml", **{"scenarios/lost": faulty, "scenarios/bad": "sequence = ["})
    result = project.runpytest("--replicheck", "scenarios", "--replicheck-update")
    result.assert_outcomes(passed=3, failed=2)
    result.stdout.fnmatch_lines(["*bad.toml:1*", "*cause*optimizer-not-restored*"])
    result.stdout.no_fnmatch_line("*_pytest_plugin*")
    project.runpytest("--replicheck", "scenarios", "--last-failed").assert_outcomes(failed=2)


def test_a_snapshot_whose_scenario_is_lost_fails(project):
    project.runpytest("--replicheck", "scenarios", "--replicheck-update")
    (project.path / "scenarios/one.toml").unlink()
    result = project.runpytest("--replicheck", "scenarios")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*one.snap is an orphan*"])


@pytest.mark.parametrize(
    "option", ["--replicheck=absent", "--replicheck=empty", "--replicheck-update"]
)
def test_nothing_to_run_is_an_error(project, option):
    project.mkdir("empty")
    assert project.runpytest(option).ret == pytest.ExitCode.USAGE_ERROR
