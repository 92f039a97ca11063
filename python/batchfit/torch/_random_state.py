"""The state of the global random generators, and of those that the user's objects hold."""

import functools
import inspect
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

Undo = Callable[[], object]


class RandomState:
    def __init__(self, devices: Iterable[torch.device], owners: Iterable[object] = ()) -> None:
        """`owners` are functions and objects that may hold a generator of their own."""
        self._undo: list[Undo] = [
            functools.partial(random.setstate, random.getstate()),
            functools.partial(torch.set_rng_state, torch.get_rng_state()),
        ]
        if numpy := sys.modules.get("numpy"):
            state = numpy.random.get_state(legacy=False)
            self._undo.append(functools.partial(numpy.random.set_state, state))
        for device in devices:
            api = getattr(torch, device.type, None)
            if device.type != "cpu" and hasattr(api, "get_rng_state"):
                self._undo.append(_device_undo(api, device))
        for owner in owners:
            self._undo.extend(filter(None, map(_generator_undo, _held_by(owner))))

    def restore(self) -> None:
        for undo in self._undo:
            undo()


def _device_undo(api: Any, device: torch.device) -> Undo:
    return functools.partial(api.set_rng_state, api.get_rng_state(device), device)


def _held_by(owner: Any) -> Iterator[object]:
    yield owner
    if isinstance(owner, functools.partial):
        for part in (owner.func, *owner.args, *owner.keywords.values()):
            yield from _held_by(part)
    elif inspect.ismethod(owner):
        yield from _held_by(owner.__self__)
        yield from _held_by(owner.__func__)
    elif inspect.isfunction(owner):
        yield from (owner.__globals__.get(name) for name in owner.__code__.co_names)
        yield from owner.__defaults__ or ()
        for cell in owner.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # Not assigned yet.
                continue
    else:
        yield from getattr(owner, "__dict__", {}).values()


def _generator_undo(value: Any) -> Undo | None:
    if isinstance(value, torch.Generator):
        return functools.partial(value.set_state, value.get_state())
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return functools.partial(value.setstate, value.getstate())
    numpy = sys.modules.get("numpy.random")
    if numpy and isinstance(value, numpy.Generator):
        return functools.partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if numpy and isinstance(value, numpy.RandomState):
        return functools.partial(value.set_state, value.get_state(legacy=False))
    return None
