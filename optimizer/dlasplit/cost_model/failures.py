"""Tracing failed builds to the groups and choices that cause them.

A failure starts with a set of suspects. A good engine clears every suspect that it contains, and
later plans avoid half of the rest, so the set is bisected until one group is left or the failure
looks spurious.
"""

import math
from collections.abc import Container, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, CostGraph, Domains
from dlasplit.cost_model.shared_index import SharedAssignment, SharedIndex
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICES

SPURIOUS_FAILURE_PROB = 0.1
"""The prior probability that a failure has nothing to do with its plan."""

_IDENTIFIED_PROB = 0.7


class _Suspect(NamedTuple):
    """A group that may fail under some choices: one, all on the DLA, or all in one precision."""

    group: int
    choices: tuple[int, ...]


class _Hypothesis(NamedTuple):
    """The hypothesis that some suspects explain one failure, or several that look alike."""

    suspects: frozenset[_Suspect]

    has_single_cause: bool
    """Whether one suspect is to blame. Otherwise each has built before, and they fail together."""

    n_initial_groups: int
    """The number of groups that were suspect before any was cleared."""

    n_failures: int = 1

    @property
    def groups(self) -> list[int]:
        return sorted({suspect.group for suspect in self.suspects})

    @property
    def probability(self) -> float:
        """The probability that the failures are not spurious. It falls as suspects are cleared."""
        if self.has_single_cause:
            weight = len(self.groups) / self.n_initial_groups
        else:
            weight = SPURIOUS_FAILURE_PROB
        return weight / (weight + SPURIOUS_FAILURE_PROB**self.n_failures)

    @property
    def is_identified(self) -> bool:
        """Whether one group is left, and is probably the cause."""
        return len(self.groups) == 1 and self.probability > _IDENTIFIED_PROB

    def failure_probability(self, assignment: SharedAssignment) -> float:
        """Return the probability that an assignment fails, from the share of suspects in it."""
        share = fmean(assignment.get(suspect.group) in suspect.choices for suspect in self.suspects)
        return self.probability * (share if self.has_single_cause else share**4)


class FailureModel:
    """Predicts whether a plan will build, from the trials that failed and those that did not.

    The trials in `wrong_outputs` were built, but count as failures.
    """

    def __init__(
        self, index: SharedIndex, trials: Sequence[TrialView], wrong_outputs: Container[int]
    ) -> None:
        cleared = {
            pair
            for trial in trials
            if trial.measurement and trial.number not in wrong_outputs
            for pair in index.shared_assignment(trial.plan, trial.measurement.placement).items()
        }
        # A baseline that was built on a later try, as with a longer timeout, has not failed.
        built_baselines = {trial.baseline for trial in trials if trial.measurement} - {None}
        failed = [
            trial
            for trial in trials
            if trial.number in wrong_outputs
            or (_failed_unexpectedly(index, trial) and trial.baseline not in built_baselines)
        ]
        self._hypotheses = _merge([_hypothesis(index, trial, cleared) for trial in failed])
        self._index = index

    @property
    def has_unexplained_failures(self) -> bool:
        return not all(hypothesis.is_identified for hypothesis in self._hypotheses)

    @property
    def failing_groups(self) -> list[str]:
        """The names of the groups to which failures have been traced."""
        groups = {
            hypothesis.groups[0] for hypothesis in self._hypotheses if hypothesis.is_identified
        }
        return [self._index.group_names[group] for group in sorted(groups)]

    def unexplained_suspects(self, cost_graph: CostGraph) -> list[int]:
        """Return the groups of a cost graph that may have caused a failure which is unexplained."""
        open_ones = (each for each in self._hypotheses if not each.is_identified)
        suspects = {group for hypothesis in open_ones for group in hypothesis.groups}
        return [
            own for own, shared in enumerate(self._index.groups[cost_graph]) if shared in suspects
        ]

    def success_probability(self, assignment: SharedAssignment) -> float:
        return math.prod(
            1 - hypothesis.failure_probability(assignment) for hypothesis in self._hypotheses
        )

    def restrict(
        self, cost_graph: CostGraph, domains: Domains, rng: np.random.Generator | None = None
    ) -> Domains:
        """Return the domains without the choices that are known to fail. None is left empty.

        Given `rng`, half of each unexplained failure's suspects are removed too. A plan with the
        other half then either clears that half or shows that the cause lies in it.
        """
        avoided: list[_Suspect] = []
        for hypothesis in self._hypotheses:
            if hypothesis.is_identified:
                avoided += hypothesis.suspects
            elif rng:
                groups = hypothesis.groups
                size = (len(groups) + 1) // 2
                half = set(groups[:size] if rng.random() < 0.5 else groups[-size:])
                avoided += (suspect for suspect in hypothesis.suspects if suspect.group in half)
        pairs = {(suspect.group, choice) for suspect in avoided for choice in suspect.choices}
        return [
            [choice for choice in domain if (group, choice) not in pairs] or domain
            for group, domain in zip(self._index.groups[cost_graph], domains, strict=True)
        ]


