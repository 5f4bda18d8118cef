"""The deployments that a user would have without a search."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle

from dlasplit.deployment.engines import Engine, Slot, Slots
from dlasplit.study.scenario import Scenario


def baseline_deployments(
    scenario: Scenario, engines: Mapping[str, Sequence[Engine]]
) -> dict[str, Slots]:
    """Return each baseline for which the engines have been built, by its name.

    - `gpu` has everything on the GPU, with two streams for throughput.
    - `fallback` has TensorRT's own fallback, dealt over the cores in the order of the models.
    - `each-device`, for throughput, has a copy on the GPU and one on each core.

    Each takes a model's baseline engine of that kind with the least time for an image, among those
    that are accurate and quick enough. A model that has none for the DLA stays on the GPU, and a
    bundle is the same in all.
    """
    cores = range(scenario.probe.dla_cores)
    streams = 1 if scenario.is_paced else 2
    is_alone = len(scenario.models) == 1 and not scenario.is_paced
    dealt = {name: cycle(cores) for name in ("gpu", "fallback")}
    found: dict[str, list[Slot]] = {"gpu": [], "fallback": [], "each-device": []}
    for model in scenario.models:
        own = [
            one
            for one in engines[model.name]
            if (one.is_usable or one.is_barred_by_gpu_layers) and (one.baseline or model.is_bundle)
        ]
        longest_ms = (model.deadline_ms or math.inf) / streams
        own.sort(key=lambda one: (max(one.latency_ms, longest_ms), one.latency_ms / one.batch))
        on_gpu = next((one for one in own if not one.subgraphs), None)
        on_dla = next((one for one in own if one.subgraphs), None)
        if not on_gpu and not (on_dla and model.is_bundle):
            return {}
        on_each_core = [Slot(on_dla, core) for core in cores] if on_dla else []
        if on_gpu:
            found["gpu"].append(Slot(on_gpu, None, streams))
            found["each-device"].append(Slot(on_gpu, None))
        else:
            found["gpu"].append(on_each_core[next(dealt["gpu"])])
        found["each-device"] += on_each_core
        if on_gpu and not on_dla:
            found["fallback"].append(Slot(on_gpu, None))
        else:
            found["fallback"] += (
                on_each_core if is_alone else [on_each_core[next(dealt["fallback"])]]
            )
    if all(slot.dla_core is None for slot in found["fallback"]):
        return {"gpu": tuple(found["gpu"])}
    if scenario.is_paced:
        del found["each-device"]
    return {name: tuple(slots) for name, slots in found.items()}
