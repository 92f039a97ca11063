"""Watches the operations of a step, real or fake, from below autograd."""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from batchfit.torch._nested import tensors_in
from batchfit.torch._vault import is_plain

SHAPE_FROM_VALUES = "the shape of a tensor depends on the values of another"


class Watcher(TorchDispatchMode):  # type: ignore[no-untyped-call]
    supports_higher_order_operators = True

    # Otherwise its first use imports the compiler, which takes a second and 70 MiB.
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


class FirstStepWatcher(Watcher):
    """Sees a real step's writes to older tensors in advance, and which of its own outlive it."""

    def __init__(self, before_write: Callable[[torch.Tensor], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._before_write = before_write
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.operations = 0
        self.saw_collective = False

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        self.operations += 1
        self.saw_collective |= "c10d" in getattr(func, "namespace", "")
        for tensor in written_by(func, args, kwargs):
            if is_plain(tensor) and tensor.untyped_storage()._cdata not in self._made:
                self._before_write(tensor)
        result = func(*args, **kwargs)
        for tensor in made_by(func, result):
            if is_plain(tensor):
                storage = tensor.untyped_storage()
                self._made[storage._cdata] = storage
        return result

    def has_survivors_beside(self, tensors: list[torch.Tensor]) -> bool:
        known = {tensor.untyped_storage()._cdata for tensor in tensors if is_plain(tensor)}
        return any(key not in known for key in self._made)


def written_by(func: Any, args: Any, kwargs: dict[str, Any]) -> Iterator[torch.Tensor]:
    schema = getattr(func, "_schema", None)
    if schema is None or not schema.is_mutable:
        return
    for index, argument in enumerate(schema.arguments):
        if argument.alias_info is not None and argument.alias_info.is_write:
            yield from tensors_in(args[index] if index < len(args) else kwargs.get(argument.name))


def made_by(func: Any, result: object) -> Iterator[torch.Tensor]:
    """The results that have memory of their own, unlike views and the targets of writes."""
    schema = getattr(func, "_schema", None)
    aliases = schema is not None and any(item.alias_info for item in schema.returns)
    # torch.tensor() shows only as this view of data that no operation has made.
    if not aliases or func is torch.ops.aten.lift_fresh.default:
        yield from tensors_in(result)


def uncompiled() -> AbstractContextManager[object]:
    """Compiled code hides its operations from a watcher."""
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
        stance: AbstractContextManager[object] = torch.compiler.set_stance("force_eager")
        return stance
    return nullcontext()
