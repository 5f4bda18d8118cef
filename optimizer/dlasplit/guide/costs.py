"""The cost model: a posterior over every item's time."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from dlasplit.guide.evidence import Evidence, Total
from dlasplit.guide.gaussian import Belief, Mixtures
from dlasplit.guide.layout import Floats, Indices

_MISFITS = np.array([0.002, 0.01, 0.02, 0.04, 0.08, 0.16])
_TAILS = 4  # the degrees of freedom of Student's t
_ROUNDS = 12
_SETTLED = 0.01
_MOST_TOTALS = 400


class Prior(Protocol):
    shape_of: Indices
    shape_spread: float
    causes: int

    def around(self, causes: Floats) -> tuple[Floats, Floats]: ...


class CostModel:
    """Logarithms of times are Gaussian, and times add up. The two meet by Gauss-Newton steps.

    Each step also weighs outliers down, and finds how well the board's times add up at all.
    """

    def __init__(self, prior: Prior, evidence: Evidence) -> None:
        self._prior, self._evidence = prior, evidence
        self._totals = sorted(evidence.totals, key=lambda total: -total.ms)[:_MOST_TOTALS]
        self._shape_sd = np.full(len(prior.around(np.zeros(prior.causes))[0]), prior.shape_spread)
        self._trust = np.ones(len(self._totals))

        self.misfit = 0.0
        """The relative error of a sum of items that their own times cannot explain."""

        self._causes = np.zeros(prior.causes)
        self._log_ms = prior.around(self._causes)[0][prior.shape_of]
        for _ in range(_ROUNDS):
            if self._step() < _SETTLED:
                break

    @property
    def median_ms(self) -> Floats:
        return np.asarray(self._evidence.paid * np.exp(self._log_ms))

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Factors on `median_ms`, as logarithms, with a column for each possible board."""
        belief = self._belief
        sizes = len(belief.causes), len(belief.shape_sd), len(belief.mean)
        free = belief.deviations(*(rng.standard_normal((size, count)) for size in sizes))
        noise = np.sqrt(self._variances)[:, None] * rng.standard_normal((len(self._totals), count))
        return free - self._mixtures.explain(self._mixtures.of(free) + noise, self._variances)[0]

    def _step(self) -> float:
        """Linearize at the present estimate and solve. Returns how far any item moved."""
        prior, evidence = self._prior, self._evidence
        base, slopes = prior.around(self._causes)
        self._belief = belief = Belief(
            mean=base[prior.shape_of],
            gain=np.ones(len(prior.shape_of)),
            own_sd=np.full(len(prior.shape_of), evidence.twin_spread),
            shape_of=prior.shape_of,
            shape_sd=self._shape_sd,
            slopes=slopes,
            causes=np.zeros(prior.causes),
            root=np.eye(prior.causes),
        ).given(evidence.precision, evidence.log_ms)

        items, shares, missed = _linearized(self._totals, self._log_ms)
        self._mixtures = mixtures = Mixtures(belief, items, shares)
        surprises = missed + mixtures.of(self._log_ms - belief.mean)
        noises = np.array([total.variance for total in self._totals])
        self.misfit = _likeliest_misfit(mixtures.covariance, noises, self._trust, surprises)
        self._variances = (noises + self.misfit**2) / self._trust
        moved, caused = mixtures.explain(surprises[:, None], self._variances)

        before, self._log_ms = self._log_ms, belief.mean + moved[:, 0]
        self._causes = self._causes + np.clip(
            belief.causes + caused[:, 0] - self._causes, -1.5, 1.5
        )
        errors = (surprises - mixtures.of(moved)[:, 0]) ** 2 / (noises + self.misfit**2)
        self._trust = 1 / _widening(errors)
        odd = np.zeros(len(base))
        seen = evidence.precision > 0
        odd[prior.shape_of[seen]] = (self._log_ms - (base + slopes @ self._causes)[prior.shape_of])[
            seen
        ]
        self._shape_sd = prior.shape_spread * np.sqrt(_widening((odd / prior.shape_spread) ** 2))
        return float(np.abs(self._log_ms - before)[items].max(initial=0))


def _linearized(totals: Sequence[Total], log_ms: Floats) -> tuple[Indices, Floats, Floats]:
    """The items in the totals, their shares in each total, and how far each total is missed."""
    items = np.unique(np.concatenate([np.empty(0, np.intp), *(total.items for total in totals)]))
    ms = np.zeros((len(totals), len(items)))
    for row, total in zip(ms, totals, strict=True):
        np.add.at(row, np.searchsorted(items, total.items), total.weights)
    ms *= np.exp(log_ms[items])
    sums = ms.sum(axis=1)
    return items, ms / sums[:, None], np.log(np.array([total.ms for total in totals]) / sums)


def _likeliest_misfit(
    covariance: Floats, noises: Floats, trust: Floats, surprises: Floats
) -> float:
    def unlikeliness(misfit: float) -> float:
        root = np.linalg.cholesky(covariance + np.diag((noises + misfit**2) / trust))
        fit = np.sum(np.linalg.solve(root, surprises) ** 2) / 2 + np.log(root.diagonal()).sum()
        return float(fit + np.log(misfit) / 2)

    return float(min(_MISFITS, key=unlikeliness))


def _widening(squared_errors: Floats) -> Floats:
    """The factor on a variance by which a normal error stands in for a heavy-tailed one."""
    return np.maximum(1, (_TAILS + squared_errors) / (_TAILS + 1))
