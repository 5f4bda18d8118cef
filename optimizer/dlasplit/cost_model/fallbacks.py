"""What the builder really gives each group for what it is asked."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from dlasplit.cost_model.graph import ON_DLA, Assignment, CostGraph
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICES
from dlasplit_spaces.space.records import Params

_Answers = Mapping[int, Counter[int]]
"""For one group: what it got, and how often, for each choice that it asked for."""

_HOPE = 0.4


class FallbackModel:
    """A request is expected to fare as it mostly has. One that was never made is taken on trust.

    A baseline asks nothing of any one layer, so what it did not get may yet be had by asking.
    """

    def __init__(self, index: SharedIndex, layout: CostGraph, trials: Sequence[TrialView]) -> None:
        self._layout = layout
        every = _answers(index, layout, trials)
        explicit = _answers(index, layout, [one for one in trials if not one.baseline])
        self._granted: list[dict[int, int]] = []
        self._requests: list[dict[int, int]] = []
        self._hopes: list[set[int]] = []
        for group, seen, told in zip(layout.space.groups, every, explicit, strict=True):
            choices = list(map(CHOICES.index, group.choices))
            granted = {
                asked: _expected(asked, told if told[asked][asked] else seen) for asked in choices
            }
            pins = [pin for name in group.nodes if (pin := layout.space.pins.get(name))]
            kept = [a for a, got in granted.items() if all(p.admits(CHOICES[got]) for p in pins)]
            plainest_last = sorted(kept or granted, key=lambda asked: granted[asked] == asked)
            self._granted.append(granted)
            self._requests.append({granted[asked]: asked for asked in plainest_last})
            hoped = {asked for asked in choices if _expected(asked, told) == asked}
            self._hopes.append(hoped - self._requests[-1].keys())

    @property
    def has_hopes(self) -> bool:
        return any(self._hopes)

    def options(self, *, hopeful: bool = False) -> list[list[int]]:
        """Where each group can be made to run, without breaking a pin."""
        pairs = zip(self._requests, self._hopes, strict=True)
        return [sorted({*sure, *(hopes if hopeful else ())}) for sure, hopes in pairs]

    def chance_granted(self, assignment: Assignment) -> float:
        pairs = zip(assignment, self._hopes, strict=True)
        return _HOPE if any(choice in hopes for choice, hopes in pairs) else 1

    def request(self, assignment: Assignment) -> Params:
        """What to ask for. A request that is refused is never made where another will do."""
        space = self._layout.space
        groups = zip(space.groups, self._requests, assignment, strict=True)
        return space.params({group.name: CHOICES[asks.get(c, c)] for group, asks, c in groups})

    def expect(self, params: Params) -> Assignment:
        asked = self._layout.assignment(self._layout.space.plan(params).layers)
        return tuple(granted[c] for granted, c in zip(self._granted, asked, strict=True))


def _answers(index: SharedIndex, layout: CostGraph, trials: Sequence[TrialView]) -> list[_Answers]:
    answers: dict[int, _Answers] = defaultdict(lambda: defaultdict(Counter))
    for trial in trials:
        if not (engine := trial.measurement):
            continue
        is_full = len(engine.subgraphs) >= layout.space.max_subgraphs
        granted = index.seats(trial.plan, engine.placement)
        for group, asked in index.seats(trial.plan, trial.plan.layers).items():
            # Past the cap on subgraphs, the builder moves layers that it would otherwise take.
            if not (is_full and ON_DLA[asked] and not ON_DLA[granted[group]]):
                answers[group][asked][granted[group]] += 1
    return [answers[group] for group in index.groups[layout]]


def _expected(asked: int, answers: _Answers) -> int:
    """A refusal can depend on the neighbours, so one grant outweighs one refusal."""
    if seen := answers[asked]:
        return max(seen, key=lambda got: seen[got] + (got == asked) / 2)
    on_dla = [got for other, seen in answers.items() if ON_DLA[other] for got in seen]
    if ON_DLA[asked] and on_dla and not any(ON_DLA[got] for got in on_dla):
        return CHOICES.index(CHOICES[asked]._replace(device="gpu"))
    return asked
