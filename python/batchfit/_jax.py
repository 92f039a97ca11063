"""JAX as a device. The module is handed in, so that it is never imported here."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from batchfit._harness import Device, DeviceMemory


class JaxDevice(Device):
    def __init__(self, jax: Any, index: int) -> None:
        self._jax = jax
        self._index = index
        self._earlier_peak = 0

    def wait_for(self, returned: object) -> None:
        if self._is_started():
            self._jax.block_until_ready(returned)

    def synchronize(self) -> None:
        if self._is_started():
            self._jax.effects_barrier()
            # Each device runs its work in order, so this ends last.
            self._jax.block_until_ready(self._jax.numpy.zeros(()) + 1)

    def release(self) -> None:
        if self._is_started():
            self._jax.clear_caches()
        self._earlier_peak = self._statistics().get("peak_bytes_in_use", 0)

    def memory(self) -> DeviceMemory | None:
        figures = self._statistics()
        if not figures.get("bytes_limit") or "bytes_in_use" not in figures:
            return None
        # JAX cannot reset its peak, so a trial's is known only if it is the highest so far.
        peak = figures.get("peak_bytes_in_use", 0)
        return DeviceMemory(
            pool_bytes=figures["bytes_in_use"],
            pool_peak_bytes=peak if peak > self._earlier_peak else None,
            free_bytes=figures["bytes_limit"] - figures["bytes_in_use"],
            total_bytes=figures["bytes_limit"],
        )

    @contextmanager
    def raising_at_once(self) -> Iterator[None]:
        """Wait for each result as it is made: JAX drops the error of one that is thrown away.

        There is no public way. Without these hooks, only what the work returns is checked.
        """
        block = self._jax.block_until_ready
        with ExitStack() as undo:
            hook = _private("jax._src.api", "_post_hook_state")
            if hook is not None and hook.value is None:
                earlier = hook.swap_local(lambda _function, _args, _kwargs, output: block(output))
                undo.callback(hook.set_local, earlier)
            # The first call of each program does not pass that hook.
            executor = _private("jax._src.interpreters.pxla", "ExecuteReplicated")
            if executor is not None:
                call: Callable[..., object] = executor.__call__
                undo.callback(setattr, executor, "__call__", call)
                executor.__call__ = lambda *arguments: block(call(*arguments))
            yield

    # Asking for a device starts JAX, which takes three quarters of a GPU that may not be its own.
    def _is_started(self) -> bool:
        started = _private("jax._src.xla_bridge", "backends_are_initialized")
        return started is None or bool(started())

    def _device(self) -> Any:
        devices = self._jax.local_devices()
        return devices[self._index if self._index < len(devices) else 0]

    def _statistics(self) -> dict[str, int]:
        return (self._device().memory_stats() if self._is_started() else None) or {}


def _private(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)
