"""A model of typed layers. A layer type is one method of `Builder`, under the type's name."""

from __future__ import annotations

from functools import partial
from typing import Callable

import torch
from torch import Tensor, distributed, nn

from worker import outline
from worker.outline import Layer
from worker.pytorch import sync_batch_norm
from worker.pytorch.net import Net, Results
from worker.pytorch.stand_ins import Autocast, MaskedDropout
from worker.wire import Message

WEIGHT_NORM = {"original0": "weight_g", "original1": "weight_v"}


class Builder:
    def __init__(
        self,
        layers: list[Message],
        autocast: torch.dtype | None,
        group: distributed.ProcessGroup | None,
        pytorch_sync_gradient: bool = False,
    ) -> None:
        """`group` holds the ranks that share batch statistics."""
        self.waiting, self.autocast, self.group = outline.layers(layers), autocast, group
        self.pytorch_sync_gradient = pytorch_sync_gradient
        # By a tensor's id, its name in the scenario.
        self.names: dict[int, str] = {}
        self.fixed: list[nn.Module] = []
        self.dropouts = 0

    def build(self, layer: Layer) -> nn.Module:
        module = getattr(self, layer.type)(layer)
        for path, tensor in module.state_dict(keep_vars=True).items():
            key = path.rpartition(".")[2]
            self.names.setdefault(id(tensor), f"{layer.name}.{WEIGHT_NORM.get(key, key)}")
        return module

    def chain(self, count: int) -> nn.Module:
        return nn.Sequential(*(self.build(next(self.waiting)) for _ in range(count)))

    def weighted(
        self, layer: Layer, module: nn.Module, compute: Callable[..., Tensor]
    ) -> nn.Module:
        if layer.keys["weight_norm"]:
            module = nn.utils.parametrizations.weight_norm(module)
        return module if self.autocast is None else Autocast(module, compute, self.autocast)

    def linear(self, layer: Layer) -> nn.Module:
        module = nn.Linear(layer.input[0], layer.keys["out"], layer.keys["bias"])
        return self.weighted(layer, module, nn.functional.linear)

    def conv2d(self, layer: Layer) -> nn.Module:
        keys, kernel = layer.keys, layer.size("kernel")
        window = {"stride": layer.size("stride", 1), "padding": layer.size("padding", 0)}
        window["groups"] = keys["groups"]
        module = nn.Conv2d(layer.input[0], keys["out"], kernel, bias=keys["bias"], **window)
        return self.weighted(layer, module, partial(nn.functional.conv2d, **window))

    def batch_norm(self, layer: Layer) -> nn.Module:
        keys = layer.keys
        momentum = None if keys["momentum"] == "cumulative" else keys["momentum"]
        settings = (
            layer.input[0],
            keys["eps"],
            momentum,
            keys["affine"],
            keys["track_running_stats"],
        )
        plain = nn.BatchNorm2d if len(layer.input) == 3 else nn.BatchNorm1d
        if self.group is None:
            module = plain(*settings)
        else:
            module = sync_batch_norm.build(plain, settings, self.group, self.pytorch_sync_gradient)
        if keys["use_running_stats"]:
            self.fixed.append(module)
        return module

    def relu(self, _: Layer) -> nn.Module:
        return nn.ReLU()

    def silu(self, _: Layer) -> nn.Module:
        return nn.SiLU()

    def sigmoid(self, _: Layer) -> nn.Module:
        return nn.Sigmoid()

    def flatten(self, _: Layer) -> nn.Module:
        return nn.Flatten()

    def max_pool(self, layer: Layer) -> nn.Module:
        pool, kernel = nn.MaxPool2d if len(layer.input) == 3 else nn.MaxPool1d, layer.size("kernel")
        return pool(kernel, layer.size("stride", kernel), layer.size("padding", 0))

    def global_avg_pool(self, layer: Layer) -> nn.Module:
        pools = [nn.Identity, nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d]
        return nn.Sequential(pools[len(layer.input) - 1](1), nn.Flatten())

    def dropout(self, _: Layer) -> nn.Module:
        self.dropouts += 1
        return MaskedDropout(self.dropouts - 1)

    def squeeze_excite(self, _: Layer) -> nn.Module:
        return Gated(self.chain(5))

    def residual(self, layer: Layer) -> nn.Module:
        body, shortcut = (self.chain(len(layer.keys[path])) for path in ("body", "shortcut"))
        return Residual(body, shortcut, 1.0 if layer.keys["scale"] is None else layer.keys["scale"])


class Gated(nn.Module):
    def __init__(self, gate: nn.Module) -> None:
        super().__init__()
        self.gate = gate

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x).view(x.shape[:2] + (1,) * (x.dim() - 2))


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module, scale: float) -> None:
        super().__init__()
        self.body, self.shortcut, self.scale = body, shortcut, scale

    def forward(self, x: Tensor) -> Tensor:
        return self.scale * self.body(x) + self.shortcut(x)


class Layers(Net):
    def __init__(self, builder: Builder) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(builder.build(layer) for layer in builder.waiting))
        self.fixed = builder.fixed
        held = self.state_dict(keep_vars=True)
        self.names = {path: builder.names[id(tensor)] for path, tensor in held.items()}

    def train(self, mode: bool = True) -> Layers:
        super().train(mode)
        for module in self.fixed:
            module.eval()
        return self

    def run(self, inputs: list[Tensor]) -> Results:
        return self.layers(inputs[0]), None
