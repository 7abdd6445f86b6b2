"""Runs the module for the check that ends an import, and measures its rounding.

The module runs in float64, which gives the expected values, and in float32. The graph runs in
float64 too. This file only measures: the limits are in harness/src/compare/tolerance.rs.
"""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple

import torch
from graph.forward import Forward
from torch import Tensor

from . import state, tensor_files
from .batch_axis import by_sample
from .model import Model
from .modes import Float64, KnownDraws
from .refusal import Refusal, from_error, summary
from .subject import Subject, target_name
from .untraced import fixed_parameters
from .writing import Written


class Call(NamedTuple):
    training: bool
    samples: int
    # Where the model has both, whether the gradient is that of its own loss or of its output.
    own_loss: bool = True

    @property
    def backward(self) -> bool:
        """On one sample, PyTorch's BatchNorm can give a wrong gradient on the CPU."""
        return self.training and self.samples > 1


# The tracer assumes more than one sample, so a branch for a single one shows only here.
CALLS = [Call(True, 5), Call(True, 4, False), Call(False, 2), Call(False, 1), Call(True, 1)]


def nudged(model: Model) -> dict[str, Tensor]:
    """Other values for parameters that start level. A layer of zeros would hide all before it."""
    generator, changed = torch.Generator().manual_seed(0), {}
    for name, tensor in model.weights.items():
        if model.roles[name] != "buffer" and bool((tensor == tensor.flatten()[0]).all()):
            fan_in = math.prod(tensor.shape[1:])
            changed[name] = (
                tensor + 0.1 * torch.rand(tensor.shape, generator=generator) / fan_in**0.5
            )
    return changed


def widened(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: x.double() if x.is_floating_point() else x for name, x in tensors.items()}


