"""Creating the sampler that a study's settings name."""

from collections.abc import Sequence

from dlasplit.samplers.base import PlanSampler
from dlasplit.samplers.black_box import BlackBoxSampler
from dlasplit.samplers.guided import GuidedSampler
from dlasplit.study.settings import Settings
from dlasplit.study.trials import TrialView
from dlasplit_spaces.space.records import SearchSpace


def sampler_for(
    settings: Settings, space: SearchSpace, earlier: Sequence[TrialView] = ()
) -> PlanSampler:
    chosen = settings.sampler_settings
    if chosen.sampler == "guided":
        chip = settings.probe.chip
        return GuidedSampler(
            space, settings.goal, chosen.seed, front=chosen.front, chip=chip, earlier=earlier
        )
    return BlackBoxSampler(chosen.sampler, space, settings.goal, chosen.seed)
