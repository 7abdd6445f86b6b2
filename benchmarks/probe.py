"""What `replicheck check` costs a training script. It needs Linux, and PyTorch in this Python.

- What the probe, and a snapshot's exact digests, add to a step of a transformer.
- `check --skip crash` against the plain run, on the same.
- `compare` of one pass against two accumulated ones, against the two plain runs.
- The runs that `crash` adds, and memory and time at ten times the steps, on a tiny model.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SCRIPT = str(Path(__file__).with_name("probe_training.py"))


@dataclass
class Measurement:
    seconds: float
    # The peak of the process that was started: replicheck, without its runs.
    megabytes: float
    runs: int
    # What the first run wrote at its end.
    first: dict[str, Any]


def measure(launcher: list[str], *settings: str) -> Measurement:
    """A check must pass, since a fault makes it search with more runs."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        out = "{out}" if launcher else folder
        start, peak = time.perf_counter(), 0.0
        command = [*launcher, sys.executable, SCRIPT, out, str(log), *settings]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
                time.sleep(0.02)
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"this exited with {process.returncode}: {' '.join(command)}")
        lines = [json.loads(line) for line in log.read_text().splitlines()]
    return Measurement(seconds, peak / 1024, lines.count({}), next(filter(None, lines)))


def step_with_exact_digests(replicheck: str, *settings: str) -> float:
    """A step's CPU time in a run for a snapshot."""
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder, "exact.toml")
        command = shlex.join(
            [sys.executable, str(Path(SCRIPT).resolve()), "{out}", "log", *settings]
        )
        scenario.write_text(f"[script]\ncommand = {json.dumps(command)}\n")
        words = [replicheck, "scenario", str(scenario), "--no-snapshot"]
        subprocess.run(words, check=True, capture_output=True)
        return float(json.loads(Path(folder, "log").read_text().splitlines()[-1])["step"])


def check(replicheck: str, *flags: str) -> list[str]:
    return [replicheck, "check", "--checkpoint", "{out}/step-*.pt", *flags, "--"]


def one_minute() -> list[str]:
    """The settings of a transformer's run of about that length, with four saves."""
    trial = measure([], "--transformer", "--steps=8", "--save-every=100")
    quarter = round(60 / trial.first["step"] / 4)
    return ["--transformer", f"--steps={4 * quarter}", f"--save-every={quarter}"]


def time_step(replicheck: str) -> None:
    """The probe's work is the same for any batch, so a small one leaves it a large share."""
    for sequences, steps in [(2, 100), (16, 40)]:
        settings = ["--transformer", f"--sequences={sequences}", f"--steps={steps}"]
        settings.append("--save-every=1000")
        rounds = [
            (
                measure([], *settings).first["step"],
                measure(check(replicheck, "--only", "training"), *settings).first["step"],
                step_with_exact_digests(replicheck, *settings),
            )
            for _ in range(3)
        ]
        plain, probed, exact = map(min, zip(*rounds, strict=True))
        print(
            f"a step of {16 * sequences} tokens: {plain * 1e3:.1f} ms of CPU time, with the probe "
            f"{probed / plain - 1:+.1%}, with exact digests {exact / plain - 1:+.1%}"
        )


def time_check(replicheck: str) -> None:
    settings = one_minute()
    plain = measure([], *settings)
    checked = measure(check(replicheck, "--skip", "crash"), *settings)
    print(
        f"a plain run: {plain.seconds:.1f} s, check --skip crash {checked.seconds:.1f} s "
        f"in {checked.runs} runs, {checked.seconds / plain.seconds:.2f} times"
    )


def time_compare(replicheck: str) -> None:
    settings = one_minute()
    both = sum(measure([], *settings, f"--accumulate={passes}").seconds for passes in (1, 2))
    compare = [replicheck, "compare", "--vary", "passes=1,2", "--"]
    compared = measure(compare, *settings, "--accumulate={passes}")
    print(
        f"1 and 2 accumulated passes: {both:.1f} s, compare {compared.seconds:.1f} s "
        f"in {compared.runs} runs, {compared.seconds / both:.2f} times"
    )


def count_crash_runs(replicheck: str) -> None:
    crash = measure(check(replicheck, "--only", "crash"), "--steps=20", "--save-every=5")
    print(f"crash adds {crash.runs - 1} runs to the straight one")


def time_longer_run(replicheck: str) -> None:
    for count in (1000, 10_000):
        run = measure(check(replicheck, "--skip", "crash"), f"--steps={count}", "--save-every=50")
        print(
            f"{count} steps of the tiny model: check {run.seconds:.1f} s, "
            f"a step {run.first['step'] * 1e3:.2f} ms, replicheck {run.megabytes:.0f} MB, "
            f"the script {run.first['megabytes']:.0f} MB"
        )


def main() -> None:
    parts = {
        "step": time_step,
        "check": time_check,
        "compare": time_compare,
        "crash": count_crash_runs,
        "scaling": time_longer_run,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replicheck")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    for part in args.only:
        parts[part](args.replicheck)


if __name__ == "__main__":
    main()
