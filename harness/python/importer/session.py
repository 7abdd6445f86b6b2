"""One import: from the user's function to the files that replicheck checks and then keeps."""

from __future__ import annotations

import json
import logging
import math
import warnings
from pathlib import Path
from typing import Any

import torch

from . import tensor_files
from .model import Model
from .reference import Reference
from .refusal import Refusal
from .subject import Subject, call_entry, target_name
from .untraced import refuse_untraced


def run(entry: str, folder: Path) -> None:
    """Writes `answer.json`, and unless that holds a refusal, the model's files beside it."""
    try:
        answer = {"imported": imported(entry, folder)}
    except Refusal as refusal:
        keys = ("reason", "operator", "module", "line")
        answer = {"refused": {key: getattr(refusal, key) for key in keys}}
    (folder / "answer.json").write_text(json.dumps(answer, allow_nan=False), encoding="utf-8")


def imported(entry: str, folder: Path) -> dict[str, Any]:
    subject = Subject(call_entry(entry))
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_grad_enabled(True)
    # The fused operator of `nn.TransformerEncoder` has no decomposition.
    torch.backends.mha.set_fastpath_enabled(False)
    notes = mode_notes(subject.module)
    refuse_untraced(subject)
    model = Model(subject)
    model.save(folder)
    # BatchNorm needs two samples at least.
    batch = subject.batch(max(subject.samples, 2))
    samples = len(next(iter(batch.values())))
    if subject.target is not None:
        batch[target_name(batch)] = subject.target[torch.arange(samples) % subject.samples]
    tensor_files.save(folder / "batch.safetensors", batch)

    mixing = model.modes[True].mixing
    if mixing:
        where = f"`{mixing[0]}`" if mixing[0] else "the module"
        notes.append(
            f"in {where} the samples share a sum over the batch, or a random draw. Like an "
            "unsynchronised BatchNorm, that makes DistributedDataParallel depend on the GPU count"
        )
    return {
        "torch": torch.__version__,
        "samples": samples,
        "loss": scenario_loss(subject, model),
        "operations": len(model.modes[True].graph["nodes"]),
        "notes": notes + model.notes,
        "calls": list(Reference(subject, model, folder).calls()),
    }


def mode_notes(root: torch.nn.Module) -> list[str]:
    """Names a part that `make()` left in evaluation, unless the module's `train()` keeps it so."""
    given = [(name, module) for name, module in root.named_modules() if not module.training]
    was_training = root.training
    root.train()
    changed = [name for name, module in given if module.training]
    if not was_training or not changed:
        return []
    return [f"`{changed[0]}` was in evaluation mode, but is imported as `train()` leaves it"]


def scenario_loss(subject: Subject, model: Model) -> str:
    if "loss" in model.modes[True].graph:
        return "model"
    target, shape = subject.target, model.output_shape or ()
    if target is None or target.is_floating_point():
        return "mse"
    return "cross_entropy" if len(shape) == 1 and math.prod(target.shape[1:]) == 1 else "mse"
