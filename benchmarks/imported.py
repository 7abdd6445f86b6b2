#!/usr/bin/env python3
"""Imports four ordinary models, and times a training step of each beside PyTorch's eager loop.

Needs what compare.py needs, and torchvision and transformers beside PyTorch.
"""

import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from compare import Comparison, from_options, ms, table, times
from contenders import HERE, PYTHON, Replicheck, torch_worker

SCENARIO = """snapshot = false

[model]
graph = "model.json"
weights = "weights.safetensors"

[data]
file = "batch.safetensors"

[training]
gpus = 1
loss = "{loss}"
optimizer = {optimizer}
sync_batch_norm = true
loss_weighting = "samples"

[[sequence]]
do = "train"
steps = 1
"""
SGD = '{ type = "sgd", lr = 0.01, momentum = 0.9 }'
ADAMW = '{ type = "adamw", lr = 1e-4, weight_decay = 0.01 }'


@dataclass(frozen=True)
class Model:
    """One of imported_models.py."""

    name: str
    loss: str
    optimizer: str
    # Steps in a round.
    steps: int
    # Whether PyTorch is timed with channels last too.
    convolutional: bool = False


MODELS = [
    Model("resnet18", "cross_entropy", SGD, 12, convolutional=True),
    Model("mobilenet_v2", "cross_entropy", SGD, 24, convolutional=True),
    Model("vit", "cross_entropy", ADAMW, 24),
    Model("gpt2", "model", ADAMW, 20),
]


def imported(ours: Replicheck, model: Model, folder: Path) -> Path:
    """Imports a model, and gives its scenario."""
    models = HERE / "imported_models.py"
    command = [ours.binary, "import", f"{models}:{model.name}", "--to", str(folder)]
    subprocess.run([*command, "--python", PYTHON], stdout=subprocess.DEVNULL, check=True)
    if model.loss == "cross_entropy":
        subprocess.run([PYTHON, models, folder / "batch.safetensors"], check=True)
    path = folder / f"{model.name}.toml"
    path.write_text(SCENARIO.format(loss=model.loss, optimizer=model.optimizer), encoding="utf-8")
    return path


def rows(comparison: Comparison, model: Model, path: Path) -> tuple[list[str], list[str]]:
    """The model's row against PyTorch, and that of its replicas."""
    one, eight = (comparison.steps(path, model.steps, gpus=gpus) for gpus in [1, 8])
    layouts = [False, True] if model.convolutional else [False]
    with ExitStack() as stack:
        workers = [stack.enter_context(torch_worker(comparison.threads)) for _ in layouts]
        idle = workers[0].peak_mib()
        timers = [
            partial(worker.ask, "train", str(path), last, model.steps)
            for worker, last in zip(workers, layouts, strict=True)
        ]
        theirs = comparison.in_turn(one.measure, eight.measure, *timers)[2:]
        peaks = [f"{one.peak_mib:.0f} MiB", f"{workers[0].peak_mib():.0f} MiB ({idle:.0f} idle)"]
    missing = [""] * (2 - len(theirs))
    ratios = [times(seconds / one.seconds) for seconds in theirs]
    return (
        [model.name, ms(one.seconds), *map(ms, theirs), *missing, *ratios, *missing, *peaks],
        [model.name, ms(one.seconds), ms(eight.seconds), times(eight.seconds / one.seconds)],
    )


def main() -> None:
    comparison, chosen = from_options(__doc__, [model.name for model in MODELS], rounds=3)
    results = []
    for model in (model for model in MODELS if model.name in chosen):
        with tempfile.TemporaryDirectory() as folder:
            results.append(rows(comparison, model, imported(comparison.ours, model, Path(folder))))
    steps, replicas = zip(*results, strict=True)
    heads = ["replicheck", "PyTorch", "Channels last"]
    ratios = ["Speed against PyTorch", "Against channels last"]
    table(["One step", *heads, *ratios, "Our peak", "PyTorch's peak"], *steps)
    table(["One step with SyncBatchNorm", "1 replica", "8 replicas", "Time"], *replicas)


if __name__ == "__main__":
    main()
