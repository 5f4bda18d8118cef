"""The sampler that a study's settings name."""

from dlasplit.samplers.base import PlanSampler
from dlasplit.samplers.black_box import BlackBoxSampler
from dlasplit.study.settings import Settings
from dlasplit_spaces.space.records import SearchSpace


def sampler_for(settings: Settings, space: SearchSpace) -> PlanSampler:
    return BlackBoxSampler(settings.strategy.sampler, space, settings.strategy.seed)
