"""The engines that a user has without a search: GPU-only, and TensorRT's own fallback."""

from dlasplit_spaces.plan import BYTES_PER_ELEMENT, CHOICES, Choice
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Probe


def baselines(space: SearchSpace, probe: Probe) -> list[Choice]:
    """Each as its default device and precision. The lowest precision comes first."""
    has_dla = probe.dla_cores > 0 and not space.graph.named.keys() <= probe.refusals.keys()
    precisions = {"fp32" if p == "fp16" and space.overflowing else p for p in space.precisions}
    usable = (c for c in CHOICES if c.precision in precisions)
    return sorted(
        (choice for choice in usable if has_dla or choice.device == "gpu"),
        key=lambda choice: BYTES_PER_ELEMENT[choice.precision],
    )


def baseline_name(choice: Choice) -> str:
    return f"{'gpu' if choice.device == 'gpu' else 'fallback'}-{choice.precision}"
