"""What is installed."""

import json
import os
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import replicheck

PROGRAM = Path(sysconfig.get_path("scripts"), "replicheck")


def test_it_is_one_typed_package_that_needs_no_other():
    assert not metadata.requires("replicheck")
    assert Path(replicheck.__file__).with_name("py.typed").exists()
    folders = {file.parts[0] for file in metadata.files("replicheck") if file.suffix == ".py"}
    assert folders == {"replicheck"}
    code = "import replicheck, sys; sys.exit(bool({'torch', 'numpy', 'pytest'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_module_runs_the_program():
    module = [sys.executable, "-m", "replicheck"]
    version = subprocess.check_output([*module, "--version"], text=True)
    assert version.split() == ["replicheck", metadata.version("replicheck")]
    assert subprocess.run([*module, "inspect", "absent"], capture_output=True).returncode == 2


def test_the_program_takes_the_interpreter_of_its_environment(folder):
    words = [PROGRAM, "doctor", "--device", "cpu", "--json"]
    report = json.loads(subprocess.check_output(words, env={**os.environ, "PATH": str(folder)}))
    pythons = {Path(framework["python"]) for framework in report["frameworks"]}
    assert [python.parent.samefile(Path(sys.executable).parent) for python in pythons] == [True]
