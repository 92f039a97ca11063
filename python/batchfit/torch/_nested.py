"""Tensors inside the tuples, dicts and objects that models take and return."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import torch


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from tensors_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from tensors_in(item)
    elif _is_record(value):
        yield from tensors_in(fields_of(value))


def map_tensors(function: Callable[[torch.Tensor], Any], value: Any) -> Any:
    """A copy of `value`, of the same types, with `function` applied to each tensor."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, Mapping):
        items = {key: map_tensors(function, item) for key, item in value.items()}
        if not isinstance(value, MutableMapping):
            return items
        mapped = copy.copy(value)
        for key, item in items.items():
            mapped[key] = item
        return mapped
    if isinstance(value, list | tuple):
        members = [map_tensors(function, item) for item in value]
        return type(value)(*members) if hasattr(value, "_fields") else type(value)(members)
    if _is_record(value):
        mapped = copy.copy(value)
        for name, item in fields_of(value).items():
            object.__setattr__(mapped, name, map_tensors(function, item))
        return mapped
    return value


def to_device(batch: Any, device: torch.device) -> Any:
    # Graph batches and packed sequences know best which of their parts move.
    if hasattr(batch, "to") and not isinstance(batch, torch.Tensor):
        return batch.to(device)
    if type(batch) in (list, tuple):
        return type(batch)(to_device(item, device) for item in batch)
    return map_tensors(lambda tensor: tensor.to(device, non_blocking=device.type != "cpu"), batch)


def _is_record(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def fields_of(value: Any) -> dict[str, object]:
    """Empty unless it is a dataclass."""
    fields = dataclasses.fields(value) if _is_record(value) else ()
    return {field.name: getattr(value, field.name) for field in fields}
