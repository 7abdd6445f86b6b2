"""One rank's answers."""

from __future__ import annotations

import os
import signal
import tempfile
import time
import warnings

import torch
from torch import distributed

from worker.pytorch.data_parallel import Parallel
from worker.pytorch.ddp import Distributed
from worker.pytorch.imported import Groups
from worker.pytorch.relay import IDLE_TIMEOUT, relay
from worker.pytorch.replica import Replica
from worker.pytorch.tensors import arrays, tensor
from worker.wire import Message, decode, encode


class Session:
    def __init__(self) -> None:
        self.local_rank = int(os.environ["LOCAL_RANK"])
        self.plan: Message = {}
        self.jobs: dict[str, Distributed | Parallel] = {}
        # They are kept between plans. By backend, first rank and size.
        self.groups: dict[tuple[str, int, int], distributed.ProcessGroup] = {}

    def answer(self, request: Message) -> Message:
        if request["do"] == "describe":
            return {"version": str(torch.__version__), "local_rank": self.local_rank, **_gpus()}
        if request["do"] == "begin":
            self._begin(request)
            return {}
        if request["do"] == "store":
            return {"copies": [_round_trip(copy) for copy in request["copies"]]}
        if request["job"] not in self.jobs:
            self.jobs[request["job"]] = self._job(self.plan["jobs"][request["job"]])
        return self.jobs[request["job"]].call(request)

    def _begin(self, plan: Message) -> None:
        self.plan, self.jobs = plan, {}
        if self.local_rank < len(plan["gpus"]):
            torch.cuda.set_device(plan["gpus"][self.local_rank])
        # Every rank takes part in making a group, even one that it is not in.
        for job in plan["jobs"].values():
            if job["distributed"]:
                for size in (job["replicas"], job["statistics_group"]):
                    for first in range(0, job["replicas"], size) if size > 1 else [0]:
                        self._group(first, size)

    def _group(self, first: int, size: int) -> distributed.ProcessGroup:
        backend = "nccl" if self.plan["gpus"] else "gloo"
        if (backend, first, size) not in self.groups:
            ranks = list(range(first, first + size))
            self.groups[backend, first, size] = distributed.new_group(ranks, IDLE_TIMEOUT, backend)
        return self.groups[backend, first, size]

    def _job(self, settings: Message) -> Distributed | Parallel:
        model, gpus, size = self.plan["model"], self.plan["gpus"], settings["statistics_group"]
        device = torch.device("cuda", gpus[self.local_rank]) if gpus else torch.device("cpu")
        if not settings["distributed"]:
            wrapped_on = [] if settings["own_split"] else gpus[: settings["replicas"]]
            return Parallel(Replica(model, settings, device, Groups()), wrapped_on)
        sync_group = self._group(distributed.get_rank() // size * size, size) if size > 1 else None
        everyone = self._group(0, settings["replicas"])
        groups = Groups(sync_group, everyone if settings["sum_group"] > 1 else None)
        return Distributed(Replica(model, settings, device, groups), everyone)


def _gpus() -> Message:
    try:
        names = [torch.cuda.get_device_name(gpu) for gpu in range(torch.cuda.device_count())]
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        # Counting GPUs does not start CUDA, so it works even with a driver that is too old.
        return {"gpus": [], "cuda_error": str(error).strip().partition("\n")[0]}
    return {"gpus": names}


def _round_trip(copy: Message) -> Message:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "checkpoint.pt")
        torch.save({name: tensor(array) for name, array in copy.items()}, path)
        return arrays(torch.load(path, weights_only=True))


def serve() -> None:
    # A forked rank inherits torchrun's handler, which cannot run while a collective waits.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if "OMP_NUM_THREADS" in os.environ:
        # It is set after the import that a forked rank inherits.
        torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"].partition(",")[0]))
    # TF32 would round every product to ten bits.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    # A step that the scaler skips looks to the scheduler like one that was forgotten.
    warnings.filterwarnings("ignore", r".*lr_scheduler\.step\(\)")
    session = Session()
    try:
        relay(lambda frame: encode(session.answer(decode(frame))))
    except RuntimeError as error:
        if "by peer" in str(error):
            # torchrun names the first rank that it finds dead, which should be that peer.
            time.sleep(3)
        raise
