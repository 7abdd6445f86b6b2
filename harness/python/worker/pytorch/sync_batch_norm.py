"""BatchNorm over a group of ranks, with either `sync_batch_norm_gradient`."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules._functions import SyncBatchNorm as SyncBatchNormFunction
from torch.nn.modules.batchnorm import _BatchNorm

from worker.pytorch.stand_ins import PARTS


def build(
    plain: type[_BatchNorm],
    arguments: tuple[Any, ...],
    group: distributed.ProcessGroup,
    pytorch_gradient: bool,
) -> nn.Module:
    """`plain(*arguments)`, with the statistics of the group's whole batch."""
    on_gpus = distributed.get_backend(group) == "nccl"
    norm = nn.SyncBatchNorm(*arguments, process_group=group) if on_gpus else plain(*arguments)
    if not pytorch_gradient:
        return Exact(norm, group)
    return norm if on_gpus else OnCpu(norm, group)


class SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, group: distributed.ProcessGroup) -> Tensor:
        context.group = group
        total = x.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, None]:
        return SumOverRanks.apply(dy, context.group), None


class Exact(nn.Module):
    """The exact gradient: each rank keeps its own rows of BatchNorm of the group's whole batch.

    On GPUs `norm` is nn.SyncBatchNorm. It runs itself while all ranks hold the same weight, as
    its gradient is exact then.
    """

    def __init__(self, norm: _BatchNorm, group: distributed.ProcessGroup) -> None:
        super().__init__()
        self.norm, self.group = norm, group

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or (isinstance(self.norm, nn.SyncBatchNorm) and self._same_gamma()):
            return self.norm(x)
        parts = [PARTS.get()[rank] for rank in distributed.get_process_group_ranks(self.group)]
        own = distributed.get_rank(self.group)
        before, after = sum(parts[:own]), sum(parts[own + 1 :])
        placed = torch.cat([x.new_zeros(before, *x.shape[1:]), x, x.new_zeros(after, *x.shape[1:])])
        gathered = SumOverRanks.apply(placed, self.group)
        if isinstance(self.norm, nn.SyncBatchNorm):
            # The forward of its base class is plain BatchNorm.
            return _BatchNorm.forward(self.norm, gathered)[before : before + len(x)]
        return self.norm(gathered)[before : before + len(x)]

    def _same_gamma(self) -> bool:
        if not self.norm.affine:
            return True
        own = self.norm.weight.detach()
        gammas = [torch.empty_like(own) for _ in range(self.group.size())]
        distributed.all_gather(gammas, own, self.group)
        return all(torch.equal(gamma, gammas[0]) for gamma in gammas)


class OnCpu(nn.Module):
    """nn.SyncBatchNorm refuses CPU tensors. This calls the autograd function that it would call."""

    def __init__(self, norm: _BatchNorm, group: distributed.ProcessGroup) -> None:
        super().__init__()
        self.norm, self.group = norm, group
        _register_cpu_kernels()

    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        if not self.training:
            return norm(x)
        momentum = norm.momentum or 0.0
        if norm.num_batches_tracked is not None:
            norm.num_batches_tracked.add_(1)
            if norm.momentum is None:
                momentum = 1 / int(norm.num_batches_tracked)
        tensors = (x, norm.weight, norm.bias, norm.running_mean, norm.running_var)
        return SyncBatchNormFunction.apply(
            *tensors, norm.eps, momentum, self.group, self.group.size()
        )


@lru_cache(maxsize=None)
def _register_cpu_kernels() -> torch.library.Library:
    """PyTorch has these five operators for GPUs only. They last as long as the cached library."""
    library = torch.library.Library("aten", "IMPL")
    library.impl("batch_norm_stats", _stats, "CPU")
    library.impl("batch_norm_gather_stats_with_counts", _gather_stats, "CPU")
    library.impl("batch_norm_elemt", _normalize, "CPU")
    library.impl("batch_norm_backward_reduce", _backward_sums, "CPU")
    library.impl("batch_norm_backward_elemt", _input_gradient, "CPU")
    return library


def _other_axes(x: Tensor) -> list[int]:
    """All axes but that of the channels."""
    return [0, *range(2, x.dim())]


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    """One value for each channel, in a shape that broadcasts against `x`."""
    return values.reshape(-1, *[1] * (x.dim() - 2))


def _stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    variance, mean = torch.var_mean(x, _other_axes(x), correction=0)
    return mean, (variance + eps).rsqrt()


def _gather_stats(
    x: Tensor,
    means: Tensor,
    invstds: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
    counts: Tensor,
) -> tuple[Tensor, Tensor]:
    """The group's statistics, from one row for each rank. It updates the running ones too."""
    total = counts.double().sum()
    shares = counts.double().unsqueeze(1) / total
    mean = (shares * means).sum(0)
    variance = (shares * (invstds.double() ** -2 - eps + (means - mean) ** 2)).sum(0)
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.to(x.dtype), momentum)
        running_var.lerp_((variance * total / (total - 1)).to(x.dtype), momentum)
    return mean.to(x.dtype), (variance + eps).rsqrt().to(x.dtype)


def _normalize(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor, _eps: float
) -> Tensor:
    scale = invstd if weight is None else invstd * weight
    y = (x - _per_channel(mean, x)) * _per_channel(scale, x)
    return y if bias is None else y + _per_channel(bias, x)


def _backward_sums(
    dy: Tensor, x: Tensor, mean: Tensor, invstd: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """This rank's sums of dy and dy * (x - mean), then its gradients of weight and bias."""
    total = dy.sum(_other_axes(x))
    dot = (dy * (x - _per_channel(mean, x))).sum(_other_axes(x))
    return total, dot, dot * invstd, total.clone()


def _input_gradient(
    dy: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    total: Tensor,
    dot: Tensor,
    counts: Tensor,
) -> Tensor:
    """`total` and `dot` are the group's sums, and `weight` is this rank's own."""
    count = counts.sum()
    level, slope = _per_channel(total / count, x), _per_channel(dot * invstd**2 / count, x)
    scale = invstd if weight is None else invstd * weight
    return (dy - level - (x - _per_channel(mean, x)) * slope) * _per_channel(scale, x)
