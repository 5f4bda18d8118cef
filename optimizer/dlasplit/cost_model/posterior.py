"""The posterior over the cost terms and the residual, as a Gaussian approximation around its mode.

The terms' logarithms are Gaussian, but it is the terms themselves that add up. So the model is
nonlinear, and Gauss-Newton steps find the mode. Each step also reweights outliers, and estimates
how far the board's times are from adding up.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dlasplit.cost_model.gaussian import LinearObservations, StructuredGaussian
from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.cost_model.observations import Observations, SumObservation
from dlasplit.cost_model.residual_blocks import ObservedResidual, ResidualBlock

_STUDENT_T_DEGREES = 4
_OUTLIER_SDS = 3
_MAX_STEPS = 12
_TOLERANCE = 0.02  # on the largest change of a term's logarithm in one step
_SIZE_TOLERANCE = 0.1  # the same for a block's size
_MAX_LATENT_STEP = 1.5
_SIZE_PRIOR_WEIGHT = 2  # of the guess at each block's size, in observations
_FIRST_SIZE = 0.5  # which the blocks that break additivity have until the trials say otherwise
_LARGEST_COMMON_SIZE = 1.5  # or else one fused row that is far off would put every block in doubt
_SUM_ERROR_SD = 0.02  # a guess at what a row has by itself, however often it is measured
_BUILD_SD = 0.007  # the same for a latency
_LEAST_SHARE_OF_SUM = 0.3  # that a negative residual leaves


class LogNormalPrior(Protocol):
    """What inference needs of a prior. `RooflinePrior` is the one for times, and explains it."""

    signature_of: Indices
    signature_sd: float
    n_latent: int

    def linearize(self, latent: Floats) -> tuple[Floats, Floats]: ...


class Residual(Protocol):
    """What inference needs of the residual's prior. `ResidualPrior` explains it."""

    blocks: list[ResidualBlock]

    def terms_of(self, observed: SumObservation) -> tuple[Indices, Floats]: ...


class _Estimate(NamedTuple):
    """The point at which the next step linearizes, and the variances that it uses."""

    log_values: Floats
    latent: Floats

    signature_sd: Floats
    """Each signature's prior standard deviation, which is widened for an outlier."""

    residuals: Floats
    """The residual in each observed sum."""

    outlier_variances: Floats
    """What is added to each observed sum's variance, since the others contradict it."""

    sizes: Floats
    """The size of each block of the residual, and of the rows' and the latencies' own errors.

    Each is a factor on the prior's guess at that standard deviation.
    """


class _LinearModel(NamedTuple):
    """The linear Gaussian model that a step has solved. It observes the sums' logarithms."""

    sums: LinearObservations
    """The sums, under the prior as conditioned on the terms that were observed by themselves."""

    predicted: Floats
    """The sums' values at the point of linearization."""

    sizes: Floats
    independent_variances: Floats
    precision: Floats
    """The inverse of the covariance of the observations."""

    dual: Floats
    """`precision` times the observations' differences from their prior means."""


