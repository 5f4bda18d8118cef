"""Predicting where the builder will really run each group, given the choice that is requested.

The builder may refuse a request and fall back to another device or precision. The cost model and
the solver work with what really runs, and this module translates between that and the requests.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph, Domains
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.subgraphs import SubgraphCounter, count_subgraphs
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICES
from dlasplit_spaces.space.records import Params

_Outcomes = Mapping[int, Counter[int]]
"""For one group and each choice that was requested for it: how often it got each choice."""

_UNTESTED_REQUEST_PROB = 0.4
"""The prior probability that a plan with untested requests gets what it asks for."""


class FallbackModel:
    """The expected outcome of every request for the groups of one variant.

    A request is expected to get what it has mostly got, and one that was never made to be accepted.
    A baseline requests nothing of any single layer, so a choice that only a baseline failed to get
    may still be had by asking for it. That is called an untested request.

    A baseline allows its precision but does not demand it, so the builder may run a group in
    another, such as FP32. If the space does not offer that precision, the outcome is ignored,
    since it shows what the builder prefers and not what it would refuse.
    """

    def __init__(
        self,
        index: SharedIndex,
        cost_graph: CostGraph,
        counters: Mapping[CostGraph, SubgraphCounter],
        trials: Sequence[TrialView],
    ) -> None:
        self._cost_graph = cost_graph
        # Each of these has an entry for each group.
        self._outcome_of: list[dict[int, int]] = []
        self._request_for: list[dict[int, int]] = []
        self._untested: list[set[int]] = []

        space = cost_graph.space
        plans = [trial for trial in trials if not trial.baseline]
        of_all = _outcomes(index, cost_graph, counters, trials)
        of_plans = _outcomes(index, cost_graph, counters, plans)
        self._untested_probability = _untested_probability(of_all, of_plans)
        for group, overall, explicit in zip(space.groups, of_all, of_plans, strict=True):
            choices = list(map(CHOICES.index, group.choices))
            outcome_of = {}
            for request in choices:
                outcome = _expected(request, explicit if explicit[request] else overall)
                is_preference = outcome not in choices and ON_DLA[outcome] == ON_DLA[request]
                # An engine for the DLA alone cannot fall back. Its build fails instead.
                is_followed = is_preference and not explicit[request]
                is_followed |= space.options.dla_only and not ON_DLA[outcome]
                outcome_of[request] = request if is_followed else outcome

            pins = [pin for name in group.nodes if (pin := space.pins.get(name))]
            keeping_pins = [
                request
                for request, outcome in outcome_of.items()
                if all(pin.admits(CHOICES[outcome]) for pin in pins)
            ]
            # Of several requests with one outcome, the one that is accepted as it is wins.
            accepted_last = sorted(
                keeping_pins or outcome_of, key=lambda request: outcome_of[request] == request
            )
            request_for = {outcome_of[request]: request for request in accepted_last}

            not_refused = {choice for choice in choices if _expected(choice, explicit) == choice}
            self._outcome_of.append(outcome_of)
            self._request_for.append(request_for)
            self._untested.append(not_refused - request_for.keys())

    @property
    def has_untested_requests(self) -> bool:
        return any(self._untested)

    def domains(self, *, with_untested: bool = False) -> Domains:
        """Return the choices under which each group can be made to run without breaking a pin."""
        return [
            sorted({*reachable, *untested} if with_untested else reachable)
            for reachable, untested in zip(self._request_for, self._untested, strict=True)
        ]

    def acceptance_probability(self, assignment: Assignment) -> float:
        """Return the probability that the builder can be made to follow an assignment."""
        return 1 if self.if_refused(assignment) == assignment else self._untested_probability

    def if_refused(self, assignment: Assignment) -> Assignment:
        """Return what an assignment becomes if its untested requests fare as in the baselines."""
        groups = zip(assignment, self._untested, self._outcome_of, strict=True)
        return tuple(
            outcome_of[choice] if choice in untested else choice
            for choice, untested, outcome_of in groups
        )

    def params_for(self, assignment: Assignment) -> Params:
        """Return the parameters that request an assignment, avoiding refusals where possible."""
        space = self._cost_graph.space
        groups = zip(space.groups, self._request_for, assignment, strict=True)
        return space.params(
            {
                group.name: CHOICES[request_for.get(choice, choice)]
                for group, request_for, choice in groups
            }
        )

    def expected_assignment(self, params: Params) -> Assignment:
        """Return the assignment that the builder is expected to make of some parameters."""
        requests = self._cost_graph.assignment(self._cost_graph.space.plan(params).layers)
        pairs = zip(self._outcome_of, requests, strict=True)
        return tuple(outcome_of[request] for outcome_of, request in pairs)


def _outcomes(
    index: SharedIndex,
    cost_graph: CostGraph,
    counters: Mapping[CostGraph, SubgraphCounter],
    trials: Sequence[TrialView],
) -> list[_Outcomes]:
    """Count what each group of a cost graph got for each request, in the engines of any variant."""
    outcomes: dict[int, _Outcomes] = defaultdict(lambda: defaultdict(Counter))
    for trial in trials:
        if not (measurement := trial.measurement):
            continue
        own_graph = index.cost_graph_of(trial.plan)
        requests, actual = map(own_graph.assignment, (trial.plan.layers, measurement.placement))
        joinable: Container[int] = range(len(actual))
        if len(measurement.subgraphs) >= cost_graph.space.max_subgraphs:
            joinable = _joinable(own_graph, counters[own_graph], requests, actual)
        for group, (request, outcome) in enumerate(zip(requests, actual, strict=True)):
            # At the cap on subgraphs, the builder moves layers that it would otherwise accept.
            if group in joinable or ON_DLA[outcome] or not ON_DLA[request]:
                outcomes[index.groups[own_graph][group]][request][outcome] += 1
    return [outcomes[group] for group in index.groups[cost_graph]]


def _joinable(
    cost_graph: CostGraph, counter: SubgraphCounter, requests: Assignment, actual: Assignment
) -> set[int]:
    """Return the groups that were kept off the DLA, though they would have needed no new subgraph.

    It is not enough to lie beside a subgraph, since a group may also wait for a later GPU layer.
    """
    beside = [
        group
        for edge in cost_graph.edges
        if (reader := edge.writer + 1) in edge.readers and reader != cost_graph.caller
        for group, other in ((edge.writer, reader), (reader, edge.writer))
        if ON_DLA[actual[other]] and ON_DLA[requests[group]] and not ON_DLA[actual[group]]
    ]
    if not beside:
        return set()
    # Each row has one of those groups where it asked to be, and the last row has none.
    joined = np.tile(actual, (len(beside) + 1, 1))
    joined[range(len(beside)), beside] = np.take(requests, beside)
    *counts, as_built = count_subgraphs(counter.stretches(joined))
    return {group for group, count in zip(beside, counts, strict=True) if count <= as_built}


def _untested_probability(of_all: Sequence[_Outcomes], of_plans: Sequence[_Outcomes]) -> float:
    """Estimate how often a plan gets a choice that a baseline did not, from those that asked."""
    accepted = [
        explicit[request][request] > 0
        for overall, explicit in zip(of_all, of_plans, strict=True)
        for request, outcomes in overall.items()
        if explicit[request] and set(outcomes - explicit[request]) - {request}
    ]
    return (sum(accepted) + _UNTESTED_REQUEST_PROB) / (len(accepted) + 1)


def _expected(request: int, outcomes: _Outcomes) -> int:
    """Return the choice that a request will probably get.

    A refusal can depend on the neighbouring layers, so acceptance wins a tie. A new request for the
    DLA is expected to fall back if all other requests for the DLA have.
    """
    if counts := outcomes[request]:
        return max(counts, key=lambda outcome: (counts[outcome], outcome == request))
    of_dla_requests = [
        outcome for other in outcomes if ON_DLA[other] for outcome in outcomes[other]
    ]
    never_on_dla = of_dla_requests and not any(ON_DLA[outcome] for outcome in of_dla_requests)
    if ON_DLA[request] and never_on_dla:
        return CHOICES.index(CHOICES[request]._replace(device="gpu"))
    return request
