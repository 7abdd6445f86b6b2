"""These tests run against the installed wheel: see ci/check-wheel.sh."""

import pytest

pytest_plugins = ["pytester"]

SCENARIO = """
sequence = [
  { do = "train", job = "straight", steps = 2 },
  { do = "save", job = "straight", to = "file", omit = OMIT },
  { do = "load", job = "resumed", from = "file" },
  { do = "compare", job = "resumed", with = "straight" },
]

[model]
input = [3]
layers = [{ name = "fc", type = "linear", out = 2 }]

[data]
samples = 8

[training]
optimizer = { type = "adam", lr = 0.01 }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return tmp_path


@pytest.fixture
def sound():
    return SCENARIO.replace("OMIT", "[]")


@pytest.fixture
def faulty():
    return SCENARIO.replace("OMIT", '["optimizer.*"]')


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
