"""What the builder really gives each group for what it is asked."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dlasplit.guide.layout import ON_DLA, Layout, Seating
from dlasplit.study.history import Attempt
from dlasplit_spaces.plan import CHOICES
from dlasplit_spaces.space.records import Params


class Grants:
    """A request is expected to fare as it mostly has. One that was never made is taken on trust."""

    def __init__(self, layout: Layout, attempts: Sequence[Attempt]) -> None:
        self._layout = layout
        answers = _answers(layout, attempts)
        self._granted: list[dict[int, int]] = []
        self._requests: list[dict[int, int]] = []
        for at, group in enumerate(layout.space.groups):
            granted = {
                asked: _expected(asked, {c: answers[at, c] for c in range(len(CHOICES))})
                for asked in map(CHOICES.index, group.choices)
            }
            pins = [pin for name in group.nodes if (pin := layout.space.pins.get(name))]
            kept = [a for a, got in granted.items() if all(p.admits(CHOICES[got]) for p in pins)]
            plainest_last = sorted(kept or granted, key=lambda asked: granted[asked] == asked)
            self._granted.append(granted)
            self._requests.append({granted[asked]: asked for asked in plainest_last})

    @property
    def options(self) -> list[list[int]]:
        """Where each group can be made to run, without breaking a pin."""
        return [sorted(requests) for requests in self._requests]

    def request(self, seating: Seating) -> Params:
        """What to ask for. A request that is refused is never made where another will do."""
        parameters = self._layout.space.parameters
        groups = zip(self._layout.space.groups, self._requests, seating, strict=True)
        return {g.name: str(CHOICES[asks[c]]) for g, asks, c in groups if g.name in parameters}

    def expect(self, params: Params) -> Seating:
        asked = self._layout.seating(self._layout.space.plan(params).layers)
        return tuple(granted[c] for granted, c in zip(self._granted, asked, strict=True))


def _answers(layout: Layout, attempts: Sequence[Attempt]) -> dict[tuple[int, int], Counter[int]]:
    answers: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
    for attempt in attempts:
        if not (engine := attempt.measurement):
            continue
        is_full = len(engine.subgraphs) >= layout.space.max_subgraphs
        pairs = zip(
            layout.seating(attempt.plan.layers), layout.seating(engine.placement), strict=True
        )
        for group, (asked, got) in enumerate(pairs):
            # Past the cap on subgraphs, the builder moves layers that it would otherwise take.
            if not (is_full and ON_DLA[asked] and not ON_DLA[got]):
                answers[group, asked][got] += 1
    return answers


def _expected(asked: int, answers: dict[int, Counter[int]]) -> int:
    """A refusal can depend on the neighbours, so one grant outweighs one refusal."""
    if seen := answers[asked]:
        return max(seen, key=lambda got: seen[got] + (got == asked) / 2)
    on_dla = [got for other, seen in answers.items() if ON_DLA[other] for got in seen]
    if ON_DLA[asked] and on_dla and not any(ON_DLA[got] for got in on_dla):
        return CHOICES.index(CHOICES[asked]._replace(device="gpu"))
    return asked
