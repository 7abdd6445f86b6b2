"""A job of three ranks. Each writes what `assert_in_sync` did in each case."""

import datetime
import json
import os
import sys
from unittest import mock

import torch
from torch import distributed, nn
from torch.distributed.fsdp import fully_shard

import replicheck


def main(rank):
    distributed.init_process_group(
        "gloo", "file://" + os.path.abspath("store"), datetime.timedelta(seconds=60), 3, rank
    )
    outcomes = {}

    def case(name, value, **options):
        try:
            outcomes[name] = ["passed", replicheck.assert_in_sync(value, **options)]
        except (AssertionError, replicheck.Error) as error:
            outcomes[name] = [type(error).__name__, str(error)]

    def model():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 6), nn.BatchNorm1d(6))

    wrapped = nn.parallel.DistributedDataParallel(model())
    optimizer = torch.optim.Adam(wrapped.parameters())
    case("fresh", wrapped)
    wrapped(torch.randn(4, 3) + rank).square().mul(torch.randn(4, 6)).sum().backward()
    optimizer.step()
    case("own statistics", wrapped)
    case("allowed statistics", [wrapped, optimizer], allow="replica-statistics-differ")
    wrapped.module[0].bias.data[0] += rank == 2
    with mock.patch("replicheck._ranks._CHUNK_BYTES", 1000):
        case("a weight too", wrapped, allow="replica-statistics-differ")
    case("own step", {"net": model(), "step": rank // 2})

    with torch.inference_mode():
        case("inference mode", model())
    infinite = model()
    infinite.register_buffer("best", torch.tensor(float("inf")))
    case("shared infinity", infinite)
    infinite[0].weight.data[0, 0] *= float("nan") if rank == 1 else 1
    case("one NaN", infinite)
    case("missing tensor", model()[: 1 + (rank != 1)])

    sharded = fully_shard(model(), mesh=distributed.init_device_mesh("cpu", (3,)))
    case("sharded", sharded)
    sharded[1].running_mean += rank
    case("sharded, with own statistics", sharded)

    group = distributed.new_group([1, 2])
    case("group", {"weight": torch.full([2], float(rank > 0))}, group=group)
    case("group that differs", {"weight": torch.full([2], float(rank))}, group=group)

    case("cannot be saved", {"weight": torch.ones(2), "hook": (lambda: 0) if rank == 2 else None})
    with mock.patch("os.link", side_effect=OSError("disk full")):
        case("cannot be stored", model())
    case("bad option", model(), allow="no-such-cause")
    case("afterwards", model())

    with open(f"outcomes{rank}.json", "w") as file:
        json.dump(outcomes, file)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]))
