"""The posterior over the cost terms, as a Gaussian approximation around its mode.

The terms' logarithms are Gaussian, but it is the terms themselves that add up. So the model is
nonlinear, and Gauss-Newton steps find the mode. Each step also reweights outliers, as a Student's t
likelihood would, and estimates the model error: how far the board's times are from adding up.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from dlasplit.cost_model.gaussian import LinearObservations, StructuredGaussian
from dlasplit.cost_model.graph import Floats, Indices
from dlasplit.cost_model.observations import Observations, SumObservation

_MODEL_ERROR_GRID = np.array([0.002, 0.01, 0.02, 0.04, 0.08, 0.16])
_STUDENT_T_DEGREES = 4
_MAX_STEPS = 12
_TOLERANCE = 0.02  # on the largest change of a term's logarithm in one step
_MAX_LATENT_STEP = 1.5
_MAX_SUMS = 400  # only the largest are used, since the dense algebra is cubic in their number


class LogNormalPrior(Protocol):
    """What inference needs of a prior. `RooflinePrior` is the one for times, and explains it."""

    signature_of: Indices
    signature_sd: float
    n_latent: int

    def linearize(self, latent: Floats) -> tuple[Floats, Floats]: ...


class _Estimate(NamedTuple):
    """The point at which the next step linearizes, and the robust weights that it uses."""

    log_values: Floats
    latent: Floats

    signature_sd: Floats
    """Each signature's prior standard deviation, which is widened for an outlier."""

    sum_weights: Floats
    """The robust weight of each observed sum, which is below 1 for an outlier."""


class _LinearModel(NamedTuple):
    """The linear Gaussian model that a step has solved."""

    gaussian: StructuredGaussian
    """The prior, conditioned on the terms that were observed by themselves."""

    sums: LinearObservations
    sum_variances: Floats
    model_error: float


