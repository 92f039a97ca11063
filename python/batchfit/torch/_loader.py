"""Batches from the user's dataset, through a real DataLoader."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, RandomSampler, default_collate

from batchfit.torch._batches import Batches, DataRanOutError
from batchfit.torch._nested import to_device
from batchfit.torch._reach import reachable

_WORKER_SETTINGS = ("prefetch_factor", "timeout", "multiprocessing_context", "worker_init_fn")
_OTHER_SETTINGS = ("num_workers", "collate_fn", "pin_memory", "drop_last", "generator")


class LoadedBatches(Batches):
    def __init__(
        self, dataset: Any, settings: Mapping[str, Any] | None, device: torch.device
    ) -> None:
        self._settings = dict(settings or {})
        if isinstance(dataset, DataLoader):
            self._settings = _settings_of(dataset) | self._settings
            dataset = dataset.dataset
        held = (item for owner in _streams_in(dataset) for item in _attributes_of(owner))
        self._files = [(file, at) for file in held if (at := _position_in(file)) is not None]
        self._dataset = _as_dataset(dataset)
        self._owners = [dataset, *self._settings.values()]
        self._device = device
        self.drops_last = bool(self._settings.pop("drop_last", False))
        self._order = self._take_order()
        self._collate = _Counted(self._settings.pop("collate_fn", None) or default_collate)
        for unused in ("batch_size", "dataset", "persistent_workers"):
            self._settings.pop(unused, None)

        self.workers = int(self._settings.get("num_workers") or 0)
        self.backlog = int(self._settings.get("prefetch_factor") or 2) if self.workers else 0
        self.size = _length_of(dataset if self._order is None else self._order)
        if self.size == 0:
            raise _empty()
        self._stream: Iterator[Any] | None = None
        self._most_seen = 0

    def next(self, batch_size: int) -> Any:
        if self._stream is None:
            self._stream = self._full_batches(batch_size, self._settings)
        try:
            batch = next(self._stream)
        except BaseException:
            self._stream = None
            raise
        return to_device(batch, self._device)

    def sample(self, batch_size: int) -> Any:
        try:
            return to_device(next(self._full_batches(batch_size, {})), self._device)
        finally:
            self._rewind()

    def end_trial(self) -> None:
        self._stream = None  # Which stops its workers.
        self._rewind()

    def _rewind(self) -> None:
        for file, position in self._files:
            if not file.closed:
                file.seek(position)

    def owners(self) -> list[object]:
        return self._owners

    def _take_order(self) -> Iterable[int] | None:
        """The indices of one epoch, or None for a stream."""
        if self._settings.pop("batch_sampler", None) is not None:
            raise ValueError(
                "A `batch_sampler` fixes the batch size, which is what is being searched for. Pass "
                "its `sampler` in `dataloader_kwargs` instead."
            )
        if isinstance(self._dataset, IterableDataset):
            return None
        sampler: Iterable[int] | None = self._settings.pop("sampler", None)
        shuffled = self._settings.pop("shuffle", False)
        if isinstance(sampler, Iterator):
            raise _one_shot("The sampler")
        if sampler is not None:
            return sampler
        if not isinstance(self._dataset, Sized):
            raise TypeError("The dataset has no __len__. Add one, or pass a `sampler`.")
        if shuffled and len(self._dataset) > 0:
            return RandomSampler(self._dataset, generator=self._settings.get("generator"))
        return range(len(self._dataset))

    def _full_batches(self, batch_size: int, settings: dict[str, Any]) -> Iterator[Any]:
        """A short batch would pass a size that was never run."""
        if self._order is not None:
            settings = {**settings, "sampler": _Endless(self._order)}
        loader = DataLoader(self._dataset, batch_size, collate_fn=self._collate, **settings)
        while True:
            most = 0
            self._rewind()
            for collated, uncollated, *batch in loader:
                self.lists_samples = uncollated
                # With __getitems__, a dataset may hand over columns rather than samples.
                count = batch_size if self._order is not None else collated
                most = max(most, count)
                self._most_seen = max(self._most_seen, count)
                if count == batch_size:
                    yield batch.pop()
            if most == batch_size:
                continue
            if most == 0 and self._most_seen > 0:
                raise ValueError(
                    "The dataset gave nothing on a second pass, so it can be read only once, and "
                    "the search has used it up. Make a new one for training, and have __iter__ "
                    "start afresh each time."
                )
            raise DataRanOutError(most) if most > 0 else _empty()


class _Counted:
    """A collate function that also tells how many samples it had, and if it only lists them."""

    def __init__(self, collate: Callable[[Any], Any]) -> None:
        self._collate = collate
        self._lists_samples: bool | None = None

    def __call__(self, samples: Any) -> tuple[int, bool, Any]:
        count, batch = _length_of(samples) or 0, self._collate(samples)
        suspect = isinstance(samples, list) and isinstance(batch, list | tuple)
        if suspect and self._lists_samples is None:
            # Two texts look like an (x, y), until there are three.
            longer = len(batch) == count and len(self._collate(samples + samples[:1])) > count
            self._lists_samples = longer
        return count, bool(self._lists_samples), batch


class _Endless:
    def __init__(self, order: Iterable[int]) -> None:
        self._order = order

    def __iter__(self) -> Iterator[int]:
        while True:
            given = False
            for index in self._order:
                given = True
                yield index
            if not given:
                return


class _Stream(IterableDataset[Any]):
    def __init__(self, samples: Iterable[Any]) -> None:
        self._samples = samples

    def __iter__(self) -> Iterator[Any]:
        return iter(self._samples)


def _as_dataset(dataset: Any) -> Any:
    if not isinstance(dataset, IterableDataset) and hasattr(dataset, "__getitem__"):
        return dataset
    if not isinstance(dataset, Iterable):
        raise TypeError(
            f"`dataset` must be a Dataset, a list or an iterable of samples, not "
            f"{type(dataset).__name__}."
        )
    if any(map(_reads_once, _streams_in(dataset))):
        raise _one_shot("The dataset")
    return dataset if isinstance(dataset, IterableDataset) else _Stream(dataset)


def _streams_in(dataset: object) -> list[Any]:
    """The dataset, and the iterable datasets that it wraps or chains."""
    inner = (item for item in reachable([dataset]) if isinstance(item, IterableDataset))
    return [dataset, *(item for item in inner if item is not dataset)]


def _reads_once(dataset: Iterable[Any]) -> bool:
    """Whether it is an iterator, or goes on with one that it holds. No sample is taken."""
    if isinstance(dataset, Iterator) and not isinstance(dataset, IterableDataset):
        return True
    attributes = getattr(dataset, "__dict__", {})
    held = {
        name: value
        for name, value in attributes.items()
        if isinstance(value, Iterator) and _position_in(value) is None
    }
    first = iter(dataset)
    if first is not dataset and _position_in(first) is None and first is iter(dataset):
        return True
    return any(attributes.get(name) is value for name, value in held.items())


def _attributes_of(owner: object) -> Iterable[Any]:
    return getattr(owner, "__dict__", {}).values()


def _position_in(file: object) -> int | None:
    """None unless it is a file that can be wound back."""
    try:
        return file.tell() if isinstance(file, io.IOBase) and file.seekable() else None
    except (OSError, ValueError):
        return None


def _settings_of(loader: DataLoader[Any]) -> dict[str, Any]:
    if loader.batch_size is None:
        raise ValueError(
            "This DataLoader has no batch size of its own to vary. Pass its dataset, and its "
            "settings as `dataloader_kwargs`."
        )
    names = _OTHER_SETTINGS + (_WORKER_SETTINGS if loader.num_workers else ())
    settings = {name: getattr(loader, name) for name in names}
    if not isinstance(loader.dataset, IterableDataset):
        settings["sampler"] = loader.sampler
    return settings


def _length_of(items: Any) -> int | None:
    try:
        return len(items)
    except (TypeError, NotImplementedError):
        return None


def _empty() -> ValueError:
    return ValueError("The dataset is empty. Check its path and any filter.")


def _one_shot(what: str) -> TypeError:
    return TypeError(
        f"{what} is a one-shot iterator, or holds one, and a search would consume it. Pass a list, "
        "or an IterableDataset whose __iter__ starts afresh each time."
    )
