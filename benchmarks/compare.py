#!/usr/bin/env python3
"""Times replicheck and PyTorch in turn on the same work and threads, and prints the ratios.

Needs Linux or macOS, and Python 3.11 with PyTorch: this one, or the one in TORCH_PYTHON.
Each figure is the best of its rounds, since other work on the machine only ever adds time.
"""

import argparse
import math
import platform
import re
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from contenders import HERE, ROOT, SECONDS, Replicheck, Run, torch_worker

BATCH_NORM_SHAPES = [
    (32, 64, 56, 56),
    (32, 128, 28, 28),
    (32, 256, 14, 14),
    (32, 512, 7, 7),
    (4096, 256),
]
# BatchNorm reads x and writes y, then reads x and dy and writes dx: five halves of a copy.
COPIES_IN_BATCH_NORM = 2.5
# Each of six layers, and then the batch's gathering, the pooling and its gradient.
COPIES_IN_BATCH_NORM_STEP = 6 * COPIES_IN_BATCH_NORM + 2
# Of resnet18.toml's convolutions and linear layer, padding included, forward and backward.
FLOP_IN_RESNET_STEP = 111.3e9
# Steps that a time per step leaves out: start-up, and the first use of each buffer.
WARM_STEPS = 2


def scenario(name: str) -> Path:
    return HERE / f"{name}.toml"


def table(*rows: Sequence[str]) -> None:
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("|", " | ".join(row), "|")
    print(flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 0 if seconds >= 0.1 else 1}f} ms"


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"  # noqa: RUF001


class Steps:
    """A scenario's time per step: that of a long run, less that of a short one."""

    def __init__(self, run: Callable[..., Run], steps: int) -> None:
        self.run, self.steps = run, steps
        self.short = self.long = math.inf
        self.peak_mib = 0.0

    def measure(self) -> float:
        # A virtual machine may be slow to give out memory that no run has just used.
        self.run(steps=WARM_STEPS)
        long = self.run(steps=WARM_STEPS + self.steps)
        self.short = min(self.short, self.run(steps=WARM_STEPS).seconds)
        self.long, self.peak_mib = min(self.long, long.seconds), max(self.peak_mib, long.peak_mib)
        return long.seconds

    @property
    def seconds(self) -> float:
        return (self.long - self.short) / self.steps


