"""The sampler that a study's settings name."""

from dlasplit.samplers.base import PlanSampler
from dlasplit.samplers.black_box import BlackBoxSampler
from dlasplit.samplers.guided import GuidedSampler
from dlasplit.study.settings import Settings
from dlasplit_spaces.space.records import SearchSpace


def sampler_for(settings: Settings, space: SearchSpace) -> PlanSampler:
    strategy = settings.strategy
    if strategy.sampler == "guided":
        return GuidedSampler(space, settings.goal, strategy.seed, front=strategy.front)
    return BlackBoxSampler(strategy.sampler, space, strategy.seed)
