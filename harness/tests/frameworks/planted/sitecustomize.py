"""Makes PyTorch misbehave as `PLANTED` says: most faults on rank 1, from its third step on."""

import ipaddress
import os
import signal
from pathlib import Path

import torch

STEPS: "list[None]" = []


def listening() -> "set[str]":
    """The addresses on which this process and its launcher listen."""
    held = set()
    for process in (os.getpid(), os.getppid()):
        held |= {os.path.realpath(fd) for fd in Path(f"/proc/{process}/fd").iterdir()}
    found = set()
    for table in Path("/proc/self/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and any(path.endswith(f"socket:[{row[9]}]") for path in held):
                found.add(str(ipaddress.ip_address(bytes.fromhex(row[1].split(":")[0])[::-1])))
    return found


def before_forward(module: torch.nn.Module, inputs: "tuple[torch.Tensor]") -> None:
    if not (isinstance(module, torch.nn.BatchNorm1d) and module.training):
        return
    STEPS.append(None)
    if os.environ["RANK"] == "1" and len(STEPS) >= 3:
        if os.environ["PLANTED"] == "death":
            print("listening on", listening())
            os.kill(os.getpid(), signal.SIGKILL)
        elif os.environ["PLANTED"] == "slope":
            inputs[0].register_hook(lambda gradient: gradient * 1.01)
        else:
            module.momentum = 0.101


def refuse_tf32(*_: object) -> None:
    assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32
    assert "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE" not in os.environ


def old_driver(*_: object) -> str:
    raise RuntimeError("The NVIDIA driver on your system is too old (found version 12000).")


if os.environ["PLANTED"] == "driver":
    vars(torch.cuda).update(device_count=lambda: 2, get_device_name=old_driver)
elif os.environ["PLANTED"] == "tf32":
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.nn.modules.module.register_module_forward_pre_hook(refuse_tf32)
else:
    torch.nn.modules.module.register_module_forward_pre_hook(before_forward)
