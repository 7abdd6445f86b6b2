"""The step of action.yml that runs scenarios, as a runner would run it, and its Markdown."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from replicheck._program import location

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these names need a Unix")

ACTION = yaml.safe_load((Path(__file__).parents[2] / "action.yml").read_text())
HOSTILE = "` <b>EVIL @EVIL | [EVIL](x) $(touch ran) ``` \n::error::EVIL\n```\n# EVIL`"


def run_step(folder, **inputs):
    defaults = {name: keys["default"] for name, keys in ACTION["inputs"].items()}
    inputs = {**defaults, "program": location(), **inputs}
    step = ACTION["runs"]["steps"][-1]
    variables = {
        **{name: inputs[value.split()[1].split(".")[1]] for name, value in step["env"].items()},
        "RUNNER_TEMP": str(folder),
        "GITHUB_OUTPUT": "outputs",
        "GITHUB_STEP_SUMMARY": "summary",
    }
    shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(shell, env={**os.environ, **variables}, text=True, capture_output=True)


def assert_only_in_code(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page)
    tokens = [token for block in blocks for token in block.children or [block]]
    assert {token.type for token in tokens if "EVIL" in token.content} == {"code_inline", "fence"}
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h2"]


def test_no_input_is_pasted_into_a_script():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


def test_the_summary_is_added_and_the_status_is_kept(folder, sound, faulty):
    (folder / "scenarios").mkdir()
    (folder / "scenarios/sound.toml").write_text(sound)
    assert run_step(folder, arguments="--update\n--device cpu").returncode == 0
    (folder / "scenarios/faulty.toml").write_text(faulty)
    assert run_step(folder).returncode == 1
    first, second = (folder / "summary").read_text().split("<!-- replicheck report -->")[1:]
    assert "1 scenario passed" in first and "1 of 2 scenarios failed" in second
    assert second.index("- **failed**: `faulty`") < second.index("- **passed 2 checks**: `sound`")
    assert (
        Path((folder / "outputs").read_text().split("=")[-1].strip()).read_text().endswith(second)
    )
    assert run_step(folder, arguments="--no-such-option").returncode == 2


def test_users_text_stays_text(folder, faulty):
    path = folder / f"-{HOSTILE}"
    path.mkdir()
    (path / f"{HOSTILE}.toml").write_text(f"description = {json.dumps(HOSTILE)}\n{faulty}")
    (path / "bad.toml").write_text(HOSTILE)
    ending = run_step(folder, path=path.name, arguments="--snapshots $(touch${IFS}ran);*")
    assert ending.returncode == 2 and not (folder / "ran").exists()
    first, *_, last = ending.stdout.splitlines()
    assert last == first.replace("::stop-commands", "") + "::" and len(last) == 36
    assert_only_in_code((folder / "summary").read_text())


def test_the_markdown_of_other_commands_keeps_it_as_text_too(folder):
    (folder / HOSTILE).write_bytes(pickle.dumps({HOSTILE: 1}))
    (folder / "b").write_bytes(pickle.dumps({HOSTILE: 2}))
    for words in ["diff", HOSTILE, "b"], ["inspect", HOSTILE]:
        subprocess.run([location(), *words, "--markdown", "page"], capture_output=True)
        assert_only_in_code((folder / "page").read_text())