@dataclass
class Comparison:
    ours: Replicheck
    threads: int
    rounds: int

    def in_turn(self, *timers: Callable[[], float]) -> list[float]:
        rounds = [[timer() for timer in timers] for _ in range(self.rounds)]
        return [min(seconds) for seconds in zip(*rounds, strict=True)]

    def kernel(self, name: str) -> Callable[[], float]:
        return lambda: self.ours.kernel(name)[0]

    def rate(self, name: str) -> float:
        rounds = [self.ours.kernel(name) for _ in range(self.rounds)]
        return max(amount / seconds for seconds, amount in rounds)

    def steps(self, path: Path, steps: int, **settings: int) -> Steps:
        return Steps(partial(self.ours.scenario, path, **settings), steps)

    def limits(self) -> None:
        table(
            ["Limit", "Rate"],
            ["Copying 256 MiB", f"{self.rate('limit/copy/67108864') / 1e9:.0f} GB/s"],
            ["Copying 3 MiB", f"{self.rate('limit/copy/802816') / 1e9:.0f} GB/s"],
            ["Fused multiply-adds", f"{self.rate('limit/flop') / 1e9:.0f} GFLOP/s"],
        )

    def kernels(self) -> None:
        rows, ratios = [], []
        with torch_worker(self.threads) as torch:
            for shape in BATCH_NORM_SHAPES:
                name, layouts = "x".join(map(str, shape)), [False, True][: len(shape) // 2]
                ours, copy, *theirs = self.in_turn(
                    self.kernel(f"batch_norm/{name}"),
                    self.kernel(f"limit/copy/{math.prod(shape)}"),
                    *(partial(torch.ask, "batch_norm", shape, last, SECONDS) for last in layouts),
                )
                ratios.append([theirs[0] / ours, min(theirs) / ours])
                seconds = [ours, COPIES_IN_BATCH_NORM * copy, theirs[0], min(theirs)]
                rows.append([name, *map(ms, seconds), *map(times, ratios[-1])])
        means = [times(statistics.geometric_mean(each)) for each in zip(*ratios, strict=True)]
        heads = ["replicheck", "Copy limit", "PyTorch NCHW", "Its faster layout"]
        table(
            ["BatchNorm", *heads, "Speed against NCHW", "Against the faster"],
            *rows,
            ["geometric mean", "", "", "", "", *means],
        )

    def step_row(self, name: str, steps: int, limit: str, count: float) -> list[str]:
        """The limit is `count` runs of a criterion benchmark."""
        ours, path = self.steps(scenario(name), steps), str(scenario(name))
        with ExitStack() as stack:
            nchw, last = (stack.enter_context(torch_worker(self.threads)) for _ in range(2))
            idle = nchw.peak_mib()
            _, one, *theirs = self.in_turn(
                ours.measure,
                self.kernel(limit),
                partial(nchw.ask, "train", path, False, steps),
                partial(last.ask, "train", path, True, steps),
            )
            peaks = [f"{ours.peak_mib:.0f} MiB", f"{nchw.peak_mib():.0f} MiB ({idle:.0f} idle)"]
        ratios = [times(seconds / ours.seconds) for seconds in theirs]
        return [f"{name}.toml", *map(ms, [ours.seconds, count * one, *theirs]), *ratios, *peaks]

    def step(self) -> None:
        heads = ["replicheck", "Limit", "PyTorch", "Channels last"]
        ratios = ["Speed against PyTorch", "Against channels last"]
        flop = self.ours.kernel("limit/flop")[1]
        table(
            ["One step", *heads, *ratios, "Our peak", "PyTorch's peak"],
            self.step_row("batch_norm", 20, "limit/copy/6422528", COPIES_IN_BATCH_NORM_STEP),
            self.step_row("resnet18", 12, "limit/flop", FLOP_IN_RESNET_STEP / flop),
        )

    def sync(self) -> None:
        rows = []
        for name, steps in [("batch_norm", 20), ("resnet18", 12)]:
            one, eight = (self.steps(scenario(name), steps, gpus=gpus) for gpus in [1, 8])
            self.in_turn(one.measure, eight.measure)
            ratio = times(eight.seconds / one.seconds)
            rows.append([f"{name}.toml", ms(one.seconds), ms(eight.seconds), ratio])
        table(["One step with SyncBatchNorm", "1 replica", "8 replicas", "Time"], *rows)

    def replicas(self) -> None:
        counts = [8, 64, 1024]
        runs = [
            self.steps(scenario("small"), 100, gpus=n, batch=4 * n, samples=4 * n) for n in counts
        ]
        self.in_turn(*(run.measure for run in runs))
        rows = [
            [
                f"{n:,}",
                ms(run.seconds),
                f"{run.seconds / n * 1e6:.1f} µs",
                f"{run.peak_mib:.0f} MiB",
            ]
            for n, run in zip(counts, runs, strict=True)
        ]
        table(["Replicas of small.toml", "One step", "For each replica", "Peak"], *rows)

    def scaling(self) -> None:
        def whole(steps: int) -> Callable[[], float]:
            return lambda: self.ours.scenario(scenario("small"), steps=steps).seconds

        short, long = self.in_turn(whole(1000), whole(10_000))
        few = self.steps(scenario("resnet18"), 20, batch=16, samples=16)
        many = self.steps(scenario("resnet18"), 4, batch=160, samples=160)
        self.in_turn(few.measure, many.measure)
        rows = [
            ("A run of small.toml, 1,000 steps", short, long),
            ("A step of resnet18.toml, 16 samples", few.seconds, many.seconds),
        ]
        table(
            ["Work", "Once", "Ten times as much", "Time"],
            *([name, ms(once), ms(ten), times(ten / once)] for name, once, ten in rows),
        )

    def bundled(self) -> None:
        folder = ROOT / "scenarios"
        [seconds] = self.in_turn(lambda: self.ours.run(folder).seconds)
        count = len(list(folder.rglob("*.toml")))
        table(["Work", "Time"], [f"All {count} bundled scenarios", f"{seconds:.2f} s"])


def processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.machine()


def from_options(about: str, parts: list[str], rounds: int) -> tuple[Comparison, list[str]]:
    """Reads the command line, prints the machine and builds. Also gives the parts to run."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--profile", default="release", help="the Cargo profile to build")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    with torch_worker(options.threads) as torch:
        print(f"{processor()}, {options.threads} threads, PyTorch {torch.version}\n", flush=True)
    ours = Replicheck(options.profile, options.threads)
    return Comparison(ours, options.threads, options.rounds), options.only


def main() -> None:
    parts = ["limits", "kernels", "step", "sync", "replicas", "scaling", "bundled"]
    comparison, chosen = from_options(__doc__, parts, rounds=5)
    for part in chosen:
        getattr(comparison, part)()


if __name__ == "__main__":
    main()
