"""Against a stand-in for NVML and a stand-in /sys. test_gpu.py has the tests for real hardware."""

import csv
import json
import os
import subprocess
import sys
import textwrap

import nvml_stand_in
import pytest

import batchfit

MIB = 2**20
# For a workload's script. The stand-in's cards have 8,000 MiB to give.
ON_GPU = """
def gpu(index=0, **values):
    with open(os.environ["NVML_STAND_IN"], "a") as file:
        file.write("".join(f"{index}.{key} {value}\\n" for key, value in values.items()))

def hold(mebibytes, index=0, others=0):
    if mebibytes + others > 8000:
        open("crashes", "a").write("x")
        sys.exit("CUDA out of memory")
    gpu(index, used=mebibytes + others)
    time.sleep(0.2)
    gpu(index, used=others)
"""


def on_gpu(cli, source):
    return cli.command(ON_GPU + textwrap.dedent(source))


def gpus(cli):
    return cli.json("doctor")["gpus"]


def test_nvidias_own_client_reads_the_same_values(nvml, nvml_library, cli):
    nvml({"used": 1234, "reasons": 0x25})
    cli.env["LD_LIBRARY_PATH"] = str(nvml_library.parent)
    client = """if True:
        import json
        from pynvml import *
        nvmlInit()
        gpu = nvmlDeviceGetHandleByIndex(0)
        memory = nvmlDeviceGetMemoryInfo(gpu, nvmlMemory_v2)
        rates = nvmlDeviceGetUtilizationRates(gpu)
        bits = nvmlDeviceGetCurrentClocksEventReasons(gpu)
        reasons = {"power cap": nvmlClocksEventReasonSwPowerCap,
                   "heat": nvmlClocksEventReasonSwThermalSlowdown}
        print(json.dumps([nvmlDeviceGetName(gpu), nvmlDeviceGetUUID(gpu), {
            "busy_percent": rates.gpu, "memory_busy_percent": rates.memory,
            "used_bytes": memory.used, "free_bytes": memory.free, "total_bytes": memory.total,
            "celsius": nvmlDeviceGetTemperatureV(gpu, NVML_TEMPERATURE_GPU),
            "watts": nvmlDeviceGetPowerUsage(gpu) / 1000,
            "joules": nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000,
            "core_mhz": nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_SM),
            "memory_mhz": nvmlDeviceGetClockInfo(gpu, NVML_CLOCK_MEM),
            "throttled_by": [name for name, bit in reasons.items() if bits & bit]}]))
    """
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", client], env=cli.env))
    del cli.env["BATCHFIT_NVML_LIBRARY"]  # So that it is found by its usual name.
    (ours,) = gpus(cli)
    assert [ours["name"], ours["uuid"], ours["now"]] == theirs
    assert (ours["now"]["used_bytes"], ours["now"]["watts"]) == (1234 * MIB, 180.5)


def test_an_older_driver_is_read_through_its_older_functions(nvml, cli):
    nvml({"reasons": 0x80}, library=nvml_stand_in.build(cli.folder / "old.so", "-DOLD_DRIVER"))
    now = gpus(cli)[0]["now"]
    assert (now["celsius"], now["free_bytes"]) == (61, 8000 * MIB)
    assert now["throttled_by"] == ["hardware slowdown"]


def test_doctor_lists_what_each_gpu_gives(nvml, cli):
    nvml({}, {"name": "Unified", "total": None, "millijoules": None})
    text = cli("doctor").stdout
    assert "7.81 GiB free of 8.11 GiB" in text
    assert "unavailable   memory, energy" in text
    assert gpus(cli)[1]["now"]["free_bytes"] is None


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        ("2,1", [80, 24]),
        ("GPU-1abc-def", [24]),
        ("GPU-2a, 0", [80, 8]),
        ("MIG-77", [10]),
        ("1,7,0", [24]),
        ("GPU-", []),
        ("-1", []),
        ("", []),
    ],
)
def test_gpus_are_numbered_as_the_workload_sees_them(visible, expected, nvml, cli):
    cards = [{"total": size * 1024} for size in (8, 24, 80)]
    nvml(*cards, {"total": 10240, "uuid": "MIG-77", "parent": 2, "busy": None, "celsius": None})
    cli.env["CUDA_VISIBLE_DEVICES"] = visible
    seen = gpus(cli)
    assert [gpu["now"]["total_bytes"] >> 30 for gpu in seen] == expected
    if visible == "MIG-77":
        assert (seen[0]["now"]["busy_percent"], seen[0]["now"]["celsius"]) == (None, 61)