class Posterior:
    """The posterior over every term's value: a time or, for the drift model, a squared drift.

    `start` is the posterior of the same observations without a residual, if that is at hand.
    """

    def __init__(
        self,
        prior: LogNormalPrior,
        observations: Observations,
        residual: Residual | None = None,
        start: "Posterior | None" = None,
    ) -> None:
        self._prior, self._observations, sums = prior, observations, observations.sums
        self._blocks = residual.blocks if residual else []
        self._terms, self._weights = _as_matrix([(total.terms, total.weights) for total in sums])
        self._residual_terms, self._residual_weights = _as_matrix(
            [residual.terms_of(total) for total in sums] if residual else []
        )
        self._covariances = [
            block.covariance_of(self._residual_terms, self._residual_weights)
            for block in self._blocks
        ]

        latent: Floats = np.zeros(prior.n_latent)
        base, _ = prior.linearize(latent)
        log_values, signature_sd = base[prior.signature_of], np.full(len(base), prior.signature_sd)
        if start:
            log_values, latent, signature_sd = start._estimate[:3]
        self._estimate: _Estimate = _Estimate(
            log_values,
            latent,
            signature_sd,
            residuals=np.zeros(len(sums)),
            outlier_variances=start._estimate.outlier_variances if start else np.zeros(len(sums)),
            sizes=np.ones(len(self._blocks) + 2),
        )
        for _step in range(_MAX_STEPS):
            previous = self._estimate
            self._estimate, self._linear = self._gauss_newton_step(previous)
            change = np.abs(self._estimate.log_values - previous.log_values).max()
            size_change = np.abs(np.log(self._estimate.sizes / previous.sizes)).max()
            if change < _TOLERANCE and size_change < _SIZE_TOLERANCE:
                break

        self.medians: Floats = observations.nonzero_probability * np.exp(self._estimate.log_values)
        """Each term's posterior median, times the probability that it is paid at all."""

        self.build_sd = float(_BUILD_SD * self._linear.sizes[-1])
        """The relative standard deviation of what one engine's latency shares with no other's."""

    def table(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Return a table for the terms, and one for the residual terms, with a row for each.

        The first column is the median. Each of `count` more is a posterior sample's deviation from
        it, to first order. A sample is drawn without regard to the observed sums, and then
        corrected by Matheron's rule. The median is the correction of a draw of zeros.
        """

        def draw(n_rows: int) -> Floats:
            values = rng.standard_normal((n_rows, 1 + count), np.float32)
            values[:, 0] = 0
            return values

        sums, predicted, sizes, variances, precision, dual_of_mode = self._linear
        of_terms = sums.normals(draw)
        observed = sums.observe(*of_terms) + np.sqrt(variances)[:, None] * draw(len(variances))
        if self._blocks:
            weights = self._residual_weights / predicted[:, None]
            residual = ObservedResidual(self._blocks, sizes, self._residual_terms, weights)
            of_residual = residual.normals(draw)
            observed += residual.observe(*of_residual)
        dual = -precision @ observed
        dual[:, 0] = dual_of_mode
        terms, _ = sums.conditioned(*of_terms, dual)
        terms[:, 0] = 1
        terms *= self.medians[:, None]
        return terms, residual.conditioned(*of_residual, dual) if self._blocks else draw(0)

    def _gauss_newton_step(self, estimate: _Estimate) -> tuple[_Estimate, _LinearModel]:
        """Linearize at an estimate, and condition on the single terms and then on the sums."""
        prior, observations = self._prior, self._observations
        signature_of = prior.signature_of
        base, loadings = prior.linearize(estimate.latent)
        gaussian = StructuredGaussian(
            mean=base[signature_of],
            coupling=np.ones(len(signature_of)),
            term_sd=np.full(len(signature_of), observations.term_sd),
            signature_of=signature_of,
            signature_sd=estimate.signature_sd,
            signature_coupling=np.ones(len(base)),
            loadings=loadings,
            latent_mean=np.zeros(prior.n_latent),
            latent_root=np.eye(prior.n_latent),
        ).condition(observations.inverse_variances, observations.log_values)

        # The derivative of a log sum by a term's logarithm is that term's share of the sum.
        summands = self._weights * np.exp(estimate.log_values[self._terms])
        plain = summands.sum(axis=1)
        predicted = np.maximum(plain + estimate.residuals, _LEAST_SHARE_OF_SUM * plain)
        sums = LinearObservations(gaussian, self._terms, summands / predicted[:, None])
        values, noise_variances, may_be_outlier, is_latency = (
            np.array([getattr(total, name) for total in observations.sums], float)
            for name in ("value", "variance", "may_be_outlier", "is_latency")
        )
        differences = np.log(values / predicted) + 1 - plain / predicted
        differences += sums.apply(estimate.log_values - gaussian.mean)

        scale = np.outer(predicted, predicted)
        shapes = [covariance / scale for covariance in self._covariances]
        shapes += [np.diag(_SUM_ERROR_SD**2 * (1 - is_latency)), np.diag(_BUILD_SD**2 * is_latency)]
        parts = [size**2 * shape for size, shape in zip(estimate.sizes, shapes, strict=True)]
        noise_variances = noise_variances + estimate.outlier_variances
        precision = np.linalg.inv(sums.covariance + sum(parts) + np.diag(noise_variances))
        dual = precision @ differences
        zeros = sums.normals(lambda n_rows: np.zeros((n_rows, 1)))
        term_shift, latent_shift = map(np.ravel, sums.conditioned(*zeros, dual[:, None]))
        log_values = gaussian.mean + term_shift
        latent_step = gaussian.latent_mean + latent_shift - estimate.latent
        latent = estimate.latent + np.clip(latent_step, -_MAX_LATENT_STEP, _MAX_LATENT_STEP)

        # Widen the prior of the signatures that the new estimate explains badly.
        is_seen = observations.inverse_variances > 0
        term_residuals = log_values - (base + loadings @ latent)[signature_of]
        signature_residuals = np.zeros(len(base))
        signature_residuals[signature_of[is_seen]] = term_residuals[is_seen]
        inflation = _variance_inflation((signature_residuals / prior.signature_sd) ** 2)

        outlier_variances = _outlier_variances(precision, dual, estimate.outlier_variances)
        new_estimate = _Estimate(
            log_values,
            latent,
            prior.signature_sd * np.sqrt(inflation),
            residuals=predicted * sum(part @ dual for part in parts[:-2]),
            outlier_variances=may_be_outlier * outlier_variances,
            sizes=_updated_sizes(estimate.sizes, parts, precision, dual),
        )
        independent = noise_variances + sum(part.diagonal() for part in parts[-2:])
        return new_estimate, _LinearModel(
            sums, predicted, estimate.sizes, independent, precision, dual
        )


def _as_matrix(sums: Sequence[tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
    """Return the terms that occur in weighted sums, and a row of their weights for each sum."""
    all_terms = np.unique(np.concatenate([np.empty(0, np.intp), *(terms for terms, _ in sums)]))
    matrix = np.zeros((len(sums), len(all_terms)))
    for row, (terms, weights) in zip(matrix, sums, strict=True):
        np.add.at(row, np.searchsorted(all_terms, terms), weights)
    return all_terms, matrix


def _updated_sizes(
    sizes: Floats, parts: Sequence[Floats], precision: Floats, dual: Floats
) -> Floats:
    """Take one step of MacKay's update toward the sizes with the highest marginal likelihood.

    A block's new variance is the sum of its fitted weights' squares over their effective number. It
    is shrunk toward that of all blocks together, since a board that breaks additivity in one way
    probably does so in others. The first and the last describe the measuring, and stand alone. So
    does the second, which is for time in no row, since rows that add up say nothing about that.
    """
    squares = sizes**2 * np.array([dual @ part @ dual for part in parts])
    numbers = np.array([np.vdot(precision, part) for part in parts])

    def shrunk(squares: Floats, numbers: Floats, guess: Floats | float) -> Floats:
        return (squares + _SIZE_PRIOR_WEIGHT * guess) / (numbers + _SIZE_PRIOR_WEIGHT)

    guesses = np.ones(len(sizes))
    pooled = slice(2, -1)
    common = shrunk(squares[pooled].sum(), numbers[pooled].sum(), _FIRST_SIZE**2)
    guesses[pooled] = np.minimum(common, _LARGEST_COMMON_SIZE**2)
    return np.sqrt(shrunk(squares, numbers, guesses))


def _outlier_variances(precision: Floats, dual: Floats, previous: Floats) -> Floats:
    """Return the variance that brings each observation near to what all the others predict."""
    variances = 1 / precision.diagonal()  # of the leave-one-out errors
    return np.maximum(0, (dual * variances / _OUTLIER_SDS) ** 2 - (variances - previous))


def _variance_inflation(squared_z_scores: Floats) -> Floats:
    """Return the factor on a variance with which a normal error stands in for Student's t."""
    return np.maximum(1, (_STUDENT_T_DEGREES + squared_z_scores) / (_STUDENT_T_DEGREES + 1))
