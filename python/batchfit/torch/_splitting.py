"""Cuts a batch into micro-batches along its first axis."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from batchfit.torch._nested import fields_of, map_members


class Splitter:
    """A batch is an array, a list of samples, or fields such as (x, y) or {"x": x, "names": [...]}.

    A field that does not have an entry for each sample goes to every part whole.
    """

    def __init__(self, batch: Any) -> None:
        self._batch = batch
        self._is_column = _is_array(batch) or isinstance(batch, range) or _lists_samples(batch)
        if self._is_column:
            lengths = [len(batch)]
        else:
            fields = list(_fields_in(batch))
            arrays = [len(field) for field in fields if _is_array(field)]
            lengths = arrays or [len(field) for field in fields if isinstance(field, list | tuple)]
            self._has_arrays = bool(arrays)
        if not lengths:
            raise TypeError(
                f"The batch ({type(batch).__name__}) has no tensor or list to split. Pass "
                "range(n) as the batch, and take those samples in the step."
            )
        self.count = Counter(lengths).most_common(1)[0][0]
        if self.count == 0:
            raise ValueError("The batch is empty.")

    def part(self, start: int, stop: int) -> Any:
        if stop - start == self.count:
            return self._batch
        if self._is_column:
            return self._batch[start:stop]
        return self._cut_fields(self._batch, slice(start, stop))

    def _cut(self, value: Any, part: slice) -> Any:
        if _is_array(value):
            return value[part] if len(value) == self.count else value
        if isinstance(value, list | tuple) and len(value) == self.count:
            # Two views of a batch of two are still two fields.
            views = self._has_arrays and all(_is_array(v) and len(v) == self.count for v in value)
            if not views:
                return value[part]
        return self._cut_fields(value, part)

    def _cut_fields(self, value: Any, part: slice) -> Any:
        return map_members(lambda item: self._cut(item, part), value)


def _is_array(value: object) -> bool:
    return len(getattr(value, "shape", ())) > 0


def _fields_in(value: Any, is_outermost: bool = True) -> Iterator[Any]:
    if isinstance(value, list | tuple) and is_outermost:
        members = list(value)
    else:
        members = list((value if isinstance(value, Mapping) else fields_of(value)).values())
    yield from members
    for member in members:
        yield from _fields_in(member, is_outermost=False)


def _lists_samples(batch: Any) -> bool:
    """A DataLoader gives (x, y) as a list too."""
    if not isinstance(batch, list):
        return False
    if all(map(_is_array, batch)):
        return len({len(item) for item in batch}) != 1
    if all(isinstance(item, Mapping) for item in batch):
        return all(item.keys() == batch[0].keys() for item in batch)
    return not any(map(_is_array, batch)) and len(set(map(type, batch))) == 1