def test_gpu_memory_is_the_signal_of_a_command(nvml, cli):
    nvml({"used": 3000})
    result = cli.json("max", *on_gpu(cli, "hold(500 + 10 * batch, others=3000)"))
    assert (result["batch_size"], result["limited_by"]) == (400, "memory_limit")
    assert (result["peak_bytes"], result["memory_limit_bytes"]) == (4500 * MIB, 4500 * MIB)
    assert result["workload"]["gpu"] == "Stand-in 8G, GPU-0abc-def, 4.88 GiB of 8.11 GiB free"
    assert not (cli.folder / "crashes").exists()


@pytest.mark.parametrize(("options", "expected"), [([], 20), (["--gpu=1"], 20), (["--gpu=0"], 0)])
def test_the_gpu_in_use_is_found_and_the_limit_is_then_not_the_hosts(options, expected, nvml, cli):
    nvml({}, {})
    command = on_gpu(cli, "held = b'x' * (320 << 20)\nhold(100 + 10 * batch, index=1)")
    done = cli("max", "--memory-limit=300MiB", *options, *command)
    assert (done.returncode, done.stdout) == ((0, f"{expected}\n") if expected else (3, ""))


def test_a_strangers_growth_does_not_pass_for_the_workloads(nvml, cli):
    nvml({"process": 1})
    command = on_gpu(cli, "held = b'x' * (batch << 20)\nhold(2000)")
    assert 60 < cli.json("max", "--memory-limit=100MiB", *command)["batch_size"] < 100


@pytest.mark.parametrize(("before", "after"), [(0, 3200), (3200, 0)])
def test_free_memory_that_changes_ends_in_a_confirmed_answer(before, after, nvml, cli):
    nvml({"used": before})
    source = f"""
        if batch > 20: open("changed", "w")
        hold(80 * batch, others={after} if os.path.exists("changed") else {before})
    """
    result = cli.json("max", "--memory-limit=100%", "--headroom=0", *on_gpu(cli, source))
    assert 55 <= result["batch_size"] <= 60
    assert any("Free memory" in warning for warning in result["warnings"])


def test_a_framework_that_reserves_the_whole_gpu_is_searched_by_its_failures(nvml, cli):
    nvml({})
    result = cli.json("max", "--high=8", *on_gpu(cli, "hold(7900 if batch <= 5 else 9000)"))
    assert (result["max_batch_size"], result["limited_by"]) == (5, "out_of_memory")
    assert any("reserve it in advance" in warning for warning in result["warnings"])


def test_gpu_memory_is_the_signal_of_a_worker_that_keeps_its_pool(nvml, cli):
    nvml({})
    loop = """
        print("@batchfit ready", flush=True)
        pool = 0
        for line in sys.stdin:
            pool = max(pool, 200 + 10 * int(line.split()[1]))
            gpu(used=pool)
            print("@batchfit ok seconds=1", flush=True)
    """
    worker = cli.script(ON_GPU + textwrap.dedent(loop))
    assert cli.json("max", "--headroom=0.5", "--worker", "--", *worker)["max_batch_size"] == 700


def test_a_gpu_provider_is_warned_about_only_if_no_gpu_is_read(nvml, cli):
    worker = cli.script("""
        print("@batchfit info provider CUDAExecutionProvider\\n@batchfit ready", flush=True)
        for line in sys.stdin:
            print("@batchfit ok", flush=True)
    """)
    search = ["max", "--high=2", "--worker", "--", *worker]
    assert "memory limit bounds host memory only" in cli.json(*search)["warnings"][0]
    nvml({})
    assert cli.json(*search)["warnings"] == []


def test_gpu_memory_is_the_signal_of_a_function_and_a_cached_answer_follows_it(nvml):
    gpu = nvml({"used": 1000, "process": os.getpid()})

    def search(others):
        def step(size):
            if 1000 + 100 * size > 8000 - others:
                raise MemoryError
            gpu.set(used=1000 + 100 * size)

        gpu.set(used=1000, total=8300 - others)
        return batchfit.find_max(step, cache_key="k")

    assert (search(0).batch_size, search(0).workload["method"]) == (62, "cache")
    assert search(4000).batch_size == 26
    gpu.set(name="Another model")
    assert search(0).batch_size == 62


