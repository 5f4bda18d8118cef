"""The structured Gaussian against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit.cost_model.gaussian import LinearObservations, StructuredGaussian
from dlasplit.cost_model.residual_blocks import Factors, Independent, ObservedResidual

TERMS, SIGNATURES, LATENT = 9, 4, 3


def covariance(gaussian):
    every_term = LinearObservations(gaussian, np.arange(TERMS), np.eye(TERMS))
    basis = np.split(np.eye(LATENT + SIGNATURES + TERMS), [LATENT, LATENT + SIGNATURES])
    observed = every_term.observe(*basis)
    root, _ = every_term.conditioned(*basis, dual=np.zeros((TERMS, 1)))
    assert root == pytest.approx(observed) and root @ root.T == pytest.approx(every_term.covariance)
    return root @ root.T


@given(st.integers(0, 10**6))
def test_the_linear_time_updates_agree_with_the_dense_ones(seed):
    rng = np.random.default_rng(seed)
    prior = StructuredGaussian(
        mean=rng.normal(size=TERMS),
        coupling=np.ones(TERMS),
        term_sd=rng.uniform(0.1, 1, TERMS),
        signature_of=rng.integers(SIGNATURES, size=TERMS),
        signature_sd=rng.uniform(0.1, 1, SIGNATURES),
        signature_coupling=np.ones(SIGNATURES),
        loadings=rng.normal(size=(SIGNATURES, LATENT)),
        latent_mean=np.zeros(LATENT),
        latent_root=np.eye(LATENT),
    )
    inverse_variances, values = rng.choice([0, 4, 100.0], TERMS), rng.normal(size=TERMS)
    information = np.linalg.inv(covariance(prior)) + np.diag(inverse_variances)
    mean = prior.mean + np.linalg.solve(information, inverse_variances * (values - prior.mean))
    posterior = prior.condition(inverse_variances, values)
    assert posterior.mean == pytest.approx(mean)
    assert covariance(posterior) == pytest.approx(np.linalg.inv(information))

    terms, weights, residuals = np.array([0, 2, 3, 7]), rng.random((2, 4)), rng.normal(size=(2, 1))
    dense = weights @ np.eye(TERMS)[terms]
    expected = np.linalg.solve(information + dense.T @ dense / 0.1, dense.T @ residuals / 0.1)
    sums = LinearObservations(posterior, terms, weights)
    dual = np.linalg.solve(sums.covariance + 0.1 * np.eye(2), residuals)
    shift, _ = sums.conditioned(*sums.normals(lambda rows: np.zeros((rows, 1))), dual)
    assert shift == pytest.approx(expected)


@given(st.integers(0, 10**6))
def test_the_residuals_blocks_add_up_and_are_conditioned_as_one_gaussian(seed):
    rng = np.random.default_rng(seed)
    blocks = [Factors(rng.normal(size=(TERMS, 2))), Independent(rng.random(TERMS))]
    blocks += [Factors(rng.normal(size=(TERMS, 1))), Independent(rng.random(TERMS))]
    sizes, terms, weights = rng.uniform(0.5, 2, 4), np.array([1, 4, 8]), rng.random((2, 3))
    prior = sum(
        size**2 * block.covariance_of(np.arange(TERMS), np.eye(TERMS))
        for block, size in zip(blocks, sizes, strict=True)
    )
    residual, dense = (
        ObservedResidual(blocks, sizes, terms, weights),
        weights @ np.eye(TERMS)[terms],
    )
    basis = np.split(np.eye(3 + TERMS), [3])
    dual = -np.linalg.solve(dense @ prior @ dense.T, residual.observe(*basis))
    root = residual.conditioned(*basis, dual)
    explained = prior @ dense.T @ np.linalg.solve(dense @ prior @ dense.T, dense @ prior)
    assert root @ root.T == pytest.approx(prior - explained, abs=1e-4)
