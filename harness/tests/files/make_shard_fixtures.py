"""Writes fixtures/shards: checkpoints that several ranks saved, and what their libraries merge.

    torchrun --nproc-per-node 4 make_shard_fixtures.py

Needs PyTorch, safetensors and DeepSpeed, and no GPU.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed._shard import sharded_tensor
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

OUT = Path("fixtures/shards")
SAFETENSORS = dcp.filesystem.SerializationFormat.SAFETENSORS


def save(state: Any, name: str) -> None:
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, OUT / name)


def save_ranks(state: dict[str, Any], folder: str) -> None:
    save(state, f"{folder}/rank{dist.get_rank()}.pt")


def save_whole(state: dict[str, Any], name: str) -> None:
    if dist.get_rank() == 0:
        save(state, name)


def model() -> nn.Module:
    """Sizes that no number of ranks divides. Some ranks get nothing of the last layer."""
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 11), nn.Linear(11, 7), nn.Linear(7, 2))


def fsdp(line: DeviceMesh, grid: DeviceMesh) -> None:
    save_whole({"model": model().state_dict(), "step": 3}, "whole.pt")
    parallel = model()
    parallelize_module(parallel, grid["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    for folder, net, mesh in [
        ("fsdp", model(), line),
        ("hybrid", model(), grid),
        ("fsdp_and_tp", parallel, grid["dp"]),
    ]:
        state = {"model": fully_shard(net, mesh=mesh).state_dict(), "step": 3}
        save_ranks(state, folder)
        if folder == "fsdp":
            dcp.save(state, checkpoint_id=OUT / "no_collectives", use_collectives=False)
            writer = dcp.HuggingFaceStorageWriter(str(OUT / "safetensors"), save_distributed=True)
            dcp.save(state["model"], storage_writer=writer)
            mixed = dcp.FileSystemWriter(OUT / "mixed", serialization_format=SAFETENSORS)
            dcp.save(state, storage_writer=mixed)


def placements(line: DeviceMesh, grid: DeviceMesh) -> None:
    whole = torch.arange(35.0).reshape(5, 7)
    state = {
        "tiles": distribute_tensor(whole, grid, [Shard(1), Shard(0)]),
        "nested": distribute_tensor(whole.bfloat16(), grid, [Shard(1), Shard(1)]),
        "scalar": distribute_tensor(torch.tensor(8.0), line, [Replicate()]),
        "fused": distribute_tensor(
            whole, grid["tp"], [_StridedShard(1, split_factor=2)], src_data_rank=None
        ),
    }
    save_ranks(state, "placements")
    expected = {"tiles": whole, "nested": whole.bfloat16(), "scalar": whole[1, 1], "fused": whole}
    save_whole(expected, "placements.pt")

    own = torch.full([2], float(dist.get_rank()))
    save_ranks({"sum": DTensor.from_local(own, line, [Partial()])}, "partial")
    save_ranks({"weight": DTensor.from_local(own, grid, [Replicate(), Shard(0)])}, "diverged")

    spec = ChunkShardingSpec(dim=0, placements=[f"rank:{rank}/cpu" for rank in range(4)])
    old = sharded_tensor.empty(spec, 5, 7)
    for shard in old.local_shards():
        shard.tensor.copy_(whole[shard.metadata.shard_offsets[0] :][: len(shard.tensor)])
    save_ranks({"tiles": old}, "sharded_tensor")


class Tied(nn.Module):
    """Has a frozen parameter, a shared one and a buffer."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.first, self.frozen = nn.Linear(5, 3), nn.Linear(3, 3).requires_grad_(False)
        self.second, self.third = nn.Linear(3, 3), nn.Linear(3, 3)
        self.third.weight = self.second.weight
        self.register_buffer("counts", torch.arange(2.0))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        loss: torch.Tensor = self.third(self.second(self.frozen(self.first(batch)))).square().sum()
        return loss


def zero(stage: int, dtype: torch.dtype) -> None:
    import deepspeed
    from deepspeed.utils import safe_get_full_optimizer_state
    from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

    # Otherwise DeepSpeed compiles an extension, which gloo does not need.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    net = Tied()
    trained = {name: one for name, one in net.named_parameters() if one.requires_grad}
    groups = [{"params": [one for one in trained.values() if one.dim() == d]} for d in (2, 1)]
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": dtype == torch.bfloat16},
        "zero_optimization": {"stage": stage, "sub_group_size": 4, "reduce_bucket_size": 1000},
    }
    engine, *_ = deepspeed.initialize(model=net, optimizer=torch.optim.Adam(groups), config=config)
    engine.backward(engine(torch.ones(1, 5, dtype=dtype)))
    engine.step()
    if stage < 3:
        # After the first step, DeepSpeed finds the moments of only the first group.
        engine.optimizer._relink_hp_params_optimizer_state()
    name = f"zero{stage}"
    engine.save_checkpoint(OUT, tag=name, save_latest=False)
    moments = {
        key: {slot: safe_get_full_optimizer_state(one, slot) for slot in ("exp_avg", "exp_avg_sq")}
        for key, one in trained.items()
    }
    dist.barrier()
    weights = get_fp32_state_dict_from_zero_checkpoint(OUT, tag=name)
    save_whole({"module": weights, "optimizer": {"state": moments}}, f"{name}.pt")


def main() -> None:
    # A distributed checkpoint records the path that it was given.
    os.chdir(Path(__file__).parent)
    os.environ |= {"DS_ACCELERATOR": "cpu", "TORCHDYNAMO_DISABLE": "1"}
    dist.init_process_group("gloo")
    if dist.get_rank() == 0:
        shutil.rmtree(OUT, ignore_errors=True)
    dist.barrier()
    line = init_device_mesh("cpu", (4,))
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    fsdp(line, grid)
    placements(line, grid)
    for stage, dtype in [(1, torch.float32), (2, torch.bfloat16), (3, torch.float32)]:
        zero(stage, dtype)
    for script in OUT.glob("*.py"):
        script.unlink(missing_ok=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
