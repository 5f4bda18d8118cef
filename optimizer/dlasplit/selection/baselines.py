"""The baselines: the engines that a user would have without a search.

They are the GPU-only engines, and those in which TensorRT puts all that it can on the DLA.
"""

from dlasplit.study.settings import InitialTrial
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, CHOICES, Choice
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Probe


def baselines(space: SearchSpace, probe: Probe) -> list[Choice]:
    """Return each baseline as its default device and precision, the lowest precision first."""
    has_dla = probe.dla_cores > 0 and not space.graph.named.keys() <= probe.refusals.keys()
    precisions = {
        "fp32" if precision == "fp16" and space.overflowing else precision
        for precision in space.precisions
    }
    usable = (choice for choice in CHOICES if choice.precision in precisions)
    return sorted(
        (choice for choice in usable if has_dla or choice.device == "gpu"),
        key=lambda choice: BYTES_PER_ELEMENT[choice.precision],
    )


def baseline_trial(space: SearchSpace, baseline: Choice) -> InitialTrial:
    return InitialTrial(space.params(space.automatic_plan(baseline).layers), str(baseline))


def baseline_name(choice: Choice) -> str:
    """Return the name that users see, such as `gpu-fp16` or `fallback-int8`."""
    return f"{'gpu' if choice.device == 'gpu' else 'fallback'}-{choice.precision}"