@pytest.mark.parametrize("refusal", ["count -4", "0.error -4"])
def test_without_permission_the_search_works_and_says_so(refusal, nvml, cli):
    with nvml({}).file.open("a") as file:
        print(refusal, file=file)
    result = cli.json("max", *cli.command("if batch > 40: sys.exit('CUDA out of memory')"))
    assert result["max_batch_size"] == 40
    assert any("GPU telemetry is unavailable" in warning for warning in result["warnings"])


def test_a_sweep_records_the_gpu_and_survives_its_loss(nvml, cli):
    nvml({})
    source = """
        gpu(busy=70, memory_busy=95, reasons=0x20, celsius=88)
        if batch == 2: gpu(error=-15)
        hold(2048)
    """
    options = ["--output-dir=out", "--batch-sizes=1,2", "--repeats=1", "--monitor-interval=20"]
    result = cli.json("sweep", *options, "--items=9", *on_gpu(cli, source))
    with open(cli.folder / "out/batch_results.csv") as file:
        first, second = csv.DictReader(file)
    columns = [
        "AvgGPU_Pct",
        "MaxMemUtil_Pct",
        "MaxMemUsed_MB",
        "TotalVRAM_GB",
        "AvgPower_W",
        "MaxTemp_C",
    ]
    assert [first[name] for name in columns] == ["70", "95", "2048", "2", "180.5", "88"]
    assert [second[name] for name in columns] == [""] * 6
    assert ",70,95,2048,5952,88,180.5," in (cli.folder / "out/batch_1_gpu.csv").read_text()
    assert any("was lost" in warning for warning in result["warnings"])
    assert "throttled" in [finding["kind"] for finding in result["findings"]]


def test_a_run_shorter_than_a_sample_is_read_and_a_strangers_load_is_named(nvml, cli):
    nvml({"used": 5000})
    result = cli.json(
        "sweep", "--batch-sizes=1", "--monitor-interval=60000", "--", "echo", "{batch}"
    )
    usage = result["sizes"][0]["usage"]
    assert (usage["average_watts"], usage["max_gpu_used_bytes"]) == (180.5, 5000 * MIB)
    assert any("another process's" in warning for warning in result["warnings"])


@pytest.mark.parametrize("search", [batchfit.tune, batchfit.sweep])
def test_the_energy_objective_chooses_by_power(search, nvml):
    gpu = nvml({})
    rates, watts = {1: 10, 2: 19, 4: 21}, {1: 100, 2: 120, 4: 300}

    def step(size):
        gpu.set(milliwatts=1000 * watts[size])
        return batchfit.Measurement(seconds=size / rates[size])

    result = search(step, batch_sizes=[1, 2, 4], objective="energy")
    assert (result.batch_size, result.fastest_batch_size) == (2, 4)
    assert result.joules_per_item == pytest.approx(120 / 19)
    assert result.items_per_second == pytest.approx(19)


@pytest.mark.parametrize(
    ("option", "advice"),
    [("--objective=energy", "reports its power"), ("--gpu=3", "0 (Stand-in 8G), none")],
)
def test_asking_for_what_no_gpu_gives_is_refused(option, advice, nvml, cli):
    nvml({"milliwatts": None, "millijoules": None})
    done = cli("tune", option, "--", "echo", "{batch}")
    assert (done.returncode, advice in done.stderr) == (2, True)


def test_amd_gpus_are_read_from_sysfs(cli):
    card = "/sys/class/drm/card1/device"
    cli.fake_host(
        {
            "/sys/class/drm/card0/device/vendor": "0x8086",
            "/sys/class/drm/card1-DP-1/device/gpu_busy_percent": "1",
            f"{card}/gpu_busy_percent": "97",
            f"{card}/mem_busy_percent": "40",
            f"{card}/mem_info_vram_total": str(16 << 30),
            f"{card}/mem_info_vram_used": str(4 << 30),
            f"{card}/hwmon/hwmon7/temp1_input": "55000",
            f"{card}/hwmon/hwmon7/power1_input": "212000000",
            f"{card}/hwmon/hwmon7/freq1_input": "2400000000",
        }
    )
    assert gpus(cli) == []
    del cli.env["CUDA_VISIBLE_DEVICES"]
    (gpu,) = gpus(cli)
    assert {name: value for name, value in gpu["now"].items() if value is not None} == {
        "busy_percent": 97,
        "memory_busy_percent": 40,
        "used_bytes": 4 << 30,
        "free_bytes": 12 << 30,
        "total_bytes": 16 << 30,
        "celsius": 55,
        "watts": 212,
        "core_mhz": 2400,
    }
    cli.env["HIP_VISIBLE_DEVICES"] = "1"
    assert gpus(cli) == []
