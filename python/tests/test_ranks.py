"""`assert_in_sync`, in the job of ranks.py."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import replicheck

EXPECTED = {
    "fresh": ("passed", ""),
    "own statistics": ("AssertionError", "replica-statistics-differ"),
    "allowed statistics": ("passed", ""),
    "a weight too": ("AssertionError", "replica-weights-differ"),
    "own step": ("AssertionError", "model.step"),
    "inference mode": ("passed", ""),
    "shared infinity": ("passed", ""),
    "one NaN": ("AssertionError", "model.0.weight"),
    "missing tensor": ("AssertionError", "model.1.weight"),
    "sharded": ("passed", ""),
    "sharded, with own statistics": ("AssertionError", "replica-statistics-differ"),
    "group": ("passed", ""),
    "group that differs": ("AssertionError", "replica-weights-differ"),
    "cannot be saved": ("Error", "On rank 2"),
    "cannot be stored": ("Error", "On rank 0: OSError: disk full"),
    "bad option": ("Error", "no-such-cause"),
    "afterwards": ("passed", ""),
}


def test_all_ranks_get_the_same_outcome(torch, folder):
    script = Path(__file__).with_name("ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, str(rank)]) for rank in range(3)]
    assert [rank.wait() for rank in ranks] == [0, 0, 0]
    outside, *inside = (json.loads(path.read_text()) for path in sorted(folder.glob("outcomes*")))
    assert inside[0] == inside[1]
    assert outside == {**inside[0], "group that differs": ["passed", None]}
    assert inside[0].keys() == EXPECTED.keys()
    for name, (kind, words) in EXPECTED.items():
        found, text = inside[0][name]
        assert found == kind and words in (text or ""), f"{name}: {text}"


def test_it_does_not_pass_outside_a_job(torch):
    with pytest.raises(replicheck.Error, match="init_process_group"):
        replicheck.assert_in_sync(torch.nn.Linear(2, 2))
