"""The DLA whose rules hold for a board that has been probed."""

from dlasplit_spaces.dla.targets import MOST_CAPABLE, Target, target_of
from dlasplit_spaces.versions import parse_version
from dlasplit_workers.board import Probe


def target_for(probe: Probe) -> Target:
    """Return a board's target. What the probe does not tell is taken from the most capable one."""
    version = parse_version(probe.identity.tensorrt) or MOST_CAPABLE.tensorrt
    return target_of(probe.chip or MOST_CAPABLE.chip, version, has_dla=probe.dla_cores > 0)
