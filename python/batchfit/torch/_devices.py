"""PyTorch's devices behind the one interface that the engine needs."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import torch

from batchfit._harness import Device, DeviceMemory

# The caching allocator opens segments of this size for all but tiny and large tensors.
_SEGMENT_BYTES = 20 * 2**20
_BLOCK_BYTES = 512


class CachingDevice(Device):
    """CUDA, ROCm and XPU, which have one kind of allocator and the same names for it."""

    def __init__(self, device: torch.device) -> None:
        self._api = getattr(torch, device.type)
        self._type = device.type
        self._index = self._api.current_device() if device.index is None else device.index
        # A Jetson's is the host's, but its driver counts that in what it calls free.
        properties = self._api.get_device_properties(self._index)
        self.has_own_memory = not getattr(properties, "is_integrated", False)

    def describe(self) -> str:
        return str(self._api.get_device_name(self._index))

    def uuid(self) -> str | None:
        uuid = getattr(self._api.get_device_properties(self._index), "uuid", None)
        return uuid and f"GPU-{uuid}"

    def synchronize(self) -> None:
        self._api.synchronize(self._index)

    def release(self) -> None:
        self._api.synchronize(self._index)
        self._api.empty_cache()
        self._api.reset_peak_memory_stats(self._index)

    def memory(self) -> DeviceMemory:
        # Reserved, not allocated: a step needs the gaps between its tensors too.
        held = self._api.memory_reserved(self._index)
        free, total = self._free_and_total(held)
        fraction = getattr(self._api, "get_per_process_memory_fraction", lambda _: 1)(self._index)
        peak = self._api.max_memory_reserved(self._index)
        # Rounding can have added no more than what tensors left unused.
        unused = peak - self._api.max_memory_allocated(self._index)
        return DeviceMemory(
            pool_bytes=held,
            pool_peak_bytes=peak,
            free_bytes=free,
            total_bytes=total,
            pool_cap_bytes=int(fraction * total) if fraction < 1 else None,
            granule_bytes=min(max(unused, _BLOCK_BYTES), _SEGMENT_BYTES),
        )

    def _free_and_total(self, held: int) -> tuple[int, int]:
        try:
            free, total = self._api.mem_get_info(self._index)
        except (AttributeError, RuntimeError):
            if self._type == "cuda":
                raise
            # Some Intel GPUs cannot tell what is free.
            total = self._api.get_device_properties(self._index).total_memory
            free = total - held
        return free, total


class MpsDevice(Device):
    """Apple's GPU. A Mac swaps before it fails, so its recommended size is taken as the total."""

    def __init__(self) -> None:
        self._peak = 0

    def describe(self) -> str:
        return "Apple GPU"

    def synchronize(self) -> None:
        torch.mps.synchronize()

    def release(self) -> None:
        torch.mps.synchronize()
        torch.mps.empty_cache()
        self._peak = 0

    def memory(self) -> DeviceMemory:
        # The allocator keeps what a step frees, so the driver's figure after it is its peak.
        held = torch.mps.driver_allocated_memory()
        self._peak = max(self._peak, held)
        total = torch.mps.recommended_max_memory()
        return DeviceMemory(held, self._peak, total - held, total, is_unified=True)


class UnmeasuredDevice(Device):
    """Any other accelerator. It is waited for, and its limit is found by its errors."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._api = getattr(torch, device.type, None)

    def describe(self) -> str:
        return self._device.type

    def synchronize(self) -> None:
        getattr(self._api, "synchronize", lambda: None)()

    def release(self) -> None:
        getattr(self._api, "empty_cache", lambda: None)()


def adapter_for(device: torch.device) -> Device:
    if device.type in ("cuda", "xpu"):
        return CachingDevice(device)
    if device.type == "mps":
        return MpsDevice()
    return Device() if device.type == "cpu" else UnmeasuredDevice(device)


def device_in_use(index: int) -> Device | None:
    """The accelerator on which PyTorch has taken memory, if any. Looking starts none."""
    for name in ("cuda", "xpu"):
        api: Any = getattr(torch, name, None)
        if api is not None and api.is_initialized():
            device = torch.device(name, index or api.current_device())
            if api.max_memory_reserved(device.index) > 0:
                return CachingDevice(device)
    if torch.backends.mps.is_available() and torch.mps.current_allocated_memory() > 0:
        return MpsDevice()
    return None


def devices_of(model: torch.nn.Module) -> list[torch.device]:
    """Where the model's tensors are, accelerators first."""
    tensors: Iterable[torch.Tensor] = chain(model.parameters(), model.buffers())
    found = dict.fromkeys(tensor.device for tensor in tensors)
    return sorted(found, key=lambda device: (device.type == "meta", device.type == "cpu"))


def choose_device(model: torch.nn.Module, asked: torch.device | str | int | None) -> torch.device:
    if asked is None:
        return next(iter(devices_of(model)), torch.device("cpu"))
    try:
        device = torch.device(asked)
    except (RuntimeError, TypeError):
        raise ValueError(
            f"`device` must be such as 'cpu', 'cuda', 'cuda:1', 'xpu' or 'mps', not {asked!r}."
        ) from None
    if not getattr(getattr(torch, device.type, None), "is_available", lambda: True)():
        raise ValueError(
            f"`device` is {device}, which this PyTorch cannot use here. Pass device='cpu', or ask "
            "batchfit.torch.estimate about a card that you do not have."
        )
    return device


def move(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer | None, device: torch.device
) -> None:
    """Move the model, and with it any state that its optimizer has."""
    before = devices_of(model)
    model.to(device)
    if optimizer is not None and optimizer.state and devices_of(model) != before:
        optimizer.load_state_dict(optimizer.state_dict())
