"""The cost model: a posterior over every item's time."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dlasplit.cost_model.gaussian import LinearObservations, StructuredGaussian
from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.cost_model.observations import Observations, SumObservation

_MISFITS = np.array([0.002, 0.01, 0.02, 0.04, 0.08, 0.16])
_TAILS = 4  # the degrees of freedom of Student's t
_ROUNDS = 12
_SETTLED = 0.02
_LONGEST_STEP = 1.5
_MOST_TOTALS = 400


class Prior(Protocol):
    shape_of: Indices
    shape_spread: float
    causes: int

    def around(self, causes: Floats) -> tuple[Floats, Floats]: ...


class _Fit(NamedTuple):
    """One step's estimate, with the weights for the next."""

    log_ms: Floats
    causes: Floats
    shape_sd: Floats
    trust: Floats
    """In each total. An outlier's is below 1."""


class _Posterior(NamedTuple):
    """The Gaussian that a step has solved."""

    belief: StructuredGaussian
    mixtures: LinearObservations
    variances: Floats
    misfit: float


class CostModel:
    """Logarithms of times are Gaussian, and times add up. The two meet by Gauss-Newton steps.

    Each step also weighs outliers down, and finds how well the board's times add up at all.
    """

    def __init__(self, prior: Prior, evidence: Observations) -> None:
        totals = sorted(evidence.totals, key=lambda total: -total.ms)[:_MOST_TOTALS]
        causes = np.zeros(prior.causes)
        base, _ = prior.around(causes)
        shape_sd = np.full(len(base), prior.shape_spread)
        fit = _Fit(base[prior.shape_of], causes, shape_sd, np.ones(len(totals)))
        for _round in range(_ROUNDS):
            before = fit.log_ms
            fit, self._posterior = _step(prior, evidence, totals, fit)
            if np.abs(fit.log_ms - before).max() < _SETTLED:
                break
        self.median_ms: Floats = evidence.paid * np.exp(fit.log_ms)

        self.misfit = self._posterior.misfit
        """The relative error of a sum of items that their own times cannot explain."""

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Factors on `median_ms`, as logarithms, with a column for each possible board."""
        belief, mixtures, variances, _ = self._posterior
        sizes = len(belief.causes), len(belief.shape_sd), len(belief.mean)
        free = belief.deviations(*(rng.standard_normal((size, count)) for size in sizes))
        noise = np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), count))
        return free - mixtures.explain(mixtures.of(free) + noise, variances)[0]


def _step(
    prior: Prior, evidence: Observations, totals: Sequence[SumObservation], fit: _Fit
) -> tuple[_Fit, _Posterior]:
    """Linearize at an estimate, and solve: first for the items seen alone, then for the totals."""
    base, slopes = prior.around(fit.causes)
    belief = StructuredGaussian(
        mean=base[prior.shape_of],
        gain=np.ones(len(prior.shape_of)),
        own_sd=np.full(len(prior.shape_of), evidence.twin_spread),
        shape_of=prior.shape_of,
        shape_sd=fit.shape_sd,
        slopes=slopes,
        causes=np.zeros(prior.causes),
        root=np.eye(prior.causes),
    ).given(evidence.precision, evidence.log_ms)

    items, shares, missed = _linearized(totals, fit.log_ms)
    mixtures = LinearObservations(belief, items, shares)
    surprises = missed + mixtures.of(fit.log_ms - belief.mean)
    noises = np.array([total.variance for total in totals])
    misfit = _likeliest_misfit(mixtures.covariance, noises, fit.trust, surprises)
    variances = (noises + misfit**2) / fit.trust
    moved, caused = (one[:, 0] for one in mixtures.explain(surprises[:, None], variances))
    log_ms = belief.mean + moved
    causes = fit.causes + np.clip(
        belief.causes + caused - fit.causes, -_LONGEST_STEP, _LONGEST_STEP
    )

    trust = 1 / _widening((surprises - mixtures.of(moved)) ** 2 / (noises + misfit**2))
    oddness, seen = np.zeros(len(base)), evidence.precision > 0
    oddness[prior.shape_of[seen]] = (log_ms - (base + slopes @ causes)[prior.shape_of])[seen]
    shape_sd = prior.shape_spread * np.sqrt(_widening((oddness / prior.shape_spread) ** 2))
    return _Fit(log_ms, causes, shape_sd, trust), _Posterior(belief, mixtures, variances, misfit)


def _linearized(totals: Sequence[SumObservation], log_ms: Floats) -> tuple[Indices, Floats, Floats]:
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
