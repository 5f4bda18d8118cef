"""Whole guided searches on simulated boards."""

import math
import subprocess
import sys
from dataclasses import replace
from itertools import combinations, pairwise

import pytest

import dlasplit
from dlasplit import Goal, InputError, NoPlanError, RunError
from dlasplit.boards import Failure
from dlasplit.figures import figures_of
from dlasplit.samplers.guided import GuidedSampler
from dlasplit_spaces.plan import Choice, Plan
from tests.support.boards import Scripted, number_of
from tests.support.models import save
from tests.support.search.boards import NonAdditive
from tests.support.search.cases import cost_of, goals
from tests.support.search.lab import Lab
from tests.support.search.large_models import large_model
from tests.support.search.optimum import best_plan


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(large_model(24, seed=3), tmp_path_factory.mktemp("model"))


@pytest.fixture
def search(model, study):
    def run(board=None, **options):
        board = board or Scripted(noise=0.01)
        return dlasplit.search(model, study, board=board, timing_only=True, **options)

    return run


def on_dla(job):
    return {name for name, choice in job.plan.layers.items() if choice.device == "dla"}


def convolutions(graph):
    return [node.name for node in graph.nodes if node.macs > graph.macs / 50]


@pytest.mark.parametrize("kind", [0, 1])
def test_where_costs_add_up_it_comes_near_the_optimum_and_stops_by_itself(board, kind):
    """This is the model's own world: the simulator's costs are a sum of the same terms."""
    goal = goals(board)[kind]
    lab = Lab(board, goal, seed=0, builds=20)
    lab.drive(GuidedSampler(board.space, goal, seed=0))
    optimum_ms = cost_of(board, goal, best_plan(board, goal)).objective_ms
    assert cost_of(board, goal, lab.pick(4)).score(optimum_ms) > 1.1
    assert cost_of(board, goal, lab.pick(12)).score(optimum_ms) < 1.03
    assert not lab.is_spent


@pytest.mark.slow
def test_where_costs_do_not_add_up_it_comes_near_the_best_of_an_enumeration(graph):
    """The reference owes nothing to the cost model or the solver.

    It is the best, by true cost, of all INT8 plans that ask for one stretch of groups on the DLA.
    """
    board, goal = NonAdditive("agx-xavier", graph), Goal(min_dla_share=0.5)
    space, reference_ms = board.space, math.inf
    for first, last in combinations(range(len(space.groups) + 1), 2):
        layers = {
            name: group.nearest(Choice("dla" if first <= index < last else "gpu", "int8"))
            for index, group in enumerate(space.groups)
            for name in group.nodes
        }
        plan = Plan(layers)
        if figures_of(graph, plan, board.measure(plan, seed=0)).dla_share >= goal.min_dla_share:
            reference_ms = min(reference_ms, board.truth(plan).latency_ms)

    lab = Lab(board, goal, seed=0, builds=12)
    lab.drive(GuidedSampler(space, goal, seed=0))
    assert board.truth(lab.pick(4)).latency_ms > 1.1 * reference_ms
    assert board.truth(lab.pick(12)).latency_ms < 1.03 * reference_ms


@pytest.mark.slow
def test_it_says_why_it_stopped_and_what_it_had_predicted(search, study, caplog):
    caplog.set_level("INFO")
    summary = search()
    assert summary.ended.reason == "converged" and 0 < summary.ended.gain_left < 0.05
    assert f"very likely under {summary.ended.gain_left:.1%}" in summary.ended.message
    low_ms, high_ms = summary.best.predicted_interval_ms
    assert low_ms < summary.best.latency_ms < high_ms
    assert summary.best.predicted_latency_ms == pytest.approx(summary.best.latency_ms, rel=0.1)
    stated = f"{summary.best.predicted_latency_ms:.3f} ± {(high_ms - low_ms) / 2:.3f}"
    assert f"(predicted {stated} at 95%)" in caplog.text
    assert dlasplit.resume(study, board=Scripted()) == summary


@pytest.mark.slow
def test_a_resume_needs_nothing_but_the_trials(model, tmp_path):
    def unplug(job, _):
        if number_of(job) == 5:
            raise OSError("unplugged")

    whole, halves = Scripted(), Scripted()
    options = {"timing_only": True, "front": True}
    dlasplit.search(model, tmp_path / "whole", board=whole, trials=7, **options)
    with pytest.raises(RunError):
        dlasplit.search(model, tmp_path / "halves", board=Scripted(unplug), trials=7, **options)
    dlasplit.resume(tmp_path / "halves", board=halves, trials=7)
    assert [job.plan for job in halves.built] == [whole.built[5].plan, whole.built[6].plan]


@pytest.mark.slow
@pytest.mark.parametrize(
    "goal",
    [
        Goal(minimize="transfer"),
        Goal(max_subgraphs=1, min_dla_share=0.3),
        Goal(min_dla_share=0, max_gpu_time_ms=0.75),
    ],
)
def test_every_goal_is_kept_and_beats_the_baselines(search, study, goal):
    summary = search(goal=goal)
    assert summary.best.trial >= len(summary.baselines)
    assert summary.trials.complete < 16


@pytest.mark.slow
def test_a_limit_that_no_plan_can_keep_is_not_chased_for_long(search):
    with pytest.raises(NoPlanError) as raised:
        search(goal=Goal(max_latency_ms=0.01, min_dla_share=0.2))
    assert raised.value.summary.ended.message == "No plan is likely to keep the limits."
    assert raised.value.summary.trials.complete <= 6 and raised.value.summary.closest.trial >= 4
    assert "resume" not in str(raised.value)


