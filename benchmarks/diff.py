#!/usr/bin/env python3
"""Times `replicheck diff` and a `torch.load` loop in turn on the same files, and prints the ratios.

Needs Linux or macOS, twice --gb of free disk, and PyTorch with safetensors: in this Python, or in
the one in TORCH_PYTHON. The files are in the page cache, and each time is the best of its rounds.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PYTHON = os.environ.get("TORCH_PYTHON", sys.executable)
ROOT = Path(__file__).resolve().parent.parent
# The unit of ru_maxrss.
MIB = 1 << (20 if sys.platform == "darwin" else 10)

# Writes the first file, and then the second with none, one or all of the elements changed.
WRITER = """
import sys, torch, safetensors.torch
count, rows, columns = map(int, sys.argv[1:4])
change, first, second = sys.argv[4:]
def save(state, path):
    (torch.save if path.endswith(".pt") else safetensors.torch.save_file)(state, path)
torch.manual_seed(0)
state = {f"layers.{index}.weight": torch.randn(rows, columns) for index in range(count)}
save(state, first)
for index, tensor in enumerate(state.values()):
    if change == "all":
        tensor += 0.01 * torch.randn_like(tensor)
    elif change == "one" and index == count - 1:
        tensor[-1, -1] += 1
save(state, second)
"""

# What people write today. It prints the seconds that it took once PyTorch was imported.
LOOP = """
import sys, time, torch
from safetensors.torch import load_file
start = time.perf_counter()
a, b = (torch.load(p, mmap=True) if p.endswith(".pt") else load_file(p) for p in sys.argv[1:])
gaps = {name: (a[name] - b[name]).abs().max() for name in a if not torch.equal(a[name], b[name])}
print(time.perf_counter() - start)
sys.exit(bool(gaps))
"""


@dataclass(frozen=True)
class Case:
    title: str
    tensors: int
    rows: int
    change: str = "none"
    first: str = "a.pt"
    second: str = "b.pt"
    columns: int = 1000


def timed(command: list[str], folder: str, status: int) -> tuple[float, float, str]:
    """A command's seconds, peak resident MiB and output. It must come to the right verdict."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, code, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(code) != status:
        sys.exit(f"{command[0]} did not exit with {status}")
    return seconds, usage.ru_maxrss / MIB, output


def row(case: Case, binary: str, rounds: int) -> list[str]:
    files, status = [case.first, case.second], int(case.change != "none")
    with tempfile.TemporaryDirectory() as folder:
        writing = [*map(str, (case.tensors, case.rows, case.columns)), case.change, *files]
        subprocess.run([PYTHON, "-c", WRITER, *writing], cwd=folder, check=True)
        os.sync()
        commands = [binary, "diff", *files], [PYTHON, "-c", LOOP, *files]
        runs = [[timed(command, folder, status) for command in commands] for _ in range(rounds)]
    ours, theirs = (min(run[side][0] for run in runs) for side in (0, 1))
    loop = min(float(run[1][2]) for run in runs)
    peaks = [f"{max(run[side][1] for run in runs):.0f} MiB" for side in (0, 1)]
    ratios = [f"{seconds:.3f} s ({seconds / ours:.1f})" for seconds in (theirs, loop)]
    return [case.title, f"{ours:.3f} s", peaks[0], *ratios, peaks[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/replicheck")
    parser.add_argument("--gb", type=int, default=1, help="the size of each large file")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}: run `cargo build --release`")
    size, count = f"{options.gb} GB", 250 * options.gb
    cases = [
        Case("0.5 MB, equal", 120, 1),
        Case("48 MB, equal", 120, 100),
        Case(f"{size}, equal", count, 1000),
        Case(f"{size}, equal, one in safetensors", count, 1000, second="b.safetensors"),
        Case(f"{size}, equal, a single tensor", 1, 1000 * count),
        Case(f"{size}, one element differs", count, 1000, "one"),
        Case(f"{size}, every element differs", count, 1000, "all"),
        Case("150,000 tensors, equal", 150_000, 1, columns=8),
        Case("The same in safetensors", 150_000, 1, "none", "a.safetensors", "b.safetensors", 8),
    ]
    heading = ["Two files of", "`diff`", "Its memory", "Python", "Its loop alone", "Its memory"]
    print(f"| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for case in cases:
        cells = row(case, str(options.binary.resolve()), options.rounds)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
