"""The model. A layer type is one method of `Builder`, under the type's name."""

from __future__ import annotations

from typing import Callable

from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

from worker import outline
from worker.outline import Layer
from worker.wire import Message

RENAMED = {"gamma": "weight", "beta": "bias"}


class FunctionBlock(gluon.Block):
    """A function of the input that calls some blocks."""

    def __init__(self, function: Callable[[nd.NDArray], nd.NDArray], *blocks: gluon.Block) -> None:
        super().__init__()
        self.function = function
        for block in blocks:
            self.register_child(block)

    def forward(self, x: nd.NDArray) -> nd.NDArray:
        return self.function(x)


class Builder:
    def __init__(self, layers: list[Message]) -> None:
        self.waiting = outline.layers(layers)
        # By their names in the scenario.
        self.parameters: dict[str, gluon.Parameter] = {}
        # The dropout masks of the forward under way.
        self.masks: dict[int, nd.NDArray] = {}
        self.dropouts = 0
        self.net = nn.Sequential()
        self.net.add(*[self.build(layer) for layer in self.waiting])

    def build(self, layer: Layer) -> gluon.Block:
        return getattr(self, layer.type)(layer)

    def chain(self, count: int) -> gluon.Block:
        chain = nn.Sequential()
        chain.add(*[self.build(next(self.waiting)) for _ in range(count)])
        return chain

    def named(self, layer: Layer, block: gluon.Block, *keys: str) -> gluon.Block:
        for key in keys:
            if getattr(block, key) is not None:
                self.parameters[f"{layer.name}.{RENAMED.get(key, key)}"] = getattr(block, key)
        return block

    def linear(self, layer: Layer) -> gluon.Block:
        block = nn.Dense(layer.keys["out"], use_bias=layer.keys["bias"], in_units=layer.input[0])
        return self.named(layer, block, "weight", "bias")

    def conv2d(self, layer: Layer) -> gluon.Block:
        keys = layer.keys
        window = layer.size("kernel"), layer.size("stride", 1), layer.size("padding", 0)
        settings = {"groups": keys["groups"], "use_bias": keys["bias"]}
        block = nn.Conv2D(keys["out"], *window, in_channels=layer.input[0], **settings)
        return self.named(layer, block, "weight", "bias")

    def batch_norm(self, layer: Layer) -> gluon.Block:
        keys = layer.keys
        block = nn.BatchNorm(
            # It weighs the old value. A cumulative average comes here only where nothing moves.
            momentum=1.0 if keys["momentum"] == "cumulative" else 1 - keys["momentum"],
            epsilon=keys["eps"],
            center=keys["affine"],
            scale=keys["affine"],
            use_global_stats=keys["use_running_stats"],
            in_channels=layer.input[0],
        )
        if keys["affine"]:
            self.named(layer, block, "gamma", "beta")
        if keys["track_running_stats"]:
            return self.named(layer, block, "running_mean", "running_var")

        def by_batch(x: nd.NDArray) -> nd.NDArray:
            with autograd.train_mode():
                return block(x)

        return FunctionBlock(by_batch, block)

    def relu(self, _: Layer) -> gluon.Block:
        return nn.Activation("relu")

    def silu(self, _: Layer) -> gluon.Block:
        return nn.Swish()

    def sigmoid(self, _: Layer) -> gluon.Block:
        return nn.Activation("sigmoid")

    def flatten(self, _: Layer) -> gluon.Block:
        return nn.Flatten()

    def max_pool(self, layer: Layer) -> gluon.Block:
        pool, kernel = nn.MaxPool2D if len(layer.input) == 3 else nn.MaxPool1D, layer.size("kernel")
        return pool(kernel, layer.size("stride", kernel), layer.size("padding", 0))

    def global_avg_pool(self, layer: Layer) -> gluon.Block:
        block = nn.Sequential()
        pools = [nn.Flatten, nn.GlobalAvgPool1D, nn.GlobalAvgPool2D]
        block.add(pools[len(layer.input) - 1](), nn.Flatten())
        return block

    def dropout(self, _: Layer) -> gluon.Block:
        number, self.dropouts = self.dropouts, self.dropouts + 1
        return FunctionBlock(
            lambda x: x * self.masks[number].reshape(x.shape) if autograd.is_training() else x
        )

    def squeeze_excite(self, layer: Layer) -> gluon.Block:
        gate, shape = self.chain(5), (0, 0) + (1,) * (len(layer.input) - 1)
        return FunctionBlock(lambda x: nd.broadcast_mul(x, gate(x).reshape(shape)), gate)

    def residual(self, layer: Layer) -> gluon.Block:
        body, shortcut = (self.chain(len(layer.keys[path])) for path in ("body", "shortcut"))
        scale = 1.0 if layer.keys["scale"] is None else layer.keys["scale"]
        return FunctionBlock(lambda x: scale * body(x) + shortcut(x), body, shortcut)
