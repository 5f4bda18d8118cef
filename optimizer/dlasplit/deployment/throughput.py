"""The solver for the most throughput. A model may have an engine on the GPU and on each DLA core.

It is a coordinate ascent: it tries every setting of one model's devices while the others' stay as
they are, and goes round the models. With one model, that is often every deployment.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product

import numpy as np

from dlasplit.cost_model.graph import Floats, Indices, Mask
from dlasplit.deployment.candidates import Candidates
from dlasplit.deployment.engines import Engine, Slot, Slots
from dlasplit.deployment.loadables import load_limits
from dlasplit.deployment.rates import RateModel
from dlasplit.deployment.regression import probability_below
from dlasplit.deployment.runs import Run
from dlasplit.study.scenario import Scenario

MOST_COPIES = 3

_MOST_SETTINGS = 3000
"""The most settings of all models together in one round. Beyond that, devices change in pairs."""


def solve_throughput(
    scenario: Scenario,
    engines: Mapping[str, Sequence[Engine]],
    runs: Sequence[Run],
    start: Slots,
    optimism: float,
) -> Candidates:
    """Return the deployments that the ascent from `start` has looked at.

    `optimism` is the number of standard deviations that are added to each predicted throughput.
    """
    devices = [None, *range(scenario.probe.dla_cores)]
    places = list(product(scenario.models, devices))
    options = list(start)
    options += [
        Slot(engine, core, copies)
        for model, core in places
        for engine in engines[model.name]
        for copies in range(1, MOST_COPIES + 1)
        if bool(engine.subgraphs) == (core is not None) and Slot(engine, core, copies) not in start
    ]
    settings = [
        [
            -1,
            *(
                n
                for n, slot in enumerate(options)
                if (slot.engine.model, slot.dla_core) == (model.name, core)
            ),
        ]
        for model, core in places
    ]
    current = np.array([next((n for n in own if 0 <= n < len(start)), -1) for own in settings])
    scorer = _Scorer(scenario, options, runs)

    blocks = np.arange(len(places)).reshape(len(scenario.models), -1).tolist()
    if (
        len(devices) > 2
        and sum(np.prod([len(settings[n]) for n in block]) for block in blocks) > _MOST_SETTINGS
    ):
        blocks = [list(pair) for block in blocks for pair in combinations(block, 2)] * 2
    elif len(blocks) > 1:
        blocks *= 2
    found = []
    for block in blocks:
        changed = np.array(list(product(*(settings[place] for place in block))))
        choices = np.tile(current, (len(changed), 1))
        choices[:, block] = changed
        choices = choices[scorer.fits(choices)]
        if len(choices):
            found.append((choices, *scorer.score(choices, optimism)))
            _, costs, probabilities = found[-1]
            current = choices[np.argmax((probabilities + 1e-6) / costs)]
    if not found:
        return Candidates(options, np.zeros((0, len(places)), np.intp), np.zeros(0), np.zeros(0))
    return Candidates(options, *map(np.concatenate, zip(*found, strict=True)))


class _Scorer:
    """Judges deployments whose columns are the GPU and each core, for one model after another."""

    def __init__(self, scenario: Scenario, options: Sequence[Slot], runs: Sequence[Run]) -> None:
        self._scenario, self._options = scenario, options
        self._rates, self._limits = RateModel(scenario, runs), load_limits(scenario.probe, runs)
        # The last entries are for -1, which stands for no engine.
        self._copies = np.array([*(slot.copies for slot in options), 0])
        self._batches = np.array([*(slot.engine.batch for slot in options), 0])
        self._loadables = self._copies * [*(slot.engine.subgraphs for slot in options), 0]

    def fits(self, choices: Indices) -> Mask:
        """Tell which deployments have an engine for every model, and can be loaded."""
        copies, loadables = (
            self._by_model(self._copies[choices]),
            self._by_model(self._loadables[choices]),
        )
        return np.asarray(
            (copies.sum(axis=2) > 0).all(axis=1)
            & (copies.sum(axis=(1, 2)) <= self._limits.copies)
            & (loadables.sum(axis=1) <= self._limits.per_core).all(axis=1)
            & (loadables.sum(axis=(1, 2)) <= self._limits.loadables)
        )

    def score(self, choices: Indices, optimism: float) -> tuple[Floats, Floats]:
        """Return each deployment's cost, and its probability of keeping every limit."""
        models, rates = self._scenario.models, self._rates.predict(self._options, choices)
        fps, p99_ms, fps_sds, p99_sds = map(
            self._by_model, (rates.fps, rates.p99_ms, *rates.log_sds)
        )
        images = fps * self._by_model(self._batches[choices])
        throughput = images.sum(axis=(1, 2))
        throughput += optimism * np.sqrt(((images * fps_sds) ** 2).sum(axis=(1, 2)))

        totals = images.sum(axis=2)
        least = np.array([(model.fps or 1e-9) * model.batches[0] for model in models])
        sds = (images * fps_sds).sum(axis=2) / totals
        keeps_rate = probability_below(np.log(totals), np.log(least), sds)
        deadlines_ms = np.array([model.deadline_ms or np.inf for model in models])[:, None]
        in_time = probability_below(np.log(deadlines_ms), np.log(p99_ms + 1e-9), p99_sds + 1e-9)
        return 1 / throughput, keeps_rate.prod(axis=1) * in_time.prod(axis=(1, 2))

    def _by_model(self, values: Floats | Indices) -> Floats:
        return np.asarray(values.reshape(len(values), len(self._scenario.models), -1), float)
