import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit.cost_model.gaussian import LinearObservations, StructuredGaussian

ITEMS, SHAPES, CAUSES = 9, 4, 3


def covariance(belief):
    basis = np.split(np.eye(CAUSES + SHAPES + ITEMS), [CAUSES, CAUSES + SHAPES])
    root = belief.deviations(*basis)
    return root @ root.T


@given(st.integers(0, 10**6))
def test_the_quick_updates_agree_with_the_textbooks_dense_ones(seed):
    rng = np.random.default_rng(seed)
    prior = StructuredGaussian(
        mean=rng.normal(size=ITEMS),
        gain=np.ones(ITEMS),
        own_sd=rng.uniform(0.1, 1, ITEMS),
        shape_of=rng.integers(SHAPES, size=ITEMS),
        shape_sd=rng.uniform(0.1, 1, SHAPES),
        slopes=rng.normal(size=(SHAPES, CAUSES)),
        causes=np.zeros(CAUSES),
        root=np.eye(CAUSES),
    )
    precision, values = rng.choice([0, 4, 100.0], ITEMS), rng.normal(size=ITEMS)
    information = np.linalg.inv(covariance(prior)) + np.diag(precision)
    mean = prior.mean + np.linalg.solve(information, precision * (values - prior.mean))
    after = prior.given(precision, values)
    assert after.mean == pytest.approx(mean)
    assert covariance(after) == pytest.approx(np.linalg.inv(information))

    items, weights, surprises = np.array([0, 2, 3, 7]), rng.random((2, 4)), rng.normal(size=(2, 1))
    dense = weights @ np.eye(ITEMS)[items]
    expected = np.linalg.solve(information + dense.T @ dense / 0.1, dense.T @ surprises / 0.1)
    moved, _ = LinearObservations(after, items, weights).explain(surprises, np.full(2, 0.1))
    assert moved == pytest.approx(expected)
