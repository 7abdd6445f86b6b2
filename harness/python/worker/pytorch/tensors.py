"""Between the wire's arrays and tensors. PyTorch may be installed without NumPy."""

from __future__ import annotations

import torch

from worker.wire import Array

DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "i64": torch.int64,
    "bool": torch.bool,
}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def tensor(array: Array, device: torch.device | None = None) -> torch.Tensor:
    result = torch.empty(array.shape, dtype=DTYPES[array.dtype], device=device)
    if array.data:
        result.copy_(torch.frombuffer(array.data, dtype=result.dtype).view(array.shape))
    return result


def array(tensor: torch.Tensor) -> Array:
    data = bytearray(tensor.numel() * tensor.element_size())
    if data:
        torch.frombuffer(data, dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    return Array(NAMES[tensor.dtype], list(tensor.shape), data)


def arrays(tensors: dict[str, torch.Tensor]) -> dict[str, Array]:
    return {name: array(value) for name, value in tensors.items()}
