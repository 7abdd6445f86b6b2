"""The one process's answers."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace

import mxnet as mx
from mxnet import gluon

from worker.gluon.job import Job
from worker.gluon.tensors import DTYPES, tensor, values
from worker.wire import Array, Connection, Message, decode, encode


class Session:
    def __init__(self) -> None:
        self.plan: Message = {}
        self.jobs: dict[str, Job] = {}

    def answer(self, request: Message) -> Message:
        if request["do"] == "describe":
            return {"version": mx.__version__, "gpus": [], "local_rank": 0}
        if request["do"] == "begin":
            self.plan, self.jobs = request, {}
            return {}
        if request["do"] == "store":
            return {"copies": [_round_trip([copy]) for copy in request["copies"]]}
        if request["do"] == "average":
            return {"copies": [_round_trip(request["copies"])]}
        if request["job"] not in self.jobs:
            self.jobs[request["job"]] = Job(self.plan, self.plan["jobs"][request["job"]])
        return self.jobs[request["job"]].call(request)


def _holder(like: dict[str, Array], contexts: int) -> gluon.Block:
    """A block with a child for each tensor: only a name with a dot is loaded by its path."""
    holder = gluon.Block()
    for array in like.values():
        child = gluon.Block()
        child.value = child.params.get(
            "value", shape=values(array).shape, dtype=DTYPES[array.dtype], grad_req="null"
        )
        holder.register_child(child)
    holder.initialize(mx.init.Zero(), [mx.cpu(index) for index in range(contexts)])
    return holder


def _round_trip(copies: list[dict[str, Array]]) -> dict[str, Array]:
    """Saves and loads parameters whose contexts hold these copies, which gives their mean."""
    first = copies[0]
    saved, loaded = _holder(first, len(copies)), _holder(first, 1)
    for name, parameter in zip(first, saved.collect_params().values()):
        for copy, held in zip(copies, parameter.list_data()):
            held[:] = tensor(copy[name], held.context)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "checkpoint.params")
        saved.save_parameters(path)
        loaded.load_parameters(path)
    read = (parameter.data().asnumpy().tobytes() for parameter in loaded.collect_params().values())
    return {name: replace(array, data=data) for (name, array), data in zip(first.items(), read)}


def serve() -> None:
    session, connection = Session(), Connection(1)
    while True:
        connection.send([encode(session.answer(decode(frame))) for frame in connection.receive()])
