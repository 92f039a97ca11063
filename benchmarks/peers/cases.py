"""The PyTorch workloads, in the one form from which every tool's arguments are made."""

import gc
from dataclasses import dataclass
from functools import cache
from typing import Literal

import torch
from curves import MIB
from torch_models import MODELS

from peers.device import Device
from peers.emulated import PAGE

Mode = Literal["train", "infer"]
Inputs = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Case:
    model: str
    mode: Mode
    # MiB beside the weights and, in training, their gradients and AdamW's state.
    room: int
    tokens: int

    @property
    def capacity(self) -> int:
        fixed = _weight_bytes(self.model) * (4 if self.mode == "train" else 1)
        return (fixed + self.room * MIB) // PAGE * PAGE

    def __str__(self) -> str:
        return f"{self.model} {self.mode}, {self.capacity // MIB} MiB"


@cache
def _weight_bytes(model: str) -> int:
    return sum(parameter.nbytes for parameter in MODELS[model]()[0].parameters())


class LossOnly(torch.nn.Module):
    """Some loops hold a model's outputs longer than others. With only a loss, all need the same."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, **inputs: torch.Tensor) -> Inputs:
        return {"loss": self.network(**inputs)["loss"]}


class Work:
    """A case on the device, with the plain loop by which every answer is judged."""

    def __init__(self, case: Case, device: Device) -> None:
        torch.manual_seed(0)
        network, self._inputs = MODELS[case.model](case.tokens)
        self.case, self.device = case, device
        self.trains = case.mode == "train"
        self.model = LossOnly(network).to(device.home).train(self.trains)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5)

    def inputs(self, size: int) -> Inputs:
        return {name: tensor.to(self.device.home) for name, tensor in self._inputs(size).items()}

    def step(self, size: int) -> float:
        """Returns its seconds."""
        started = self.device.now()
        self.optimizer.zero_grad()
        inputs = self.inputs(size)
        with torch.set_grad_enabled(self.trains):
            loss = self.model(**inputs)["loss"]
        if self.trains:
            loss.backward()
            self.optimizer.step()
        return self.device.now() - started

    def attempt(self, size: int, steps: int) -> list[float] | None:
        """The seconds of each step, or None if memory ran out."""
        self.optimizer.zero_grad()
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        try:
            return [self.step(size) for _ in range(steps)]
        except torch.OutOfMemoryError:
            return None

    def state(self) -> tuple[int, int]:
        """Hashes of the weights, buffers and optimizer state, and of the random state."""
        tensors = [*self.model.state_dict().values()]
        tensors += [value for state in self.optimizer.state.values() for value in state.values()]
        return hash(tuple(map(_digest, tensors))), _digest(torch.get_rng_state())


def _digest(tensor: torch.Tensor) -> int:
    return hash(tensor.cpu().numpy().tobytes())
