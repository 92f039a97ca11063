"""The table of the temperature controllers, on simulated machines."""

from collections.abc import Callable
from importlib import import_module

from thermal_model import TARGET, Machine, Plant

from peers.table import print_head, print_row, spread
from thermal import batchfit_control, control

SEEDS = 20


class _OneTurn:
    """Takes the place of a stop event, so that a polling loop makes one turn and does not sleep."""

    def __init__(self) -> None:
        self._turned = False

    def is_set(self) -> bool:
        return self._turned

    def wait(self, _: float) -> None:
        self._turned = True


def batch_probe_control(plant: Plant, poll: float) -> Callable[[], int]:
    """Its own loop, with the simulated sensor and on virtual time."""
    module = import_module("batch_probe._thermal_controller")
    vars(module)["_read_cpu_temp"] = plant.sensor
    controller = module.ThermalController(
        TARGET, plant.machine.threads, poll_interval=poll, verbose=False
    )
    controller.kf.x[0] = plant.sensor()  # As its start() does.

    def choose() -> int:
        controller._stop = _OneTurn()
        controller._loop()
        return int(controller.get_threads())

    return choose


def print_table(machines: list[Machine]) -> None:
    print_head("Temperature, simulated", ["Machine", "Tool", "Over", "Work", "Movement"])
    for machine in machines:
        for name, tool in (("batchfit", batchfit_control), ("batch-probe", batch_probe_control)):
            over, work, moved = zip(
                *(control(machine, s, controller=tool) for s in range(SEEDS)), strict=True
            )
            figures = spread(over, ".1%"), spread(work, ".1%"), spread(moved, ".2f")
            print_row([f"{machine.name}, {machine.threads} threads", name, *figures])
