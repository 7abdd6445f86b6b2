"""The two sides of a comparison, each in processes of its own so that its memory is its own."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PYTHON = os.environ.get("TORCH_PYTHON", sys.executable)
# How long one kernel is timed in one round.
SECONDS = 0.25
# The unit of ru_maxrss.
MIB = 1 << (20 if sys.platform == "darwin" else 10)


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float


def build(*arguments: str) -> dict[str, str]:
    """Builds executables, and returns their paths by name."""
    command = ["cargo", "build", "--message-format=json-render-diagnostics", *arguments]
    built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True)
    messages = map(json.loads, built.stdout.splitlines())
    return {
        each["target"]["name"]: each["executable"] for each in messages if each.get("executable")
    }


class Replicheck:
    def __init__(self, profile: str, threads: int) -> None:
        self.profile = profile
        self.binary = build("--profile", profile, "--bin", "replicheck")["replicheck"]
        self.threads = str(threads)

    @cached_property
    def criterion(self) -> str:
        return build("--profile", self.profile, "--bench", "kernels")["kernels"]

    def kernel(self, name: str) -> tuple[float, float]:
        """A criterion benchmark's median seconds, and the elements or bytes that it works on."""
        with tempfile.TemporaryDirectory() as home:
            options = f"--bench --noplot --sample-size 10 --nresamples 1001 --exact {name}"
            times = f"--warm-up-time {SECONDS / 2} --measurement-time {SECONDS}"
            subprocess.run(
                [self.criterion, *options.split(), *times.split()],
                env=os.environ | {"CRITERION_HOME": home, "RAYON_NUM_THREADS": self.threads},
                capture_output=True,
                check=True,
            )
            [folder] = Path(home).rglob("new")
            estimates = json.loads((folder / "estimates.json").read_bytes())
            [amount] = json.loads((folder / "benchmark.json").read_bytes())["throughput"].values()
        return estimates["median"]["point_estimate"] / 1e9, amount

    def run(self, path: Path) -> Run:
        options = ["--device", "cpu", "--threads", self.threads, "--json"]
        command = [self.binary, "scenario", str(path), *options]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
        return Run(time.perf_counter() - start, usage.ru_maxrss / MIB)

    def scenario(self, path: Path, **settings: int) -> Run:
        """Runs a scenario, with other values for some of its keys."""
        text = path.read_text(encoding="utf-8")
        for key, value in settings.items():
            text, count = re.subn(rf"(?m)^{key} = \d+$", f"{key} = {value}", text)
            if count != 1:
                raise ValueError(f"{path.name} must set {key} once")
        # Beside the scenario, so that it finds the same files.
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".toml") as changed:
            Path(changed.name).write_text(text, encoding="utf-8")
            return self.run(Path(changed.name))


@dataclass(frozen=True)
class Torch:
    version: str
    ask: Callable[..., float]

    def peak_mib(self) -> float:
        return self.ask("peak") / MIB


@contextmanager
def torch_worker(threads: int) -> Iterator[Torch]:
    command = [PYTHON, str(HERE / "torch_worker.py"), str(threads)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as worker:

        def answer() -> str:
            line = worker.stdout.readline() if worker.stdout else ""
            if not line:
                sys.exit(f"PyTorch failed under {PYTHON}. TORCH_PYTHON names another interpreter.")
            return line.strip()

        def ask(*request: object) -> float:
            print(json.dumps(request), file=worker.stdin, flush=True)
            return float(answer())

        yield Torch(answer(), ask)
