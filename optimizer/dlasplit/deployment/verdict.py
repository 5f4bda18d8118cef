"""What a search for a deployment tells the user: how the best compares, or why there is none."""

import math
from collections.abc import Mapping, Sequence

from dlasplit.deployment.engines import Engine
from dlasplit.deployment.lower_rates import highest_share
from dlasplit.deployment.planner import usable_engines
from dlasplit.deployment.runs import Run, misses_of
from dlasplit.results import Deployment
from dlasplit.study.scenario import Scenario
from dlasplit_workers.trt.runner.run_deployment import RATE_TOLERANCE


def verdict_of(scenario: Scenario, best: Deployment, on_gpu: Deployment | None) -> str:
    """Compare the best deployment with everything on the GPU."""
    if all(engine.dla_core is None for engine in best.engines):
        if not scenario.probe.dla_cores:
            return "This board has no DLA, so everything runs on the GPU."
        return "The GPU alone does as well as any deployment that was found. Stay on the GPU."
    if not on_gpu:
        return "The GPU alone could not be run beside it."
    if late := list(dict.fromkeys(one.model for one in on_gpu.engines if not one.meets_deadline)):
        return f"On the GPU alone, {' and '.join(late)} would be late."
    if scenario.objective == "throughput":
        gain = best.throughput_fps / on_gpu.throughput_fps - 1
        return f"That is {gain:.0%} more images a second than on the GPU alone."
    if scenario.objective == "energy" and best.watts and on_gpu.watts:
        return f"That is {1 - best.watts / on_gpu.watts:.0%} less energy than on the GPU alone."
    return (
        f"The GPU alone keeps every deadline too, but is busy for {on_gpu.gpu_busy:.1%} of the "
        f"time and not {best.gpu_busy:.1%}. Stay on it if nothing else needs the GPU."
    )


def advice_for(
    scenario: Scenario,
    engines: Mapping[str, Sequence[Engine]],
    closest: Run | None,
    lowered: Sequence[Run],
) -> str:
    """Say why no deployment keeps the limits, and what would."""
    usable = usable_engines(engines)
    if lacking := [name for name, own in usable.items() if not own]:
        return (
            f"No engine of {lacking[0]} keeps its limits on accuracy. "
            "Ease them, or give `dlasplit resume` more --trials."
        )
    if not closest:
        return "No deployment could be run. Mend what the failures say, then run `dlasplit resume`."
    model, fps, p99_ms, _ = max(misses_of(scenario, closest), key=lambda miss: miss.lateness)
    deadline_ms = scenario.deadline_ms(model)
    if model.fps and fps < (1 - RATE_TOLERANCE) * model.fps:
        missed = f"{model.name} keeps {_rounded_down(fps):g} of its {model.fps:g} frames a second"
    else:
        missed = (
            f"{model.name} has a p99 of {p99_ms:.3g} ms, against its deadline of {deadline_ms:.3g}"
        )
    remedy = _remedy(scenario, usable, lowered)
    return f"In the closest, joint run {closest.number}, {missed}. {remedy}"


def _remedy(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]], lowered: Sequence[Run]
) -> str:
    for model in scenario.models:
        fastest_ms = min(engine.latency_ms for engine in engines[model.name])
        if fastest_ms > (model.deadline_ms or math.inf):
            return f"Even alone, {model.name} takes {fastest_ms:.3g} ms. Give it a longer deadline."
    if not scenario.is_paced:
        return "Give it a longer deadline, or a lower rate."
    if not (share := highest_share(scenario, lowered)):
        return "Lower rates do not help. Give longer deadlines."
    rates = ", ".join(f"{model.name} {model.fps:g}" for model in scenario.at_rates(share).models)
    return f"The highest rates that fit in a joint run are {100 * share:g}% of yours: {rates}."


def _rounded_down(fps: float) -> float:
    return math.floor(10 * fps) / 10
