"""What really fits in a case, found without any of the tools."""

from statistics import median

import torch

from peers.cases import Case, Work
from peers.device import Device

HOLD_STEPS = 20


def largest_and_floor(case: Case, device: Device) -> tuple[int, float]:
    """A size that passes three steps where the next fails, and the seconds of two steps at it."""
    return device.run(case.capacity, _search, case, device)


def holds(case: Case, device: Device, size: int) -> bool:
    return device.run(case.capacity, _holds, case, device, size)


def _holds(case: Case, device: Device, size: int) -> bool:
    return Work(case, device).attempt(size, HOLD_STEPS) is not None


def _search(case: Case, device: Device) -> tuple[int, float]:
    work = Work(case, device)
    peaks: list[tuple[int, int]] = []
    seconds: list[float] = []
    passed, failed, size, stride = 0, 2**20, 2, 1
    while failed - passed > 1:
        # The optimizer's state exists after the first attempt, so one step is the steady state.
        if times := work.attempt(size, 1 if peaks else 2):
            passed, seconds = size, times
            peaks.append((size, torch.cuda.max_memory_allocated()))
            size = _aim(peaks, case.capacity)
        else:
            failed, size, stride = size, size - stride, 2 * stride
        if not passed < size < failed:
            size = passed + 1 if size <= passed and stride == 1 else (passed + failed) // 2
    while not (times := work.attempt(passed, 2)):
        passed, seconds = passed - 1, []
        if passed < 1:
            raise RuntimeError(f"Nothing fits in the case {case}.")
    return passed, 2 * median(seconds + times)


def _aim(peaks: list[tuple[int, int]], capacity: int) -> int:
    size, peak = peaks[-1]
    if len(peaks) < 2 or peak <= peaks[-2][1]:
        return 3 * size
    slope = (peak - peaks[-2][1]) / (size - peaks[-2][0])
    return min(3 * size, size + int((capacity - peak) / slope))
