"""Times BatchNorm and a step of ResNet-18 on the first GPU, beside PyTorch with cuDNN.

gpu-nightly.sh runs it, with benchmarks/ on PYTHONPATH. It reports, and sets no bar.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from compare import table, times
from contenders import HERE
from torch_worker import training_step

RESNET = HERE / "resnet18.toml"
# What PyTorch's choice of a BatchNorm implementation means.
IMPLEMENTATIONS = ["native", "cuDNN", "MIOpen"]


def replicheck(command: list[str]) -> Any:
    run = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=False)
    if run.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{run.stdout.decode()}")
    return json.loads(run.stdout)


def microseconds(work: Callable[[], object], repeats: int, device: str) -> float:
    """As `doctor --speed` times: the median of seven rounds, each with one wait at its end."""

    flag = torch.zeros(1, device=device)

    def one_round() -> float:
        flag.item()
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        flag.item()
        return (time.perf_counter() - start) * 1e6 / repeats

    return statistics.median(one_round() for _ in range(7))


def batch_norm_row(ours: dict[str, Any], repeats: int, device: str) -> list[str]:
    """PyTorch's kernels are called directly, so that autograd's cost is not counted."""
    x, dy = (torch.rand(ours["shape"], device=device) for _ in range(2))
    gamma, beta, *running = (torch.rand(x.shape[1], device=device) for _ in range(4))
    aten = torch.ops.aten

    def forward() -> Any:
        return aten._batch_norm_impl_index(x, gamma, beta, *running, True, 0.1, 1e-5, True)

    _, mean, inverse, reserve, chosen = forward()

    def backward() -> Any:
        saved = (gamma, *running, mean, inverse, True, 1e-5, [True] * 3, reserve)
        return aten._batch_norm_impl_index_backward(chosen, x, dy, *saved)

    theirs = microseconds(forward if ours["pass"] == "forward" else backward, repeats, device)
    return [
        f"{'x'.join(map(str, ours['shape']))} {ours['pass']}",
        f"{ours['time']:.1f} µs",
        f"{ours['percent']}%",
        f"{theirs:.1f} µs ({IMPLEMENTATIONS[chosen]})",
        times(theirs / ours["time"]),
    ]


def our_step(binary: str, device: str, steps: int) -> float:
    """Microseconds: the best long run less the best short one, which leaves out the start."""

    def seconds(count: int) -> float:
        text = re.sub(r"(?m)^steps = \d+$", f"steps = {count}", RESNET.read_text(encoding="utf-8"))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, RESNET.name)
            path.write_text(text, encoding="utf-8")
            start = time.perf_counter()
            replicheck([binary, "scenario", str(path), "--device", device])
            return time.perf_counter() - start

    short, long = (min(seconds(count) for _ in range(2)) for count in [2, 2 + steps])
    return (long - short) * 1e6 / steps


def resnet_row(ours: float, tf32: bool, repeats: int, device: str) -> list[str]:
    torch.backends.cudnn.allow_tf32 = tf32
    # A default device slows every call of PyTorch, so it is set only while the model is built.
    with torch.device(device):
        step = training_step(str(RESNET), False)
    theirs = microseconds(step, repeats, device)
    precision = "TF32 convolutions" if tf32 else "f32"
    return [precision, f"{ours / 1e3:.1f} ms", f"{theirs / 1e3:.1f} ms", times(theirs / ours)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", help="replicheck")
    parser.add_argument("--device", default="cuda:0", help="cpu tries this script without a GPU")
    options = parser.parse_args()
    on_gpu = options.device != "cpu"
    if on_gpu and not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} finds no GPU")
    torch.backends.cudnn.benchmark = True
    repeats = 50 if on_gpu else 1

    doctor = replicheck([options.binary, "doctor", "--device", options.device, "--speed"])
    print(f"{doctor['devices'][0]['name']}, PyTorch {torch.__version__}\n")
    table(
        ["BatchNorm", "replicheck", "Of a copy's bandwidth", "PyTorch", "Speed against it"],
        *(batch_norm_row(row, repeats, options.device) for row in doctor["speed"]),
    )
    ours = our_step(options.binary, options.device, 3 * repeats)
    table(
        ["A step of ResNet-18, with PyTorch in", "replicheck", "PyTorch", "Speed against it"],
        *(resnet_row(ours, tf32, 1 + repeats // 5, options.device) for tf32 in [False, True]),
    )


if __name__ == "__main__":
    main()
