"""Each adapter against a stand-in. test_gpu.py has the tests for real hardware."""

import mmap
import sys
from types import SimpleNamespace

import pytest
import torch
from pretend_gpu import MIB, PretendGpu, model_on
from torch_helpers import Limited, inputs, state_of

import batchfit
import batchfit.torch


def find_max(model, device="cuda", **options):
    return batchfit.torch.find_max(model, inputs, device=device, trace=False, **options)


@pytest.fixture(autouse=True)
def roomy_host(monkeypatch, tmp_path):
    """On MPS the host's free memory is part of the limit."""
    (tmp_path / "meminfo").write_text(f"MemTotal: {2**26} kB\nMemAvailable: {2**25} kB\n")
    monkeypatch.setenv("BATCHFIT_PROCFS_ROOT", str(tmp_path))
    monkeypatch.setenv("BATCHFIT_SYSFS_ROOT", str(tmp_path))


def pretend(monkeypatch, name="cuda", **figures):
    gpu = PretendGpu(**figures)
    gpu.install(monkeypatch, name)
    return gpu


@pytest.mark.parametrize("name", ["cuda", "xpu", "mps"])
def test_the_limit_is_predicted_without_a_crash(name, monkeypatch):
    gpu = pretend(monkeypatch, name)
    result = find_max(model_on(gpu), name)
    assert result.memory_limit_bytes == round(0.9 * 9700 * MIB)
    assert 765 <= result.batch_size <= 772
    assert (result.limited_by, gpu.crashes) == ("memory_limit", 0)
    assert result.peak_bytes == (1000 + -(-result.batch_size // 2) * 20) * MIB
    assert (gpu.reserved, gpu.seed) == (1000, 0)


@pytest.mark.parametrize(
    ("figures", "memory_limit", "limit"),
    [
        ({"others": 4700}, "100%", 5000),
        ({"others": 4700}, "25% of total", 2500),
        ({"fraction": 0.4}, "50%", 2000),
        ({}, "3000MiB", 3000),
    ],
)
def test_what_is_available(figures, memory_limit, limit, monkeypatch):
    result = find_max(model_on(pretend(monkeypatch, **figures)), memory_limit=memory_limit)
    assert result.memory_limit_bytes == limit * MIB
    assert 0.97 * (limit - 1000) / 10 <= result.max_batch_size <= (limit - 1000) / 10


def test_a_limit_above_what_is_free_is_lowered_with_a_warning(monkeypatch):
    result = find_max(model_on(pretend(monkeypatch, others=4700)), memory_limit="8000MiB")
    assert result.memory_limit_bytes == 5000 * MIB
    assert any("device can spare only 4.88 GiB" in text for text in result.warnings)


def test_a_limit_in_bytes_is_about_the_device_and_not_the_host(monkeypatch):
    gpu = pretend(monkeypatch)
    result = batchfit.torch.find_max(Limited(), step=gpu.work, device="cuda", memory_limit="100MiB")
    assert (result.peak_bytes, result.warnings) == (100 * MIB, [])


@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_memory_outside_the_allocator_counts(name, monkeypatch):
    gpu = pretend(monkeypatch, name)
    model = model_on(gpu, lambda size: setattr(gpu, "outside", 2000))
    result = find_max(model, name, memory_limit="5000MiB")
    assert 195 <= result.batch_size <= 200
    assert gpu.crashes == 0


class UnifiedGpu(PretendGpu):
    """What it reserves is gone from the host. macOS also shows that as the process's own."""

    def __init__(self, meminfo, host_free, is_resident):
        super().__init__()
        self._meminfo, self._host_free, self._is_resident = meminfo, host_free, is_resident
        self._pages = []
        self._tell_host()

    def allocate(self, amount):
        super().allocate(amount)
        self._tell_host()

    def empty_cache(self):
        super().empty_cache()
        self._tell_host()

    def _tell_host(self):
        del self._pages[self.reserved :]
        while self._is_resident and len(self._pages) < self.reserved:
            self._pages.append(mmap.mmap(-1, MIB))
            self._pages[-1].write(bytes(MIB))
        free = self._host_free - self.reserved
        self._meminfo.write_text(f"MemTotal: {2**24} kB\nMemAvailable: {free * 1024} kB\n")


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for /proc")
@pytest.mark.parametrize("is_resident", [True, False])
def test_unified_memory_is_counted_once(is_resident, monkeypatch, tmp_path):
    gpu = UnifiedGpu(tmp_path / "meminfo", host_free=600, is_resident=is_resident)
    gpu.install(monkeypatch, "mps")
    gpu.allocate(100)
    options = {"step": gpu.work, "device": "mps", "memory_limit": "80%", "trace": False}
    result = batchfit.torch.find_max(Limited(), **options)
    assert result.memory_limit_bytes == 480 * MIB
    assert 34 <= result.batch_size <= 38
    assert result.peak_bytes == (100 + -(-result.batch_size // 2) * 20) * MIB
    assert gpu.peak <= 600


@pytest.mark.parametrize(
    ("name", "is_integrated", "uses_file"),
    [("cuda", False, False), ("cuda", True, True), ("mps", True, True)],
)
def test_saved_weights_stay_out_of_unified_memory(
    name, is_integrated, uses_file, monkeypatch, tmp_path
):
    gpu = PretendGpu()
    properties = SimpleNamespace(is_integrated=is_integrated)
    gpu.install(monkeypatch, name).get_device_properties = lambda _: properties
    asked = []
    monkeypatch.setattr(batchfit._core, "scratch_folder", lambda n: asked.append(n) or tmp_path)
    find_max(model_on(gpu), name, high=2)
    assert bool(asked) == uses_file


def test_another_process_that_arrives_during_the_search_leaves_less(monkeypatch):
    gpu = pretend(monkeypatch)
    model = model_on(gpu, lambda size: size > 50 and setattr(gpu, "others", 4000))
    assert 1000 + 10 * find_max(model).batch_size <= 0.9 * 9700 - 4000


def test_the_chosen_gpu_is_the_one_that_is_read(monkeypatch):
    gpu = pretend(monkeypatch)
    result = find_max(model_on(gpu), "cuda:2")
    assert (gpu.indices, result.workload["device"]) == ({2}, "Pretend 9000")


def test_an_intel_gpu_that_cannot_tell_what_is_free(monkeypatch):
    def unsupported(index):
        raise RuntimeError("The device doesn't support querying the available free memory.")

    gpu = PretendGpu()
    gpu.install(monkeypatch, "xpu").mem_get_info = unsupported
    assert find_max(model_on(gpu), "xpu").memory_limit_bytes == 9000 * MIB


def test_a_sticky_error_that_surfaces_late_is_raised_as_it_is(monkeypatch):
    gpu = pretend(monkeypatch)
    message = "CUDA error: an illegal memory access was encountered"
    model = model_on(gpu, lambda size: size >= 64 and setattr(gpu, "queued_error", message))
    before = state_of(model)
    with pytest.warns(UserWarning, match="device failed"), pytest.raises(RuntimeError) as raised:
        find_max(model)
    assert str(raised.value) == message
    assert sum(size >= 64 for size in model.sizes) == 1
    assert state_of(model) == before


def test_probe_finds_the_gpu_once_the_work_has_used_it(monkeypatch):
    gpu = pretend(monkeypatch)
    assert 930 <= batchfit.probe(gpu.work, headroom=0) <= 0.97 * 970
    assert (gpu.crashes, gpu.reserved) == (0, 0)


def test_a_cached_answer_is_not_reused_when_less_is_free(monkeypatch):
    gpu = pretend(monkeypatch)
    model = model_on(gpu)

    def probe():
        return batchfit.cached_probe(model, inputs, device="cuda", headroom=0, trace=False)

    first = probe()
    gpu.others = 4000
    assert probe() < 0.6 * first
    gpu.others = 0
    assert probe() == first
    assert gpu.crashes == 0


def test_a_device_that_is_not_there_names_the_way_out(monkeypatch):
    PretendGpu().install(monkeypatch, "cuda").is_available = lambda: False
    with pytest.raises(ValueError, match="device='cpu'"):
        find_max(Limited())


def test_inputs_left_on_the_cpu_name_the_fix(monkeypatch):
    monkeypatch.setattr("batchfit.torch._step.devices_of", lambda _: [torch.device("cuda:0")])
    message = "Expected all tensors to be on the same device, but found at least two devices"
    with pytest.raises(ValueError, match=r"'x' is on the cpu device.*\.to\('cuda:0'\)"):
        find_max(Limited(0, lambda: RuntimeError(message)), "cpu")
