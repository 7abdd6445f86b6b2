"""A job whose replicas are contexts."""

from __future__ import annotations

import math

import mxnet as mx
from mxnet import autograd, gluon, nd

from worker.gluon.layers import Builder
from worker.gluon.tensors import array, tensor, values
from worker.gluon.trainer import Trainer
from worker.wire import Array, Message

EMPTY = Array("f32", [0], b"")


class Job:
    def __init__(self, plan: Message, settings: Message) -> None:
        self.settings, self.model = settings, Builder(plan["model"]["layers"])
        self.no_output = Array("f32", [0, *plan["output"]], b"")
        self.contexts = [mx.cpu(index) for index in range(settings["replicas"])]
        self.trained = {}
        for name in settings["parameters"]:
            parameter = self.model.parameters[name]
            if name in settings["frozen"]:
                parameter.grad_req = "null"
            else:
                parameter.grad_req = "add" if settings["accumulate"] > 1 else "write"
                self.trained[name] = parameter
        self.model.net.initialize(mx.init.Zero(), self.contexts)

    def call(self, call: Message) -> Message:
        replicas = call["replicas"]
        batches = list(zip(*(own["parts"] for own in replicas)))
        states: list[dict[str, Array]] = [{} for _ in replicas]
        if call["do"] == "train":
            rate = float(values(replicas[0]["tensors"]["scheduler.lr"])[0])
            trainer = Trainer(self.model.net, self.trained, self.settings, rate)
            if not call["new_trainer"]:
                trainer.skip_first_copy()
            self._restore(replicas)
            self.model.net.collect_params().zero_grad()
            for parts, sizes in zip(batches, call["sizes"]):
                pairs = zip(parts, self.contexts)
                passes = [self._backward(*pair, sum(sizes) * len(batches)) for pair in pairs]
            states = trainer.step(replicas)
        else:
            self._restore(replicas)
            with autograd.record() if call["do"] == "forward" else autograd.predict_mode():
                pairs = zip(batches[0], self.contexts)
                passes = [self._forward(*pair, call.get("chunk")) for pair in pairs]
        answers = zip(passes, batches[-1], states, self.contexts)
        return {"replicas": [self._answer(*answer) for answer in answers]}

    def _restore(self, replicas: list[Message]) -> None:
        for name, parameter in self.model.parameters.items():
            copies = [own["tensors"][f"model.{name}"] for own in replicas]
            if all(copy == copies[0] for copy in copies):
                parameter.set_data(tensor(copies[0]))
            else:
                for copy, context in zip(copies, self.contexts):
                    parameter.data(context)[:] = tensor(copy, context)

    def _forward(
        self, part: Message, context: mx.Context, chunk: int | None = None
    ) -> tuple[nd.NDArray, nd.NDArray] | None:
        """The outputs and each sample's loss, if there are samples."""
        samples = part["inputs"][0].shape[0]
        if samples == 0:
            return None
        x, y = tensor(part["inputs"][0], context), tensor(part["y"], context).astype("float32")
        self.model.masks = {int(key): tensor(mask, context) for key, mask in part["draws"].items()}
        if chunk is None or samples <= chunk:
            output = self.model.net(x)
        else:
            pieces = [self.model.net(x[at : at + chunk]) for at in range(0, samples, chunk)]
            output = nd.concat(*pieces, dim=0)
        classes = part["y"].dtype == "i64"
        loss = gluon.loss.SoftmaxCrossEntropyLoss() if classes else gluon.loss.L2Loss(weight=2)
        return output, loss(output, y)

    def _backward(
        self, part: Message, context: mx.Context, divisor: int
    ) -> tuple[nd.NDArray, nd.NDArray] | None:
        with autograd.record():
            result = self._forward(part, context)
            if result is None:
                # A Trainer refuses a context whose gradients no backward has written.
                loss = nd.add_n(*(each.data(context).sum() for each in self.trained.values())) * 0
            else:
                loss = result[1] * (math.inf if part["overflows"] else 1 / divisor)
        loss.backward()
        return result

    def _answer(
        self,
        result: tuple[nd.NDArray, nd.NDArray] | None,
        part: Message,
        state: dict[str, Array],
        context: mx.Context,
    ) -> Message:
        for name, parameter in self.model.parameters.items():
            state[f"model.{name}"] = array(parameter.data(context))
        if result is None:
            return {
                "tensors": {**state, "output": self.no_output},
                "losses": EMPTY,
                "hits": EMPTY,
            }
        (output, losses), hits = result, EMPTY
        if part["y"].dtype == "i64":
            hits = array(output.argmax(axis=1) == tensor(part["y"], context).astype("float32"))
        return {
            "tensors": {**state, "output": array(output)},
            "losses": array(losses),
            "hits": hits,
        }