class Posterior:
    """The posterior over every term's value: a time or, for the drift model, a squared drift."""

    def __init__(self, prior: LogNormalPrior, observations: Observations) -> None:
        sums = sorted(observations.sums, key=lambda observed: -observed.value)[:_MAX_SUMS]
        latent = np.zeros(prior.n_latent)
        base, _ = prior.linearize(latent)
        signature_sd = np.full(len(base), prior.signature_sd)
        estimate = _Estimate(base[prior.signature_of], latent, signature_sd, np.ones(len(sums)))
        for _step in range(_MAX_STEPS):
            previous = estimate.log_values
            estimate, self._linear = _gauss_newton_step(prior, observations, sums, estimate)
            if np.abs(estimate.log_values - previous).max() < _TOLERANCE:
                break

        self.medians: Floats = observations.nonzero_probability * np.exp(estimate.log_values)
        """Each term's posterior median, times the probability that it is paid at all."""

        self.model_error = self._linear.model_error
        """The relative standard deviation of a sum that its terms and the noise do not explain."""

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Return posterior samples, one in each column, as deviations from the log medians.

        Each is drawn without regard to the observed sums, and then corrected by Matheron's rule.
        """
        gaussian, sums, variances, _ = self._linear
        w = rng.standard_normal((len(gaussian.latent_mean), count))
        u = rng.standard_normal((len(gaussian.signature_sd), count))
        e = rng.standard_normal((len(gaussian.mean), count))
        deviations = gaussian.deviations(w, u, e)
        noise = np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), count))
        correction, _ = sums.mean_shift(sums.apply(deviations) + noise, variances)
        return deviations - correction


def _gauss_newton_step(
    prior: LogNormalPrior,
    observations: Observations,
    sums: Sequence[SumObservation],
    estimate: _Estimate,
) -> tuple[_Estimate, _LinearModel]:
    """Linearize at an estimate, and condition first on the single terms and then on the sums."""
    signature_of = prior.signature_of
    base, loadings = prior.linearize(estimate.latent)
    gaussian = StructuredGaussian(
        mean=base[signature_of],
        coupling=np.ones(len(signature_of)),
        term_sd=np.full(len(signature_of), observations.term_sd),
        signature_of=signature_of,
        signature_sd=estimate.signature_sd,
        loadings=loadings,
        latent_mean=np.zeros(prior.n_latent),
        latent_root=np.eye(prior.n_latent),
    ).condition(observations.inverse_variances, observations.log_values)

    terms, jacobian, residuals_at_estimate = _linearize_sums(sums, estimate.log_values)
    linear_sums = LinearObservations(gaussian, terms, jacobian)
    residuals = residuals_at_estimate + linear_sums.apply(estimate.log_values - gaussian.mean)
    noise_variances = np.array([observed.variance for observed in sums])
    model_error = _most_probable_model_error(
        linear_sums.covariance, noise_variances, estimate.sum_weights, residuals
    )
    unweighted_variances = noise_variances + model_error**2
    variances = unweighted_variances / estimate.sum_weights
    term_shift, latent_shift = (
        shift[:, 0] for shift in linear_sums.mean_shift(residuals[:, None], variances)
    )
    log_values = gaussian.mean + term_shift
    latent_step = gaussian.latent_mean + latent_shift - estimate.latent
    latent = estimate.latent + np.clip(latent_step, -_MAX_LATENT_STEP, _MAX_LATENT_STEP)

    # Reweight the sums and the signatures that the new estimate explains badly.
    unexplained = residuals - linear_sums.apply(term_shift)
    sum_weights = 1 / _variance_inflation(unexplained**2 / unweighted_variances)
    is_seen = observations.inverse_variances > 0
    term_residuals = log_values - (base + loadings @ latent)[signature_of]
    signature_residuals = np.zeros(len(base))
    signature_residuals[signature_of[is_seen]] = term_residuals[is_seen]
    inflation = _variance_inflation((signature_residuals / prior.signature_sd) ** 2)
    return (
        _Estimate(log_values, latent, prior.signature_sd * np.sqrt(inflation), sum_weights),
        _LinearModel(gaussian, linear_sums, variances, model_error),
    )


def _linearize_sums(
    sums: Sequence[SumObservation], log_values: Floats
) -> tuple[Indices, Floats, Floats]:
    """Return the terms that occur in the sums, the Jacobian of the log sums, and their residuals.

    The derivative of a log sum by a term's logarithm is that term's share of the sum.
    """
    terms = np.unique(np.concatenate([np.empty(0, np.intp), *(total.terms for total in sums)]))
    summands = np.zeros((len(sums), len(terms)))
    for row, observed in zip(summands, sums, strict=True):
        np.add.at(row, np.searchsorted(terms, observed.terms), observed.weights)
    summands *= np.exp(log_values[terms])
    predicted = summands.sum(axis=1)
    values = np.array([observed.value for observed in sums])
    return terms, summands / predicted[:, None], np.log(values / predicted)


def _most_probable_model_error(
    covariance: Floats, noise_variances: Floats, weights: Floats, residuals: Floats
) -> float:
    """Choose the model error by marginal likelihood, under a prior that favours small values."""

    def negative_log_posterior(model_error: float) -> float:
        variances = (noise_variances + model_error**2) / weights
        root = np.linalg.cholesky(covariance + np.diag(variances))
        squared_distance = np.sum(np.linalg.solve(root, residuals) ** 2)
        negative_log_likelihood = squared_distance / 2 + np.log(root.diagonal()).sum()
        return float(negative_log_likelihood + np.log(model_error) / 2)

    return float(min(_MODEL_ERROR_GRID, key=negative_log_posterior))


def _variance_inflation(squared_z_scores: Floats) -> Floats:
    """Return the factor on a variance with which a normal error stands in for Student's t."""
    return np.maximum(1, (_STUDENT_T_DEGREES + squared_z_scores) / (_STUDENT_T_DEGREES + 1))
