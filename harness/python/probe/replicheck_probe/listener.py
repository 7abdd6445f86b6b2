"""The moments in a training script at which the probe can record something."""

from __future__ import annotations

from typing import Any

from .run import Run
from .savers import Save


class Listener:
    """Records one kind of event. It overrides the moments that it needs."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def before_forward(self, module: Any, inputs: Any) -> None:
        """A module is called from outside any other module, with or without gradients."""

    def after_forward(self, module: Any, outputs: Any) -> None:
        """That call has ended. `outputs` is None if it raised."""

    def before_backward(self, losses: Any) -> None:
        """Pass number `run.passes` has done its forward. What is written now belongs to it."""

    def after_backward(self) -> None:
        """The gradients of the last pass are ready."""

    def after_autograd_grad(self, outputs: Any, gradients: Any) -> None:
        """`torch.autograd.grad` has returned."""

    def before_step(self, optimizer: Any) -> None:
        """An optimizer is about to update its parameters."""

    def before_update(self, optimizer: Any) -> None:
        """The same, after any closure has run. It comes only in a run that leads or follows."""

    def after_step(self, optimizer: Any) -> None:
        """It has updated them."""

    def after_scaler_update(self, scaler: Any, result: None) -> None:
        """A gradient scaler has finished a step, which it may have skipped."""

    def before_load(self, module: Any) -> None:
        """A module's `load_state_dict` is called. It comes only in a run that leads or follows."""

    def after_load(self, thing: Any, result: Any) -> None:
        """A module's or an optimizer's `load_state_dict` has returned."""

    def after_state_dict(self, module: Any, result: Any) -> None:
        """A module's `state_dict` has returned, and not to that of its parent."""

    def before_save(self, save: Save) -> None:
        """Tensors are about to be written to a file. This may be in any thread."""

    def after_set_state(self, state: Any, result: None, generator: str) -> None:
        """The state of a global generator has been set."""

    def after_seed(self, seed: Any, result: Any, generator: str) -> None:
        """A global generator has been seeded."""

    def after_cast(self, module: Any, result: Any) -> None:
        """A module, or one above it, has been moved to another type or device."""

    def before_collective(self, arguments: Any, is_sum: bool) -> None:
        """The script is about to exchange tensors with other ranks."""

    def after_loader_init(self, iterator: Any, result: None) -> None:
        """A DataLoader's iterator is being made. Its workers have not started yet."""

    def after_loader_reset(self, iterator: Any, result: None) -> None:
        """A DataLoader's iterator starts an epoch."""

    def after_sampling(self, iterator: Any, indices: Any) -> None:
        """It has taken the indices of a batch from its sampler."""

    def after_fetch(self, iterator: Any, batch: Any) -> None:
        """It has returned a batch."""

    def after_loader_end(self, iterator: Any) -> None:
        """It was asked for a batch, and had none left."""

    def before_exit(self) -> None:
        """The script has ended. Its objects and its process group may be gone."""