def _failed_unexpectedly(index: SharedIndex, trial: TrialView) -> bool:
    """Tell whether a trial failed for a reason that another plan could share.

    A baseline's overflow is no such reason: only baselines use FP16 where it is known to overflow.
    """
    if not (failure := trial.failure):
        return False
    return not (failure.kind == "not-finite" and trial.baseline and index.space.overflowing)


def _hypothesis(index: SharedIndex, trial: TrialView, cleared: set[tuple[int, int]]) -> _Hypothesis:
    """Return the hypothesis for one failed trial.

    The suspects are the choices that no good engine has had: among the groups that the builder
    blamed, or else among all. If there are none, a combination of groups is suspected.
    """
    cost_graph = index.cost_graph_of(trial.plan)
    if trial.measurement:
        placement = trial.measurement.placement
    else:
        placement = cost_graph.space.plan(trial.params).layers
    assignment = index.shared_assignment(trial.plan, placement)
    blamed_nodes = trial.failure.nodes if trial.failure else ()
    blamed = {
        index.groups[cost_graph][cost_graph.group_of[name]]
        for name in blamed_nodes
        if name in cost_graph.group_of
    }
    for groups in (blamed, set(assignment)):
        if suspects := frozenset(
            _Suspect(group, choices)
            for group in groups
            for choices in _generalizations(assignment[group])
            if all((group, choice) not in cleared for choice in choices)
        ):
            return _Hypothesis(suspects, has_single_cause=True, n_initial_groups=len(groups))
    on_dla = [group for group, choice in assignment.items() if ON_DLA[choice]]
    together = blamed or on_dla or set(assignment)
    suspects = frozenset(
        _Suspect(group, _generalizations(assignment[group])[0]) for group in together
    )
    return _Hypothesis(suspects, has_single_cause=False, n_initial_groups=len(together))


def _generalizations(choice: int) -> list[tuple[int, ...]]:
    """Return the sets of choices that may fail if this one does: DLA, itself, its precision."""
    precision = CHOICES[choice].precision
    same_precision = tuple(
        index for index, other in enumerate(CHOICES) if other.precision == precision
    )
    if not ON_DLA[choice]:
        return [(choice,), same_precision]
    on_dla = tuple(index for index, is_dla in enumerate(ON_DLA) if is_dla)
    return [on_dla, (choice,), same_precision]


def _merge(hypotheses: Sequence[_Hypothesis]) -> list[_Hypothesis]:
    """Merge hypotheses that have suspects in common, which are taken to have one cause."""
    merged: list[_Hypothesis] = []
    for new in sorted(hypotheses, key=lambda hypothesis: len(hypothesis.suspects)):
        for index, old in enumerate(merged):
            common = new.suspects & old.suspects
            if common and new.has_single_cause == old.has_single_cause:
                merged[index] = old._replace(
                    suspects=common,
                    n_initial_groups=min(new.n_initial_groups, old.n_initial_groups),
                    n_failures=old.n_failures + 1,
                )
                break
        else:
            merged.append(new)
    return merged
