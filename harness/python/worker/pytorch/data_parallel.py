"""A job under nn.DataParallel, all of whose replicas are in one process."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from worker.pytorch.net import Results
from worker.pytorch.passes import Part, Scored, evaluate
from worker.pytorch.replica import Replica
from worker.wire import Message


class RecordingDataParallel(nn.DataParallel):
    """It keeps the replicas of its last forward, whose buffers a scenario can look at."""

    latest: tuple[nn.Module, ...] = ()

    def replicate(self, module: nn.Module, device_ids: Any) -> Any:
        self.latest = tuple(super().replicate(module, device_ids))
        return list(self.latest)


class Parallel:
    def __init__(self, replica: Replica, gpus: list[int]) -> None:
        """With no `gpus` the wrapper would not split the batch, and copies stand in for it."""
        self.replica, self.net = replica, replica.net
        self.wrapper = RecordingDataParallel(self.net, gpus) if len(gpus) > 1 else None
        # The buffers of each replica but the first, by their paths.
        self.copies: list[dict[str, Tensor]] = []

    def call(self, call: Message) -> Message:
        first, device = call["replicas"][0], self.replica.device
        self.replica.restore_modules(first["tensors"])
        by_replica = [[Part(part, device) for part in one["parts"]] for one in call["replicas"]]
        batches = [list(parts) for parts in zip(*by_replica)]
        state: dict[str, Tensor] = {}
        if call["do"] == "train":
            self.replica.restore_training(first["tensors"])
            for parts, sizes in zip(batches, call["sizes"]):
                scored = self._forward(parts)
                loss = sum(one.loss(sum(sizes) * len(batches)) for one in scored)
                self.replica.scaler.scale(loss).backward()
            state = self.replica.step(first["imposed"])
        elif call["do"] == "forward":
            scored = self._forward(batches[0])
        else:
            self._copy_buffers(len(by_replica))
            model = self.replica.average if call["ema"] else self.net
            scored = [evaluate(model, part, call["chunk"]) for part in batches[0]]
        states = [{**self.replica.modules(), **state}]
        for copy in self.copies:
            states.append({f"model.{self.net.names[path]}": held for path, held in copy.items()})
        return {"replicas": [one.answer(state) for one, state in zip(scored, states)]}

    def _copy_buffers(self, replicas: int) -> None:
        buffers = dict(self.net.named_buffers())
        self.copies = [
            {path: b.clone() for path, b in buffers.items()} for _ in range(replicas - 1)
        ]

    def _forward(self, parts: list[Part]) -> list[Scored]:
        self.net.train()
        self._copy_buffers(len(parts))
        outputs = (
            [self.net(parts[0].inputs, parts[0].draws)]
            if self.wrapper is None
            else self._real(parts)
        )
        # On GPUs these are the parts that `chunk` left empty, for which no replica was made.
        for part, copy in list(zip(parts[1:], self.copies))[len(outputs) - 1 :]:
            outputs.append(torch.func.functional_call(self.net, copy, (part.inputs, part.draws)))
        return [Scored(output, part) for output, part in zip(outputs, parts)]

    def _real(self, parts: list[Part]) -> list[Results]:
        assert self.wrapper is not None
        draws = {key: torch.cat([part.draws[key] for part in parts]) for key in parts[0].draws}
        inputs = [torch.cat(pieces) for pieces in zip(*(part.inputs for part in parts))]
        output, loss = self.wrapper(inputs, draws)
        for copy, replica in zip(self.copies, self.wrapper.latest[1:]):
            copy.update(replica.named_buffers())
        sizes = [part.samples for part in parts[: len(self.wrapper.latest)]]
        losses = [None] * len(sizes) if loss is None else loss.split(sizes)
        return list(zip(output.split(sizes), losses))
