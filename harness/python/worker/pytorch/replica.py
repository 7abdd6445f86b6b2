"""One copy of the model, with its optimizer, scheduler, scaler and average."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from worker.pytorch.imported import Groups, Imported
from worker.pytorch.layers import Builder, Layers
from worker.pytorch.net import Net
from worker.pytorch.schedule import Schedule
from worker.pytorch.tensors import DTYPES, tensor
from worker.wire import Array, Message


def build(model: Message, settings: Message, groups: Groups) -> Net:
    if "graph" in model:
        return Imported(model, settings, groups)
    autocast, pytorch_gradient = DTYPES.get(settings["autocast"]), settings["pytorch_sync_gradient"]
    return Layers(Builder(model["layers"], autocast, groups.statistics, pytorch_gradient))


class Replica:
    def __init__(
        self,
        model: Message,
        settings: Message,
        device: torch.device,
        groups: Groups,
    ) -> None:
        self.settings, self.device = settings, device
        self.net = build(model, settings, groups).to(device)
        held = self.net.tensors()
        self.parameters = {name: held[name] for name in settings["parameters"]}
        for name in settings["frozen"]:
            held[name].requires_grad_(False)

        kind, keys = settings["optimizer"]
        param_groups = [
            {**group, "params": [held[name] for name in group["params"]]}
            for group in settings["groups"]
        ]
        self.optimizer = getattr(torch.optim, kind)(param_groups, **keys)
        self.schedule = Schedule(self.optimizer, settings)
        self.average = None
        scaling = settings["grad_scaler"]
        self.scaler = torch.amp.GradScaler(device.type, enabled=bool(scaling), **(scaling or {}))
        if settings["ema"] is not None:
            # It copies the model that it is given, and a process group cannot be copied.
            plain = build(model, settings, Groups()).to(device)
            self.average = AveragedModel(plain, multi_avg_fn=get_ema_multi_avg_fn(settings["ema"]))

    def modules(self) -> dict[str, Tensor]:
        """The live tensors of the model and of its average."""
        held = {f"model.{name}": value for name, value in self.net.tensors().items()}
        if self.average is not None:
            held.update({f"ema.{name}": v for name, v in self.average.module.tensors().items()})
            held["ema.n_averaged"] = self.average.n_averaged
        return held

    def restore_modules(self, state: dict[str, Array]) -> None:
        for name, held in self.modules().items():
            held.detach().copy_(tensor(state[name]))

    def restore_training(self, state: dict[str, Array]) -> None:
        self.optimizer.zero_grad()
        saved = self.optimizer.state_dict()
        saved["state"] = {}
        for place, (name, parameter) in enumerate(self.parameters.items()):
            keys = {slot: f"optimizer.{name}.{slot}" for slot in self.settings["slots"]}
            found = {slot: tensor(state[key]) for slot, key in keys.items() if key in state}
            if found:
                # A lenient load can leave some of a parameter's state, and the rest starts at 0.
                zeros = {s: torch.zeros(() if s == "step" else parameter.shape) for s in keys}
                saved["state"][place] = {**zeros, **found}
        self.optimizer.load_state_dict(saved)
        self.schedule.restore(state)
        if self.scaler.is_enabled():
            scale, tracker = (
                tensor(state[f"scaler.{k}"]).item() for k in ("scale", "growth_tracker")
            )
            saved = {**self.scaler.state_dict(), "scale": scale, "_growth_tracker": tracker}
            self.scaler.load_state_dict(saved)

    def step(self, imposed: dict[str, Array]) -> dict[str, Tensor]:
        """All that follows the backward. The optimizer takes the `imposed` gradients, if any."""
        trained = {f"grad.{name}": p for name, p in self.parameters.items() if p.requires_grad}
        for parameter in trained.values():
            if parameter.grad is None:
                # SyncBatchNorm gives none to a rank that has no samples.
                parameter.grad = torch.zeros_like(parameter)
        self.scaler.unscale_(self.optimizer)
        if self.settings["clip_grad_norm"] is not None:
            torch.nn.utils.clip_grad_norm_(trained.values(), self.settings["clip_grad_norm"])
        gradients = {name: parameter.grad.clone() for name, parameter in trained.items()}
        for name, gradient in imposed.items():
            trained[name].grad.copy_(tensor(gradient))
        self.scaler.step(self.optimizer)
        self.scaler.update()
        schedule = self.schedule.step()
        if self.average is not None:
            self.average.update_parameters(self.net)
        return {**schedule, **self._training_state(), **gradients}

    def _training_state(self) -> dict[str, Tensor]:
        state = {}
        for name, parameter in self.parameters.items():
            kept = self.optimizer.state.get(parameter, {}).items()
            state.update({f"optimizer.{name}.{slot}": v for slot, v in kept if v is not None})
        if self.scaler.is_enabled():
            saved = self.scaler.state_dict()
            state["scaler.scale"] = torch.tensor(saved["scale"])
            state["scaler.growth_tracker"] = torch.tensor(saved["_growth_tracker"])
        return state
