from hypothesis import given
from hypothesis import strategies as st

from dlasplit import Goal
from dlasplit.boards import Measurement, Plan, Timing
from dlasplit.figures import Figures
from dlasplit.study.history import Attempt, Record
from dlasplit.study.ranking import RETIMINGS, due_for_retiming, ranked

GOAL = Goal(min_dla_share=0.5)


def attempt(number, latency_ms, transfer_ms=0.0, share=1.0, again=()):
    figures = Figures(
        latency_ms=latency_ms, transfer_ms=transfer_ms, gpu_ms=1, dla_share=share, dla_subgraphs=1
    )
    record = Record(outcome=Measurement(timing=Timing(median_ms=latency_ms), placement={}))
    first = Attempt(number=number, params={}, plan=Plan({}), record=record, figures=figures)
    return first.retimed(again)


def order(*attempts):
    return [one.number for one in ranked(attempts, GOAL)]


def test_within_the_noise_less_transfer_wins_and_beyond_it_does_not():
    rivals = attempt(1, 10.1, transfer_ms=0.5), attempt(2, 11, transfer_ms=0.1)
    assert order(attempt(0, 10, transfer_ms=2, again=(9.8, 10.2)), *rivals) == [1, 0, 2]
    assert order(attempt(0, 10, transfer_ms=2, again=(9.99, 10.01)), *rivals) == [0, 1, 2]


def test_a_plan_exactly_on_a_limit_keeps_it():
    assert order(attempt(0, 1, share=0.499), attempt(1, 2, share=0.5)) == [1]


@given(st.lists(st.floats(1, 2), min_size=1, max_size=12), st.randoms(use_true_random=False))
def test_retiming_ends_and_leaves_a_leader_that_was_timed_again(latencies, rng):
    attempts = [attempt(number, ms, rng.random()) for number, ms in enumerate(latencies)]
    for _ in range(RETIMINGS * len(attempts)):
        for one in due_for_retiming(attempts, GOAL):
            attempts[one.number] = one.retimed((*one.retimings, rng.uniform(1, 2)))
    assert not due_for_retiming(attempts, GOAL)
    assert len(ranked(attempts, GOAL)[0].retimings) == RETIMINGS
