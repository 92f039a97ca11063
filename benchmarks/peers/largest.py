"""The table of the largest batch."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean, mean, median

from peers import tools, truth
from peers.cases import Case
from peers.device import Device
from peers.table import count, print_head, print_row, spread

LONG_FLOOR = 10
TOOLS = {
    "batchfit": tools.batchfit_max,
    "batch-probe": tools.batch_probe_max,
    "Lightning": tools.lightning_max,
    "BatchTune": tools.batchtune_max,
    "Accelerate": tools.accelerate_max,
}


@dataclass(frozen=True)
class Score:
    run: tools.Run
    holds: bool
    # An answer that does not hold is worth nothing.
    share: float
    floor: float

    @property
    def ratio(self) -> float:
        return self.run.seconds / self.floor


Scores = dict[str, list[Score]]


def measure(
    case: Case, device: Device, names: list[str], repeats: int
) -> tuple[int, float, Scores]:
    largest, floor = truth.largest_and_floor(case, device)
    held: dict[int, bool] = {}

    def holds(name: str, size: int | None) -> bool:
        if not size:
            return False
        # Long runs take most of the time, so a peer gets the benefit of the doubt.
        if size not in held and (name == "batchfit" or size > largest):
            held[size] = truth.holds(case, device, size)
        return held.get(size, True)

    scores: Scores = defaultdict(list)
    for _ in range(repeats):
        for name, tool in tools.suited_to(case, {name: TOOLS[name] for name in names}).items():
            run = tools.run(tool, case, device)
            good = holds(name, run.answer)
            scores[name].append(Score(run, good, good * (run.answer or 0) / largest, floor))
    return largest, floor, scores


def _cell(scores: list[Score]) -> str:
    if not scores:
        return "-"
    answers = {
        f"{s.run.answer or 'error'}{'' if s.holds or not s.run.answer else '!'}" for s in scores
    }
    return f"{' '.join(sorted(answers))}, {spread((s.ratio for s in scores), '.1f', 'x')}"


def _geometric_mean(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.2f}" if ratios else "-"


def print_tables(cases: list[Case], device: Device, names: list[str], repeats: int) -> None:
    title = "Largest batch: the answer (! if it does not hold), and the time over the floor"
    print_head(title, ["Case", "True largest", "Floor", *names])
    everything: Scores = defaultdict(list)
    leads = []
    for case in cases:
        largest, floor, scores = measure(case, device, names, repeats)
        seconds = {name: median(s.run.seconds for s in runs) for name, runs in scores.items()}
        if {"batchfit", "batch-probe", "Lightning"} <= set(seconds):
            leads.append(min(seconds["batch-probe"], seconds["Lightning"]) / seconds["batchfit"])
        print_row([case, largest, f"{floor:.1f} s", *(_cell(scores[name]) for name in names)])
        for name in names:
            everything[name] += scores[name]

    columns = ["Tool", "Holds", "Share, mean", "Share", "Crashes", "Time over floor"]
    columns += ["Geometric mean", f"Floor of {LONG_FLOOR} s or more", "Model kept", "Seed kept"]
    print_head("Largest batch: all cases", columns)
    for name, runs in everything.items():
        if not runs:
            continue
        answered = [score for score in runs if score.run.answer]
        print_row(
            [
                name,
                count(score.holds for score in runs),
                f"{mean(score.share for score in runs):.1%}",
                spread((score.share for score in runs), ".0%"),
                sum(score.run.crashes for score in runs),
                spread((score.ratio for score in answered), ".1f"),
                _geometric_mean([score.ratio for score in answered]),
                _geometric_mean([score.ratio for score in answered if score.floor >= LONG_FLOOR]),
                count(score.run.kept_model for score in runs),
                count(score.run.kept_random_state for score in runs),
            ]
        )
    if leads:
        print(
            f"\nThe faster of batch-probe and Lightning takes {spread(leads, '.1f')} times as long "
            f"as batchfit; the geometric mean is {_geometric_mean(leads)}."
        )
