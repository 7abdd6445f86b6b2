"""A real Trainer and MXNet's own optimizers, whose state a scenario holds in PyTorch's terms."""

from __future__ import annotations

import math
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import gluon, nd

from worker.gluon.tensors import array, tensor, values
from worker.wire import Array, Message


class Adam(mx.optimizer.Adam):
    """MXNet adds epsilon before the bias correction, and PyTorch after it."""

    def __init__(self, eps: float, **keys: Any) -> None:
        super().__init__(**keys)
        self.eps = eps

    def update(self, index: int, *tensors: Any) -> None:
        self.epsilon = self.eps * math.sqrt(1 - self.beta2 ** (self._index_update_count[index] + 1))
        super().update(index, *tensors)


def _optimizer(settings: Message, rate: float) -> mx.optimizer.Optimizer:
    kind, keys = settings["optimizer"]
    shared = {"learning_rate": rate, "wd": keys["weight_decay"]}
    if kind == "Adam":
        return Adam(keys["eps"], beta1=keys["betas"][0], beta2=keys["betas"][1], **shared)
    return mx.optimizer.create(
        "nag" if keys["nesterov"] else "sgd", momentum=keys["momentum"], **shared
    )


class Trainer:
    """It lasts for one step. The optimizer runs on each context, where its state can be read."""

    def __init__(
        self, net: gluon.Block, trained: dict[str, gluon.Parameter], settings: Message, rate: float
    ) -> None:
        self.trained, self.settings, self.rate = trained, settings, rate
        self.listed = list(net.collect_params().values())
        # MXNet's momentum is PyTorch's times minus the rate, and a rate of 0 would lose it.
        self.optimizer = _optimizer(settings, rate or 1.0)
        self.factors = {
            slot: -(rate or 1.0) if slot == "momentum_buffer" else 1.0
            for slot in settings["slots"]
            if slot != "step"
        }
        self.trainer = gluon.Trainer(self.listed, self.optimizer, update_on_kvstore=False)

    def skip_first_copy(self) -> None:
        """A Trainer's first sum copies context 0's model to all. One that has stepped does not."""
        self.trainer.allreduce_grads()

    def step(self, replicas: list[Message]) -> list[dict[str, Array]]:
        """Gives each context's gradients and optimizer state."""
        self.trainer.allreduce_grads()
        states = [self._prepare(mx.cpu(index), own) for index, own in enumerate(replicas)]
        weights = [held for parameter in self.trained.values() for held in parameter.list_data()]
        kept = [(held, held.copy()) for held in weights if self.rate == 0]
        self.trainer.update(1)
        for held, before in kept:
            held[:] = before
        return [{**state, **self._state(mx.cpu(index))} for index, state in enumerate(states)]

    def _prepare(self, context: mx.Context, own: Message) -> dict[str, Array]:
        gradients = {f"grad.{name}": p.grad(context) for name, p in self.trained.items()}
        if self.settings["clip_grad_norm"] is not None:
            gluon.utils.clip_global_norm(list(gradients.values()), self.settings["clip_grad_norm"])
        computed = {name: array(gradient) for name, gradient in gradients.items()}
        for name, gradient in own["imposed"].items():
            gradients[name][:] = tensor(gradient, context)

        updater, state = self.trainer._updaters[context.device_id], own["tensors"]
        counts = self.optimizer._all_index_update_counts.setdefault(context.device_id, {})
        for name, parameter in self.trained.items():
            index, steps = self.listed.index(parameter), state.get(f"optimizer.{name}.step")
            counts[index] = int(values(steps)[0]) if steps else 0
            slots = [(state.get(f"optimizer.{name}.{slot}"), f) for slot, f in self.factors.items()]
            held = [
                tensor(found, context) * factor if found else nd.zeros(parameter.shape, context)
                for found, factor in slots
            ]
            if held:
                updater.states[index] = held[0] if len(held) == 1 else tuple(held)
                updater.states_synced[index] = True
        return computed

    def _state(self, context: mx.Context) -> dict[str, Array]:
        state, updater = {}, self.trainer._updaters[context.device_id]
        for name, parameter in self.trained.items():
            index = self.listed.index(parameter)
            held = updater.states[index]
            for (slot, factor), value in zip(
                self.factors.items(), held if isinstance(held, tuple) else [held]
            ):
                state[f"optimizer.{name}.{slot}"] = array(value / factor)
            if "step" in self.settings["slots"]:
                steps = self.optimizer._all_index_update_counts[context.device_id][index]
                state[f"optimizer.{name}.step"] = Array("f32", [], np.float32(steps).tobytes())
        return state
