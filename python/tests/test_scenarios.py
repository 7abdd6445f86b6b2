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


def test_a_pytorch_checkpoint_with_groups_and_a_cycle_trains_on_as_in_pytorch(folder, torch):
    model = torch.nn.ModuleDict({"fc": torch.nn.Linear(1, 1)})
    groups = [{"params": [model.fc.bias]}, {"params": [model.fc.weight], "weight_decay": 0.5}]
    optimizer = torch.optim.AdamW(groups)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.3], total_steps=9)
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    for name in "before.pt", "after.pt":
        for _ in range(3):
            optimizer.zero_grad()
            model.fc(torch.tensor([[2.0]])).square().mean().backward()
            optimizer.step()
            scheduler.step()
        torch.save({key: part.state_dict() for key, part in parts.items()}, name)
    (folder / "a.toml").write_text("""
        sequence = [
          { do = "load", from = "before.pt" },
          { do = "train", steps = 3 },
          { do = "compare", with = "after.pt", expect = "close" },
        ]
        model = { input = [1], layers = [{ name = "fc", type = "linear", out = 1 }] }
        data = { x = [2] }
        [training]
        loss = "mse"
        scheduler = { type = "one_cycle", total_steps = 9 }
        [training.optimizer]
        type = "adamw"
        lr = 0.1
        param_groups = [{ params = "*.weight", lr = 0.3, weight_decay = 0.5 }]
    """)
    replicheck.scenario("a.toml", no_snapshot=True).assert_passed()

    # A job with one group and no cycle has no use for the file's other rate and its momentum.
    entries = [{"do": "load", "from": "after.pt"}, {"do": "compare", "with": "after.pt"}]
    plain = {"sequence": entries, "optimizer": {"type": "adamw"}, "scheduler": False}
    replicheck.scenario("a.toml", set=plain).assert_passed()


def test_an_imported_model_is_a_scenario(folder, torch):
    (folder / "models.py").write_text(
        "import torch\ndef make(): return torch.nn.Linear(3, 2), torch.randn(8, 3)\n"
    )
    report = replicheck.import_model("models.py:make", folder / "<b>")
    assert (report.passed, report.causes) == (True, [])
    assert [finding.passed for finding in report.findings] == [True]
    replicheck.scenario(folder / "<b>/scenario.toml").assert_passed()
    with pytest.raises(replicheck.Error, match="absent"):
        replicheck.import_model("absent.py:make", "other")
