"""Digests of tensors and plain values, and the store that holds them in full."""

from __future__ import annotations

import ctypes
import hashlib
import numbers
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch

from .reads import Later, combined, later

# Elements of each tensor that go into a digest. Training changes nearly all, so few are enough.
SAMPLE = 256
INLINE_BYTES = 64

DTYPES = {
    "bool": "bool",
    "uint8": "u8",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "float16": "f16",
    "bfloat16": "bf16",
    "float32": "f32",
    "float64": "f64",
}

_PLAIN = (torch.Tensor, torch.nn.Parameter)
_PLAIN_DTYPES = {getattr(torch, name) for name in DTYPES}
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def whole_digest(tensor: Any) -> str:
    """Of a small contiguous tensor on the CPU."""
    return hashlib.sha256(memory(tensor)).hexdigest()[:16]


def digest(values: Iterable[Any], sample: int = SAMPLE) -> str:
    """It waits for the device, so it is not for use at every step."""
    return digest_later(values, sample).get()


def digest_later(values: Iterable[Any], sample: int = SAMPLE) -> Later[str]:
    """Of evenly spaced elements of each tensor, as they are now."""
    hasher = hashlib.sha256()
    groups: dict[tuple[Any, Any], list[Any]] = {}
    with torch.no_grad():
        for value in values:
            if isinstance(value, torch.Tensor):
                piece = sampled(value, sample)
                groups.setdefault((piece.device, piece.dtype), []).append(piece)
            else:
                hasher.update(describe(value).encode(errors="replace") + b"\0")
        samples = [torch.cat(pieces) for pieces in groups.values()]

    def finish(copies: list[Any]) -> str:
        for tensor in copies:
            hasher.update(memory(tensor))
        return hasher.hexdigest()[:16]

    return later(samples, finish)


def sampled(tensor: Any, sample: int) -> Any:
    """About `sample` elements, the same ones in any memory format. No others are copied."""
    return _spaced(plain(tensor), sample)


def plain(tensor: Any) -> Any:
    """As `dense`, but it may still require a gradient."""
    # This runs for every tensor at every step, and most need nothing of `dense`.
    if type(tensor) in _PLAIN and tensor.dtype in _PLAIN_DTYPES:
        try:
            if tensor.data_ptr() and "ds_tensor" not in tensor.__dict__:
                return tensor
        except RuntimeError:
            pass
    return dense(tensor)


def _spaced(tensor: Any, sample: int) -> Any:
    size = tensor.numel()
    # An odd stride does not stay in one column.
    stride = 1 if size <= sample else size // sample | 1
    if tensor.is_contiguous():
        return tensor.as_strided((-(-size // stride),), (stride,))
    places = torch.arange(0, size, stride, device=tensor.device)
    # `take` does not know every floating-point type.
    return tensor.view(_INTEGERS[tensor.element_size()]).take(places).view(tensor.dtype)


def number_later(tensor: Any) -> Later[float]:
    """The value of a tensor of one element, as it is now."""
    return later([dense(tensor).clone()], lambda copies: float(copies[0]))


def describe_later(value: Any) -> Later[str] | str:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        return combined(describe, number_later(value))
    return describe(value)


def describe(value: Any) -> str:
    """A plain value as text that does not depend on whether it is an int, a float or a tensor."""
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if isinstance(value, numbers.Real) and not isinstance(value, (bool, numbers.Integral)):
        number = float(value)
        return str(int(number)) if number.is_integer() else repr(number)
    return str(value)


def leaves(value: Any, key: str = "", depth: int = 6) -> Iterator[tuple[str, Any]]:
    """The tensors, numbers and strings inside nested containers, under dotted keys."""
    if isinstance(value, (torch.Tensor, numbers.Real, str)):
        yield key, value
    elif type(value).__name__ == "ndarray" and not value.dtype.hasobject:
        yield key, hashlib.sha256(value.tobytes()).hexdigest()[:16]
    elif depth and isinstance(value, (Mapping, list, tuple)):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, f"{key}.{name}" if key else str(name), depth - 1)


def dense(tensor: Any) -> Any:
    """This rank's elements as an ordinary tensor."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    # Under ZeRO-3 the parameter itself is empty or whole, depending on when it was last used.
    if getattr(tensor, "ds_tensor", None) is not None:
        tensor = tensor.ds_tensor
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return torch.empty(0, device="cpu")
    tensor = tensor.detach()
    if tensor.is_nested:
        return torch.cat([part.reshape(-1) for part in tensor.unbind()])
    if tensor.layout != torch.strided:
        return tensor.to_dense()
    if tensor.is_quantized:
        return tensor.int_repr()
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    if tensor.untyped_storage().nbytes() == 0:
        return tensor.new_empty(0)
    return tensor


def memory(tensor: Any) -> Any:
    """A view of a contiguous CPU tensor's bytes that needs no NumPy. The tensor must outlive it."""
    size = tensor.numel() * tensor.element_size()
    if size and not tensor.data_ptr():
        raise ValueError(f"a {type(tensor).__name__} has no memory of its own")
    return (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""


def stored(value: Any, store: str) -> dict[str, Any]:
    """Describes a value, and puts its bytes in `store` under their hash.

    So equal tensors of several ranks or runs are written once, and need not be read to compare.
    """
    if isinstance(value, numbers.Real):
        is_integer = float(value).is_integer() and abs(float(value)) < 2**53
        data = struct.pack("<q", int(float(value))) if is_integer else struct.pack("<d", value)
        return {"dtype": "i64" if is_integer else "f64", "shape": [], "bytes": list(data)}
    if not isinstance(value, torch.Tensor):
        data = str(value).encode(errors="replace")
        return {"dtype": "text", "shape": [len(data)], "bytes": list(data)}
    tensor = dense(value).cpu().contiguous()
    view = memory(tensor)
    dtype = DTYPES.get(str(tensor.dtype).rpartition(".")[2])
    facts = {"dtype": dtype or "u8", "shape": list(tensor.shape) if dtype else [len(view)]}
    if len(view) <= INLINE_BYTES:
        return {**facts, "bytes": list(bytes(view))}
    name = hashlib.sha256(view).hexdigest()[:32]
    path = os.path.join(store, name)
    if not os.path.exists(path):
        with open(f"{path}.{os.urandom(8).hex()}", "wb") as file:
            file.write(view)
        os.replace(file.name, path)
    return {**facts, "file": name}
