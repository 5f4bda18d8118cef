"""The margin that a search keeps below its limit on drift."""

from types import SimpleNamespace

import pytest

from dlasplit import Goal
from dlasplit.strategy.margins import drift_margin


@pytest.mark.parametrize(
    ("drifts", "margin"),
    [
        ([0.11, 0.12], 1),
        ([0.09, 0.11, 0.12, 0.13], 1.2),
        ([0.09] * 4 + [0.11] * 3, 1),
        ([0.9] * 3, 1.25),
    ],
)
def test_it_comes_only_once_most_proposals_have_missed(drifts, margin):
    trials = [SimpleNamespace(figures=SimpleNamespace(drift=d), baseline=None) for d in drifts]
    assert drift_margin(Goal(max_drift=0.1), trials) == pytest.approx(margin)