class Reference:
    def __init__(self, subject: Subject, model: Model, folder: Path) -> None:
        self.subject, self.model, self.folder = subject, model, folder
        changed = nudged(model)
        tensor_files.save(folder / "start.safetensors", changed)
        start = {**model.weights, **changed}
        self.parameters = {name: x for name, x in start.items() if model.roles[name] != "buffer"}
        self.wide_parameters = widened(self.parameters)
        buffers = {name: x for name, x in start.items() if name not in self.parameters}
        self.buffers = {"float32": buffers, "float64": widened(buffers), "graph": widened(buffers)}

    def calls(self) -> Iterator[dict[str, Any]]:
        for index, call in enumerate(CALLS):
            try:
                yield self.measured(index, call)
            except Skipped:
                continue

    def measured(self, index: int, call: Call) -> dict[str, Any]:
        written = self.model.modes[call.training]
        inputs = self.subject.batch(call.samples, index)
        goal = Goal(call, written.graph)
        try:
            rounded, _ = self.of_module("float32", call, index, inputs, goal)
            expected, draws = self.of_module("float64", call, index, widened(inputs), goal)
        except Refusal as refusal:
            raise from_error(refusal.reason, refusal, self.subject.module) from None
        except Exception as error:
            if call.samples == 1:
                raise Skipped from error
            reason = f"it fails on a batch of {call.samples} samples, with {summary(error)}"
            raise from_error(reason, error, self.subject.module) from error
        for name, tensor in expected.items():
            if tensor.isnan().any():
                if call.samples == 1:
                    raise Skipped
                raise Refusal(f"it cannot be checked, since `{name}` is NaN for the example batch")

        numbers = graph_draws(written, draws, call.samples)
        of_graph = self.of_graph(call, inputs, numbers, goal)
        data = {**inputs, **({} if goal.target is None else {target_name(inputs): goal.target})}
        files = {"data": data, "draws": {str(n): x for n, x in enumerate(numbers)}}
        for kind, tensors in {**files, "expected": expected}.items():
            tensor_files.save(self.folder / f"{kind}{index}.safetensors", tensors)
        measures = {
            name: {
                "scale": largest(expected[name].nan_to_num(0, 0, 0)),
                "rounding": gap(rounded.get(name), expected[name]),
                "graph": gap(of_graph.get(name), expected[name]),
            }
            for name in expected
        }
        loss = "model" if goal.target is None else "mse"
        return {
            "index": index,
            "training": call.training,
            "backward": call.backward,
            "samples": call.samples,
            "loss": loss,
            "tensors": measures,
        }

    def of_module(
        self, side: str, call: Call, seed: int, inputs: dict[str, Tensor], goal: Goal
    ) -> tuple[dict[str, Tensor], list[tuple[str, Tensor]]]:
        module, is_wide = self.subject.module, side == "float64"
        if module.training != call.training:
            advice = "For loralib, set `merge_weights=False`"
            with fixed_parameters(module, "`train()` or `eval()`", advice):
                module.train(call.training)
        values = {name: x.clone() for name, x in self.buffers[side].items()}
        values.update(self.wide_parameters if is_wide else self.parameters)
        module.zero_grad()
        tensors = state.owned(module)
        for name, value in values.items():
            tensors[name].data = value
        torch.manual_seed(seed)
        precision = Float64() if is_wide else contextlib.nullcontext()
        with precision, KnownDraws() as known, torch.set_grad_enabled(call.backward):
            results = self.subject.call({name: x.clone() for name, x in inputs.items()})
            draws, written = list(known.draws), self.model.modes[call.training]
            if "output" in written.graph:
                output, place = results["output"], written.output_place
                if call.samples > 1:
                    output = by_sample(output, place, call.samples)
                results["output"] = output.reshape(call.samples, -1)
            return self.finished(side, goal, results, state.owned(module)), draws

    def of_graph(
        self, call: Call, inputs: dict[str, Tensor], draws: list[Tensor], goal: Goal
    ) -> dict[str, Tensor]:
        tensors = {name: x.clone() for name, x in self.buffers["graph"].items()}
        for name, value in self.wide_parameters.items():
            tensors[name] = torch.nn.Parameter(value, self.model.roles[name] == "parameter")
        forward = Replay(tensors, self.model.constants, inputs, torch.float64)
        forward.draws = iter(draws)
        with torch.set_grad_enabled(call.backward):
            results = forward.run(self.model.modes[call.training].graph)
            results = {key: x.reshape(call.samples, -1) for key, x in results.items()}
            return self.finished("graph", goal, results, tensors)

    def finished(
        self, side: str, goal: Goal, results: dict[str, Tensor], tensors: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """Runs the backward, and gives all results under the names that a scenario has for them."""
        found = goal.results(results)
        if found["loss"].requires_grad:
            found["loss"].backward()
        self.buffers[side] = {name: tensors[name].detach() for name in self.buffers[side]}
        found.update({f"model.{name}": x for name, x in self.buffers[side].items()})
        gradients = {name: tensors[name].grad for name in self.parameters}
        found.update({f"grad.{name}": x for name, x in gradients.items() if x is not None})
        return {name: x.detach() for name, x in found.items()}


class Skipped(Exception):
    """The module itself does not work on a single sample."""


class Goal:
    """The loss of one call: the model's own, or the squared distance from a random target."""

    def __init__(self, call: Call, graph: Mapping[str, Any]) -> None:
        self.call, self.graph = call, graph
        self.target: Tensor | None = None

    def results(self, results: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if "output" not in self.graph:
            return {"loss": results["loss"].mean()}
        output = results["output"]
        can_lead = output.requires_grad and bool(output.abs().max() < 1e10)
        if "loss" in self.graph and (self.call.own_loss or not can_lead):
            return {"output": output, "loss": results["loss"].mean()}
        if self.target is None:
            self.target = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
        return {"output": output, "loss": (output - self.target).square().mean()}


class Replay(Forward):
    draws: Iterator[Tensor]

    def random(self, shape: list[int], kind: str, p: float = 0.0) -> Tensor:
        return next(self.draws).reshape(shape)


def graph_draws(written: Written, drawn: list[tuple[str, Tensor]], samples: int) -> list[Tensor]:
    """The values of the graph's `random` nodes, from the draws that the module has made."""
    values, remaining = {}, iter(drawn)
    for draw, number in written.draws:
        kind, shape = draw.node.settings["kind"], list(draw.shape)
        if draw.place is not None:
            shape[draw.place.axis] *= samples
        wanted = ("normal" if kind == "normal" else "uniform", shape)
        tensor = next((x for own, x in remaining if (own, list(x.shape)) == wanted), None)
        if tensor is None:
            raise Refusal(
                "it cannot be checked, since its random draws differ from the traced ones"
            )
        value = by_sample(tensor, draw.place, samples).double()
        if draw.place is None:
            # The graph adds up the samples' draws, so the first sample brings all of it.
            value = torch.cat(
                [value[:1] * (samples**0.5 if kind == "normal" else 1), value[1:] * 0]
            )
        elif kind == "dropout":
            kept = 1 - draw.node.settings["p"]
            value = (value < kept).double() / kept
        values[number] = value
    return [values[number] for number in sorted(n for n in values if n is not None)]


def largest(tensor: Tensor) -> float:
    return float(tensor.double().abs().max())


def gap(found: Tensor | None, expected: Tensor) -> float | None:
    """The largest difference, or None if that is no finite number."""
    if found is None or found.shape != expected.shape:
        return None
    found, expected = found.double(), expected.double()
    difference = largest(torch.where(found == expected, 0, found - expected))
    return difference if math.isfinite(difference) else None
