"""What decides the last bits of PyTorch's results, besides the script."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from typing import Any

import torch

from .values import text_digest

# Each makes a library choose other instructions or algorithms.
_VARIABLES = (
    "ATEN_CPU_CAPABILITY",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "ONEDNN_MAX_CPU_ISA",
    "OPENBLAS_CORETYPE",
    "NVIDIA_TF32_OVERRIDE",
    "NCCL_ALGO",
)


def describe(devices: set[Any]) -> dict[str, str]:
    """`devices` are those of the training's tensors."""
    numpy = sys.modules.get("numpy")
    variables = [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]
    return {
        "python": platform.python_version(),
        # One version has builds with different libraries for its arithmetic.
        "pytorch": f"{torch.__version__} (build {text_digest(torch.__config__.show())[:8]})",
        "numpy": str(getattr(numpy, "__version__", "none")),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "device": ", ".join(sorted(set(map(_device, devices)))) or "cpu",
        "threads": str(torch.get_num_threads()),
        "variables": " ".join(variables) or "none",
    }


def _device(device: Any) -> str:
    if device.type != "cuda":
        return str(device.type)
    name = torch.cuda.get_device_name(device)
    return f"{name} (CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()})"


def _processor() -> str:
    facts: dict[str, str] = {}
    with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as file:
        for line in file:
            key, _, value = line.partition(":")
            facts.setdefault(key.strip(), value.strip())
    # A virtual machine may give several generations one name.
    numbers = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU part") if key in facts]
    return ", ".join([facts.get("model name") or platform.processor() or "unknown", *numbers])
