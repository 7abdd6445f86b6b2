"""What `replicheck check` costs a training script. It needs Linux, and PyTorch in this Python.

- The probe's share of a step, and `check --skip crash` against the plain run, on a transformer.
- The share of a snapshot's exact digests, on the same.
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
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(Path(folder, "log").read_text().splitlines()[-1])["step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replicheck")
    parser.add_argument("--short", action="store_true", help="about two minutes, instead of six")
    args = parser.parse_args()
    seconds, steps = (12, 200) if args.short else (60, 1000)

    def check(*flags: str) -> list[str]:
        return [args.replicheck, "check", "--checkpoint", "{out}/step-*.pt", *flags, "--"]

    trial = measure([], "--transformer", "--steps=8", "--save-every=100")
    quarter = round(seconds / trial.first["step"] / 4)
    settings = ["--transformer", f"--steps={4 * quarter}", f"--save-every={quarter}"]
    plain, checked = measure([], *settings), measure(check("--skip", "crash"), *settings)
    before, after = plain.first["step"], checked.first["step"]
    print(
        f"a step in CPU time: {before * 1e3:.1f} ms, with the probe {after * 1e3:.1f} ms, "
        f"{after / before - 1:+.1%}"
    )
    exact = step_with_exact_digests(args.replicheck, *settings)
    print(f"with a snapshot's exact digests {exact * 1e3:.1f} ms, {exact / before - 1:+.1%}")
    print(
        f"{4 * quarter} steps: {plain.seconds:.1f} s, check --skip crash {checked.seconds:.1f} s "
        f"in {checked.runs} runs, {checked.seconds / plain.seconds:.2f} times"
    )

    both = sum(measure([], *settings, f"--accumulate={passes}").seconds for passes in (1, 2))
    compare = [args.replicheck, "compare", "--vary", "passes=1,2", "--"]
    compared = measure(compare, *settings, "--accumulate={passes}")
    print(
        f"1 and 2 accumulated passes: {both:.1f} s, compare {compared.seconds:.1f} s "
        f"in {compared.runs} runs, {compared.seconds / both:.2f} times (the target is 1.5)"
    )

    crash = measure(check("--only", "crash"), "--steps=20", "--save-every=5")
    print(f"crash adds {crash.runs - 1} runs to the straight one")

    for count in (steps, 10 * steps):
        run = measure(check("--skip", "crash"), f"--steps={count}", "--save-every=50")
        print(
            f"{count} steps of the tiny model: check {run.seconds:.1f} s, "
            f"a step {run.first['step'] * 1e3:.2f} ms, replicheck {run.megabytes:.0f} MB, "
            f"the script {run.first['megabytes']:.0f} MB"
        )


if __name__ == "__main__":
    main()
