"""The whole graph file, from both modes of the module."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from . import state, tensor_files
from .refusal import Refusal
from .subject import Subject
from .value import Value
from .writing import Constants, Lowered, lower, sample_shape, written

FORMAT = 1
CONSTANTS = "constants.safetensors"


class Model:
    def __init__(self, subject: Subject) -> None:
        self.inputs = [
            {"name": name, "shape": list(tensor.shape[1:]), "type": state.type_of(tensor)}
            for name, tensor in subject.inputs.items()
        ]
        self.tensors = state.table(subject.module.train())
        self.roles = {entry["name"]: entry["role"] for entry in self.tensors}
        self.notes: list[str] = []
        lowered = {training: lower(subject, self.tensors, training) for training in (True, False)}
        if any(mode.context.has_integer_remainder for mode in lowered.values()):
            self.notes.append(
                "it takes the remainder of integers that it has computed. That is wrong for a "
                "batch in which they pass 2²⁴, as those of a hash may"
            )
        owned = state.owned(subject.module)
        self.weights = {name: owned[name].detach() for name in self.roles}
        constants, kept = Constants(), self.common_results(*lowered.values())
        self.modes = {
            training: written(mode, results, constants)
            for (training, mode), results in zip(lowered.items(), kept)
        }
        self.constants = constants.tensors
        self.output_shape = sample_shape(kept[0]["output"]) if "output" in kept[0] else None

    def common_results(self, training: Lowered, evaluation: Lowered) -> list[dict[str, Value]]:
        """A model with a loss of its own can do without an output that cannot be imported."""
        modes = [training.results, evaluation.results]
        if len({"loss" in results for results in modes}) > 1:
            raise Refusal("it returns a loss in only one of training and evaluation")
        kept = [{"loss": loss(results["loss"])} if "loss" in results else {} for results in modes]
        if not any("output" in results for results in modes):
            return kept
        try:
            outputs = [
                needed(results.get("output", Refusal("only one mode has it"))) for results in modes
            ]
            shapes = [list(sample_shape(output)) for output in outputs]
            if shapes[0] != shapes[1]:
                raise Refusal(
                    "a sample's output is {} in training and {} in evaluation".format(*shapes)
                )
        except Refusal as refusal:
            if not kept[0]:
                raise
            self.notes.append(f"only the loss is imported, and not the output: {refusal.reason}")
            return kept
        return [{"output": output, **results} for output, results in zip(outputs, kept)]

    def save(self, folder: Path) -> None:
        file: dict[str, Any] = {"format": FORMAT, "inputs": self.inputs, "tensors": self.tensors}
        if self.constants:
            file["constants"] = CONSTANTS
            tensor_files.save(folder / CONSTANTS, self.constants)
        file.update({"train": self.modes[True].graph, "eval": self.modes[False].graph})
        (folder / "model.json").write_text(laid_out(file) + "\n", encoding="utf-8")
        names = (
            (name, x["name"]) for x in self.tensors for name in (x["name"], *x.get("aliases", []))
        )
        weights = {name: self.weights[first] for name, first in names}
        tensor_files.save(folder / "weights.safetensors", weights)


def needed(result: Value | Refusal) -> Value:
    if isinstance(result, Refusal):
        raise result
    return result


def loss(result: Value | Refusal) -> Value:
    value = needed(result)
    if value.size != 1:
        raise Refusal(f"its `loss` has {value.size} elements for a sample, and must have one")
    return value


def laid_out(value: Any, indent: str = "") -> str:
    """JSON with one line for each element of a list."""
    inner = indent + "  "
    if isinstance(value, dict):
        lines = [
            f"{inner}{json.dumps(key)}: {laid_out(part, inner)}" for key, part in value.items()
        ]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value:
        return "[\n" + ",\n".join(inner + json.dumps(part) for part in value) + f"\n{indent}]"
    return json.dumps(value)
