"""Steps in which the ranks wait for each other: FSDP, tensor parallelism and SyncBatchNorm."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch

# The ranks begin each step together, so a collective waits only for the difference in their pace.
_LEAST_SECONDS = 30.0
_FIRST_STEP_SECONDS = 120.0
_STEPS_OF_PATIENCE = 10


def has_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def world_size() -> int:
    return torch.distributed.get_world_size() if has_process_group() else 1


def local_part(tensor: torch.Tensor) -> torch.Tensor:
    """This rank's shard of a DTensor, or any other tensor itself."""
    return getattr(tensor, "_local_tensor", tensor)


def is_sharded(modules: Iterable[torch.nn.Module]) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    wrappers = (fsdp.FSDPModule, fsdp.FullyShardedDataParallel) if fsdp else ()
    return any(
        isinstance(module, wrappers)
        or any(local_part(p) is not p for p in module.parameters(recurse=False))
        for module in modules
    )


def needs_collectives(modules: list[torch.nn.Module]) -> bool:
    return is_sharded(modules) or any(isinstance(m, torch.nn.SyncBatchNorm) for m in modules)


def reshard(modules: Iterable[torch.nn.Module]) -> None:
    """After a forward pass alone, FSDP leaves its outermost module's weights gathered."""
    if fsdp := sys.modules.get("torch.distributed.fsdp"):
        for module in modules:
            if isinstance(module, fsdp.FSDPModule):
                module.reshard()


class CollectiveDeadline:
    """Shortens the process groups' timeouts, which alone can free a rank from a collective."""

    def __init__(self, most_seconds: float) -> None:
        self._most_seconds = most_seconds
        self._longest_step = 0.0
        groups = torch.distributed.distributed_c10d._world.pg_map
        self._timeouts: list[tuple[Any, timedelta]] = []
        for group in groups:
            for device in group._device_types:
                with suppress(AttributeError):  # Not every backend has a timeout.
                    backend: Any = group._get_backend(device)
                    self._timeouts.append((backend._set_default_timeout, backend.options._timeout))
        self._set(_FIRST_STEP_SECONDS)

    def note_step(self, seconds: float) -> None:
        self._longest_step = max(self._longest_step, seconds)
        self._set(max(_LEAST_SECONDS, _STEPS_OF_PATIENCE * self._longest_step))

    def lift(self) -> None:
        for set_timeout, before in self._timeouts:
            set_timeout(before)

    def _set(self, seconds: float) -> None:
        for set_timeout, before in self._timeouts:
            set_timeout(min(before, timedelta(seconds=min(seconds, self._most_seconds))))
