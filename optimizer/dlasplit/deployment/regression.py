"""Bayesian linear regression with independent normal priors, for the few figures of joint runs."""

import numpy as np

from dlasplit.cost_model.graph import Floats


def posterior_mean(
    features: Floats, values: Floats, noise_sds: Floats, means: Floats, sds: Floats
) -> Floats:
    """Return the weights' posterior means, given a row of `features` for each of the `values`."""
    scaled = features.reshape(len(values), len(means)) * sds
    covariance = scaled @ scaled.T + np.diag(noise_sds**2)
    residuals = values - scaled @ (means / sds)
    return np.asarray(means + sds * (scaled.T @ np.linalg.solve(covariance, residuals)))


def probability_below(limits: Floats, means: Floats, sds: Floats) -> Floats:
    """Return the probability that normal values are below their limits, by the logistic curve."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.85 * (limits - means) / sds))
