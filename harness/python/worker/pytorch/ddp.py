"""A job under DistributedDataParallel, as one of its ranks sees it."""

from __future__ import annotations

import inspect
from contextlib import nullcontext

from torch import Tensor, distributed
from torch.nn.parallel import DistributedDataParallel

from worker.pytorch.passes import Part, Scored, evaluate
from worker.pytorch.replica import Replica
from worker.pytorch.stand_ins import PARTS
from worker.wire import Message


class Distributed:
    def __init__(self, replica: Replica, group: distributed.ProcessGroup) -> None:
        self.replica, self.settings = replica, replica.settings
        newer = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
        key = "forward_sync_buffers" if newer else "broadcast_buffers"
        self.wrapper = DistributedDataParallel(
            replica.net,
            device_ids=[replica.device] if replica.device.type == "cuda" else None,
            process_group=group,
            **{key: self.settings["broadcast_buffers"]},
        )
        # The first backward has its own layout of buckets, and so its own order of sums. Running
        # it here makes a replayed step give the same bits as before.
        self.wrapper([], {})[0].backward()

    def call(self, call: Message) -> Message:
        (own,) = call["replicas"]
        self.replica.restore_modules(own["tensors"])
        self.wrapper.require_forward_param_sync = call["broadcast_next"]
        parts = [Part(fields, self.replica.device) for fields in own["parts"]]
        state: dict[str, Tensor] = {}
        if call["do"] == "train":
            self.replica.restore_training(own["tensors"])
            scored = self._backward(parts, call["sizes"])
            state = self.replica.step(own["imposed"])
        elif call["do"] == "forward":
            scored = self._forward(parts[0], call["sizes"][0])
            if self.settings["accumulate"] > 1:
                # A wrapper that still waits for this backward would reduce inside `no_sync`.
                scored.loss(1).backward()
        else:
            through = self.wrapper if call["wrapped"] else self.replica.net
            model = self.replica.average if call["ema"] else through
            scored = evaluate(model, parts[0], call["chunk"])
        return {
            "replicas": [scored.answer({**self.replica.modules(), **state})],
            "broadcast_next": self.wrapper.require_forward_param_sync,
        }

    def _forward(self, part: Part, sizes: list[int]) -> Scored:
        PARTS.set(sizes)
        self.wrapper.train()
        model = self.wrapper if self.settings["sync_gradients"] else self.replica.net
        return Scored(model(part.inputs, part.draws), part)

    def _backward(self, parts: list[Part], all_sizes: list[list[int]]) -> Scored:
        for part, sizes in zip(parts, all_sizes):
            with nullcontext() if part is parts[-1] else self.wrapper.no_sync():
                scored = self._forward(part, sizes)
                by_sample = self.settings["samples_count_equally"]
                samples = sum(sizes) / len(sizes) if by_sample else max(part.samples, 1)
                self.replica.scaler.scale(scored.loss(samples * len(parts))).backward()
        return scored
