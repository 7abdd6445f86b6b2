"""PyTorch's side of the comparisons: answers each line of JSON on its input with one number."""

import json
import resource
import statistics
import sys
import time
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import imported_models
import torch
from torch import nn

Keys = dict[str, Any]
OPTIMIZERS: Keys = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}


def mean_seconds(work: Callable[[], object], times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        work()
    return (time.perf_counter() - start) / times


def batch_norm(shape: list[int], channels_last: bool, seconds: float) -> float:
    """Times the forward and backward kernels alone, as criterion times ours: no autograd."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x, dy = (torch.rand(shape).contiguous(memory_format=layout) for _ in range(2))
    gamma, beta = torch.rand(2, shape[1])

    def work() -> object:
        aten = torch.ops.aten
        y, mean, inverse_std = aten.native_batch_norm(x, gamma, beta, None, None, True, 0.1, 1e-5)
        saved = (gamma, None, None, mean, inverse_std)
        return y, aten.native_batch_norm_backward(dy, x, *saved, True, 1e-5, [True] * 3)

    times = 1 + int(seconds / 10 / mean_seconds(work, 10))
    return statistics.median(mean_seconds(work, times) for _ in range(10))


class Residual(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut

    def forward(self, x: torch.Tensor) -> Any:
        return self.body(x).add_(self.shortcut(x))


def chain(layers: list[Keys], channels: int) -> tuple[nn.Module, int]:
    """The layers that the benchmarks use, working in place where torchvision's do."""
    modules: list[nn.Module] = []
    for keys in layers:
        window = (keys.get("kernel", 1), keys.get("stride", 1), keys.get("padding", 0))
        match keys["type"]:
            case "conv2d":
                modules.append(nn.Conv2d(channels, keys["out"], *window, bias=keys["bias"]))
            case "linear":
                modules.append(nn.Linear(channels, keys["out"]))
            case "batch_norm":
                modules.append(nn.BatchNorm2d(channels))
            case "relu":
                modules.append(nn.ReLU(inplace=True))
            case "max_pool":
                modules.append(nn.MaxPool2d(*window))
            case "global_avg_pool":
                modules += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
            case "residual":
                shortcut, _ = chain(keys.get("shortcut", []), channels)
                body, channels = chain(keys["body"], channels)
                modules.append(Residual(body, shortcut))
            case other:
                raise ValueError(f"no benchmark has a layer of type {other}")
        channels = keys.get("out", channels)
    return nn.Sequential(*modules), channels


def warm_step(
    model: nn.Module, x: Any, classes: int, settings: Keys, channels_last: bool
) -> Callable[[], None]:
    """One step of a bare loop, already warm. A model that takes a dict gives its own loss."""
    labels = torch.randint(classes, (len(x),))
    if channels_last:
        x = x.contiguous(memory_format=torch.channels_last)
        model.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    options = {key: value for key, value in settings.items() if key != "type"}
    optimizer = OPTIMIZERS[settings["type"]](model.parameters(), **options)

    def step() -> None:
        optimizer.zero_grad()
        loss: Any = (
            model(**x).loss
            if isinstance(x, dict)
            else nn.functional.cross_entropy(model(x), labels)
        )
        loss.backward()
        optimizer.step()

    mean_seconds(step, 2)
    return step


@cache
def training_step(scenario: str, channels_last: bool) -> Callable[[], None]:
    """Of a scenario's layers, or of the imported model that the scenario is named after."""
    keys = tomllib.loads(Path(scenario).read_text(encoding="utf-8"))
    if "graph" in keys["model"]:
        model, x = getattr(imported_models, Path(scenario).stem)()
        classes = imported_models.CLASSES
    else:
        shape = keys["model"]["input"]
        model, classes = chain(keys["model"]["layers"], shape[0])
        x = torch.randn(keys["training"]["batch"], *shape)
    return warm_step(model, x, classes, keys["training"]["optimizer"], channels_last)


def train(scenario: str, channels_last: bool, steps: int) -> float:
    return mean_seconds(training_step(scenario, channels_last), steps)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    # An optimizer imports more of PyTorch, which should not count as the model's memory.
    torch.optim.SGD([torch.zeros(1)]).step()
    print(torch.__version__, flush=True)
    requests: dict[str, Callable[..., float]] = {
        "batch_norm": batch_norm,
        "train": train,
        "peak": peak,
    }
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(requests[name](*arguments), flush=True)


if __name__ == "__main__":
    main()
