"""What a job needs of a model, whether its layers were typed or it was imported."""

from __future__ import annotations

from typing import Optional, Tuple

from torch import Tensor, nn

from worker.pytorch.stand_ins import DRAWS

# The output, and each sample's value of the module's own loss if it has one.
Results = Tuple[Tensor, Optional[Tensor]]


class Net(nn.Module):
    # By a tensor's path here, its name in the scenario.
    names: dict[str, str]

    def tensors(self) -> dict[str, Tensor]:
        return {self.names[path]: held for path, held in self.state_dict(keep_vars=True).items()}

    def forward(self, inputs: list[Tensor], draws: dict[str, Tensor]) -> Results:
        """With no inputs it gives the sum of the parameters, whose backward reaches them all."""
        if not inputs:
            return sum(parameter.sum() for parameter in self.parameters()), None
        DRAWS.set(draws)
        return self.run(inputs)

    def run(self, inputs: list[Tensor]) -> Results:
        raise NotImplementedError