@pytest.mark.slow
def test_a_refused_layer_is_not_asked_for_again(search, graph):
    late = convolutions(graph)[2:4]
    board = Scripted(refuse_late=late)
    search(board, front=True, trials=9)
    asking = [bool(on_dla(job) & set(late)) for job in board.built[4:]]
    assert sum(asking) <= 2 < len(asking)


@pytest.mark.slow
@pytest.mark.parametrize(("blames", "most_failures"), [(True, 2), (False, 7)])
def test_a_layer_that_breaks_the_build_is_narrowed_down(search, graph, blames, most_failures):
    culprit = convolutions(graph)[3]

    def override(job, _):
        blamed = (culprit,) if blames else ()
        return culprit in on_dla(job) and Failure("build-failed", "No.", blamed)

    summary = search(Scripted(override), goal=Goal(minimize="gpu-time"))
    assert 2 <= summary.trials.failed <= most_failures
    assert summary.best.dla_share > 0.98 - graph.share([graph.named[culprit]]) - 0.1
    assert summary.ended.reason == "converged"


@pytest.mark.slow
def test_a_layer_that_fails_in_int8_on_both_devices_is_found_too(search, graph):
    culprit = convolutions(graph)[3]
    board = Scripted(
        lambda job, _: job.plan.layers[culprit][1] == "int8" and Failure("crashed", "No.")
    )
    summary = search(board, goal=Goal(min_dla_share=0))
    assert summary.trials.failed <= 7 and culprit in summary.ended.message
    assert sum(layer.precision == "int8" for layer in summary.best.layers) > 0.8 * len(graph.nodes)


def test_a_spurious_failure_is_traced_to_no_layer(search, graph):
    board = Scripted(lambda job, _: number_of(job) == 0 and Failure("timed-out", "Slow."))
    summary = search(board, goal=Goal(min_dla_share=0))
    assert sum(layer.precision == "int8" for layer in summary.best.layers) > 0.9 * len(graph.nodes)
    assert "traced to" not in summary.ended.message


def test_what_only_the_fallback_left_on_the_gpu_is_asked_for(search, graph):
    refusing = Scripted(refuse_late=convolutions(graph)[:4])
    board = Scripted(lambda job, _: refusing.inner.measure(job) if job.plan.automatic else None)
    summary = search(board, goal=Goal(minimize="gpu-time"))
    assert summary.baselines["fallback-int8"].dla_share < 0.9 < summary.best.dla_share


@pytest.mark.slow
def test_a_failure_that_no_single_layer_causes_is_escaped(search):
    def override(job, _):
        graph = job.workload.graph
        too_much = graph.share(graph.named[name] for name in on_dla(job)) > 0.7
        return too_much and Failure("out-of-memory", "No room.")

    summary = search(Scripted(override), goal=Goal(minimize="gpu-time"), trials=20)
    assert summary.best.gpu_ms < 0.75 * summary.baselines["gpu-int8"].gpu_ms


def test_boards_that_are_free_together_get_different_plans(board):
    goal = goals(board)[1]
    sampler = GuidedSampler(board.space, goal, seed=0, front=True)
    store = Lab(board, goal, seed=0, builds=20).store(sampler)
    plans = []
    while not sampler.reason_to_stop(store.study) and len(plans) < 4:
        plans.append(store.ask().plan)
    times = sorted(board.truth(plan).gpu_ms for plan in plans)
    assert len(times) == 4 and all(b > 1.01 * a for a, b in pairwise(times))


def test_a_board_stays_idle_rather_than_build_much_the_same_plan(board):
    goal = goals(board)[0]
    sampler = GuidedSampler(board.space, goal, seed=0)
    store = Lab(board, goal, seed=0, builds=20).store(sampler)
    while not sampler.reason_to_stop(store.study) and store.count_trials() < 20:
        store.ask()
    assert 4 < store.count_trials() < 12


@pytest.mark.slow
def test_the_front_leaves_a_good_plan_under_any_latency_limit(board):
    lab = Lab(board, goals(board)[0], seed=0, builds=16)
    lab.drive(GuidedSampler(board.space, lab.goal, seed=0, front=True))
    built = [board.truth(trial.plan) for trial in lab.trials]
    on_gpu_ms = min(truth.latency_ms for truth in built)
    for slowdown in (1.2, 1.4, 1.6, 2, 3):
        limit_ms = slowdown * on_gpu_ms
        best = board.truth(best_plan(board, Goal(minimize="gpu-time", max_latency_ms=limit_ms)))
        offered_ms = min(truth.gpu_ms for truth in built if truth.latency_ms <= limit_ms)
        assert offered_ms - best.gpu_ms < 0.1 * on_gpu_ms


def test_the_front_is_for_the_guided_sampler_alone(search):
    with pytest.raises(InputError, match="--front needs the guided sampler"):
        search(front=True, sampler="tpe")


@pytest.mark.slow
def test_with_no_profile_it_still_beats_the_fallback(search):
    summary = search(Scripted(lambda _, measured: replace(measured, profile=()), noise=0.01))
    assert summary.best.latency_ms < 0.9 * summary.baselines["fallback-int8"].latency_ms


def test_the_sampler_knows_nothing_of_the_simulator():
    code = "import sys, dlasplit.samplers.guided; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "dlasplit.cost_model.prior" in modules
    assert not [name for name in modules if "simulator" in name]
