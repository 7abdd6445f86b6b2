"""`check` and `compare`."""

import os

import pytest

import replicheck

TRAINING = """
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--out")
parser.add_argument("--resume")
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()
torch.manual_seed(arguments.seed)
model = torch.nn.Linear(3, 1)
optimizer = torch.optim.Adam(model.parameters())
start = 0
if arguments.resume:
    saved = torch.load(arguments.resume)
    model.load_state_dict(saved["model"])
    start = saved["step"]
for step in range(start, 6):
    optimizer.zero_grad()
    model(torch.full([4, 3], step + 1.0)).square().mean().backward()
    optimizer.step()
    if step == 2 and arguments.out:
        saved = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 3}
        torch.save(saved, arguments.out + "/last.pt")
"""


@pytest.fixture
def project(torch, folder, monkeypatch):
    # So `python` can only be found beside this interpreter.
    monkeypatch.setenv("PATH", os.devnull)
    (folder / "my project").mkdir()
    (folder / "my project/train.py").write_text(TRAINING)
    return folder / "my project"


def test_check_has_a_finding_for_each_check_that_ran(project):
    report = replicheck.check(
        "python train.py --out {out}",
        checkpoint="{out}/last.pt",
        resume_args="--resume {checkpoint}",
        only=["training", "resume"],
        timeout=300,
        cwd=project,
    )
    assert (report.passed, report.causes) == (False, ["optimizer-not-restored"]), str(report)
    results = {finding.name: finding.passed for finding in report.findings}
    assert results == {"training": True, "resume": False}


def test_compare_has_a_finding_for_each_run_after_the_first(project):
    command = ["python", "train.py", "--seed", "{seed}"]
    report = replicheck.compare(command, vary={"seed": [0, "00", 1]}, steps=2, cwd=project)
    assert (report.passed, report.causes) == (False, ["start-differs"]), str(report)
    results = {finding.name: finding.verdict for finding in report.findings}
    assert results == {"seed=00": "equal", "seed=1": "different"}


@pytest.mark.parametrize("values", ["1,2", ["1,2", "3"]])
def test_a_value_is_never_split(values):
    with pytest.raises(replicheck.Error, match="comma"):
        replicheck.compare("python train.py {sizes}", vary={"sizes": values})
