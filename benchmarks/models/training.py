"""A model's training step, and what is measured on it within one process."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.autograd.profiler_util import FunctionEvent

from benchmarks.memory import peak_growth
from benchmarks.models.programs import Fields, Program
from benchmarks.timing import timed

Outcome = tuple[Fields, Fields]  # the outputs, and the gradient of each weight

_PRODUCTS = {
    f"aten::{name}" for name in ("mm", "addmm", "addmm_", "bmm", "baddbmm", "mv", "addmv", "dot")
}


class Training:
    def __init__(self, program: Program) -> None:
        self.program, self.model = program, program.model
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-4)

    def weights(self) -> Fields:
        return self.model.state_dict()

    def outcome(self, weights: Fields, dtype: torch.dtype = torch.float32) -> Outcome:
        """Loads the weights, and gives the outputs and gradients that they lead to."""
        self.model.load_state_dict(weights)
        model = copy.deepcopy(self.model).to(dtype)
        for module in model.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0.0  # The two libraries need not draw the same masks.
        torch.manual_seed(0)
        batch = [_cast(part, dtype) for part in self.program.batch()]
        outputs = self.program.forward(model, batch)
        outputs["loss"].backward()
        gradients = {
            name: torch.zeros_like(weight) if weight.grad is None else weight.grad
            for name, weight in model.named_parameters()
        }
        return {name: output.detach() for name, output in outputs.items()}, gradients

    def step(self, batch: Callable[[], Any] | None = None) -> None:
        self.optimizer.zero_grad()
        loss = self.program.forward(self.model, (batch or self.program.batch)())["loss"]
        loss.backward()
        self.optimizer.step()
        if not loss.isfinite():  # NaN would change what a step costs.
            raise FloatingPointError(f"training diverged: the loss is {loss.item()}")

    def seconds(self) -> float:
        return timed(self.step)[0]

    def peak_bytes(self) -> int:
        self.optimizer.zero_grad()
        return peak_growth(self.step)[0]

    def seconds_in_products(self) -> float:
        with torch.autograd.profiler.profile() as profile:
            self.step()
        outermost = (event for event in profile.function_events if not event.cpu_parent)
        return sum(map(_microseconds_in_products, outermost)) / 1e6


def _cast(value: object, dtype: torch.dtype) -> object:
    return value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value


def _microseconds_in_products(event: FunctionEvent) -> float:
    if event.name in _PRODUCTS:
        return event.cpu_time_total
    return sum(map(_microseconds_in_products, event.cpu_children))
