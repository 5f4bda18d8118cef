"""The two kinds of Gaussian prior of which the residual's prior is a sum, and that sum.

Each has mean 0, and is known up to a factor on its standard deviations, which is called its size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.gaussian import Draw
from dlasplit.cost_model.graph import Floats, Indices


class Factors(NamedTuple):
    """A prior in which the terms share a few standard normal factors."""

    loadings: Floats
    """The effect of each factor (a column) on each term (a row)."""

    def covariance_of(self, terms: Indices, weights: Floats) -> Floats:
        """Return the covariance of weighted sums of terms, with a row of `weights` for each sum."""
        root = weights @ self.loadings[terms]
        return root @ root.T


class Independent(NamedTuple):
    """A prior in which the terms are independent."""

    sd: Floats

    def covariance_of(self, terms: Indices, weights: Floats) -> Floats:
        root = weights * self.sd[terms]
        return root @ root.T


ResidualBlock = Factors | Independent


class ObservedResidual:
    """The sum of some blocks at known sizes, of which weighted sums of `terms` are observed.

    The residual terms are a linear function of standard normal values: one for each factor, and one
    for each term. Those are large arrays with a column for each case, and are changed in place.
    """

    def __init__(
        self, blocks: Sequence[ResidualBlock], sizes: Floats, terms: Indices, weights: Floats
    ) -> None:
        sized = list(zip(blocks, sizes.tolist(), strict=False))
        self._loadings = np.hstack(
            [size * block.loadings for block, size in sized if isinstance(block, Factors)]
        )
        variances = [
            (size * block.sd) ** 2 for block, size in sized if isinstance(block, Independent)
        ]
        self._sd = np.sqrt(np.sum(variances, axis=0), dtype=np.float32)
        self._terms = terms
        self._on_factors, self._on_own = weights @ self._loadings[terms], weights * self._sd[terms]

    def normals(self, draw: Draw) -> tuple[Floats, Floats]:
        """Return the factors' and the terms' standard normal values."""
        return draw(self._loadings.shape[1]), draw(len(self._sd))

    def observe(self, factors: Floats, own: Floats) -> Floats:
        """Return the observed sums."""
        return np.asarray(self._on_factors @ factors + self._on_own @ own[self._terms])

    def conditioned(self, factors: Floats, own: Floats, dual: Floats) -> Floats:
        """Return the residual terms after conditioning. See `LinearObservations.conditioned`."""
        factors += self._on_factors.T @ dual
        own[self._terms] += self._on_own.T @ dual
        own *= self._sd[:, None]
        own += self._loadings @ factors
        return own
