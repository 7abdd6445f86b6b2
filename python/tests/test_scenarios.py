"""`scenario` and `import_model`."""

import pytest

import replicheck


def test_snapshots_are_written_and_checked(folder, sound):
    (folder / "a.toml").write_text(sound)
    assert not replicheck.scenario("a.toml").passed
    assert replicheck.scenario("a.toml", update=True).passed
    report = replicheck.scenario(folder, device="cpu")
    assert report.passed and [finding.name for finding in report.findings] == ["a", "a"]


def test_keys_take_python_values(folder, faulty):
    (folder / "a.toml").write_text(faulty)
    report = replicheck.scenario("a.toml", seed=0)
    assert (report.passed, report.causes) == (False, ["optimizer-not-restored"])
    assert report.findings[0].first.step == 2 and "training loss" in report.html
    assert replicheck.scenario("a.toml", seed=0, allow=report.causes).passed
    keys = {"optimizer": {"type": "adam", "lr": 0.0}, "gpus": 2, "split": (3, 5), "shuffle": True}
    assert replicheck.scenario("a.toml", set={**keys, "sequence.4.only": ["model.*"]}).passed


def test_a_bad_file_raises_only_if_there_is_no_other(folder, sound):
    (folder / "a.toml").write_text(sound)
    (folder / "b.toml").write_text(sound.replace("linear", "linaer"))
    with pytest.raises(replicheck.Error, match="linaer"):
        replicheck.scenario("b.toml")
    report = replicheck.scenario(folder, no_snapshot=True)
    assert (report.passed, report.exit_status) == (False, 2) and "linaer" in str(report)
