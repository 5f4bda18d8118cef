"""What a search for a deployment tells the user: how the best compares, or why there is none."""

import math
from collections.abc import Iterator, Mapping, Sequence

from dlasplit.deployment.engines import Engine
from dlasplit.deployment.lower_rates import highest_run
from dlasplit.deployment.planner import usable_engines
from dlasplit.deployment.runs import NOISE, Run, model_runs
from dlasplit.results import Deployment
from dlasplit.study.scenario import Scenario
from dlasplit_workers.trt.runner.run_deployment import RATE_TOLERANCE


def verdict_of(scenario: Scenario, best: Deployment, on_gpu: Deployment | None) -> str:
    """Compare the best deployment with everything on the GPU, and name any ends that it omits."""
    return " ".join([_against_gpu(scenario, best, on_gpu), *dict.fromkeys(_ends(best))])


def _ends(best: Deployment) -> Iterator[str]:
    for one in (engine for engine in best.engines if engine.ends_ms):
        is_late = one.latency_p99_ms + (one.ends_ms or 0) > (one.deadline_ms or math.inf)
        yield (
            f"The figures of {one.model} leave out its ends, which took {one.ends_ms:.3f} ms on "
            f"the CPU of the machine that searched."
        ) + (" With them it would be late." if is_late else "")


def _against_gpu(scenario: Scenario, best: Deployment, on_gpu: Deployment | None) -> str:
    if not scenario.probe.dla_cores:
        return "This board has no DLA, so everything runs on the GPU."
    alone = "the GPU alone"
    if on_gpu and any(engine.dla_core is not None for engine in on_gpu.engines):
        alone = "the GPU for all but the bundles"
    if all(engine.dla_core is None or engine.trial is None for engine in best.engines):
        tie = "" if scenario.objective == "gpu-time" else f" by over {NOISE:.0%}"
        return f"Nothing that was found beats {alone}{tie}. Stay on the GPU."
    if not on_gpu:
        return f"There is no run on {alone} to compare it with."
    if late := list(dict.fromkeys(one.model for one in on_gpu.engines if not one.meets_deadline)):
        return f"On {alone}, {' and '.join(late)} would be late."
    if scenario.objective == "throughput":
        gain = best.throughput_fps / on_gpu.throughput_fps - 1
        way = "more" if gain >= 0 else "fewer"
        return f"That is {abs(gain):.0%} {way} images a second than on {alone}."
    if scenario.objective == "energy" and best.watts and on_gpu.watts:
        saved = 1 - best.watts / on_gpu.watts
        return (
            f"That is {abs(saved):.0%} {'less' if saved >= 0 else 'more'} energy than on {alone}."
        )
    advice = " Stay on it if nothing else needs the GPU." if best.gpu_busy else ""
    return (
        f"On {alone}, every deadline is kept too, but the GPU is busy for {on_gpu.gpu_busy:.1%} of "
        f"the time and not {best.gpu_busy:.1%}.{advice}"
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
            f"No engine of {lacking[0]} keeps that model's own limits, such as those on accuracy. "
            "Ease them, or give `dlasplit resume` more --trials."
        )
    if not closest:
        return "No deployment could be run. Mend what the failures say, then run `dlasplit resume`."
    model, fps, p99_ms, _ = max(model_runs(scenario, closest), key=lambda own: own.lateness)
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
    if fitting := highest_run(scenario, lowered):
        share = fitting.rate_share
        rates = ", ".join(
            f"{model.name} {model.fps:g}" for model in scenario.at_rates(share).models
        )
        return (
            f"The highest rates that fit, which `dlasplit export --trial {fitting.number}` takes, "
            f"are {100 * share:g}% of yours: {rates}."
        )
    remedy = "Give it a longer deadline" + ("" if scenario.is_paced else " or a lower rate")
    if scenario.arrangement == "processes" and len(scenario.models) > 1:
        return f"{remedy}, or try --arrangement threads, in which engines wait less for the GPU."
    return f"{remedy}."


def _rounded_down(fps: float) -> float:
    return math.floor(10 * fps) / 10
