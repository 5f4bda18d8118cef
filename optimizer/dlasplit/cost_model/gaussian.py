"""Exact Gaussian inference on the items' log times, in time that is linear in their number.

An item deviates from its mean by three independent parts: a few causes common to all items, one
that it shares with its twins, and one of its own. Seeing single items keeps that form. Sums of
items do not, but they are few, and are solved for together.
"""

from dataclasses import dataclass, replace

import numpy as np

from dlasplit.cost_model.graph import Floats, Indices


@dataclass(frozen=True, kw_only=True)
class StructuredGaussian:
    """An item is `mean + gain * (slopes[shape] @ root @ w + shape_sd[shape] * u) + own_sd * e`.

    All of `w`, `u` and `e` are standard normal. The causes are `causes + root @ w`.
    """

    mean: Floats
    gain: Floats
    own_sd: Floats
    shape_of: Indices
    shape_sd: Floats
    slopes: Floats
    causes: Floats
    root: Floats

    def given(self, precision: Floats, values: Floats) -> "StructuredGaussian":
        """A prior, after seeing each item's value with a precision, which is 0 for one unseen."""
        shapes, seen = len(self.shape_sd), precision > 0
        surprise = np.where(seen, values - self.mean, 0)
        gain = 1 / (1 + self.own_sd**2 * precision)
        weight = np.bincount(self.shape_of, precision * gain, shapes)
        pull = np.bincount(self.shape_of, precision * gain * surprise, shapes)
        kept = 1 / (1 + self.shape_sd**2 * weight)

        told = self.slopes[weight > 0]
        information = np.eye(len(self.causes)) + told.T * (weight * kept)[weight > 0] @ told
        root = np.linalg.inv(np.linalg.cholesky(information)).T
        causes = root @ (root.T @ (self.slopes.T @ (pull * kept)))
        of_shape = kept * (self.slopes @ causes + self.shape_sd**2 * pull)
        return replace(
            self,
            mean=self.mean + (1 - gain) * surprise + gain * of_shape[self.shape_of],
            gain=gain,
            own_sd=self.own_sd * np.sqrt(gain),
            shape_sd=self.shape_sd * np.sqrt(kept),
            slopes=self.slopes * kept[:, None],
            causes=causes,
            root=root,
        )

    def deviations(self, w: Floats, u: Floats, e: Floats) -> Floats:
        """The items' deviations for given `w`, `u` and `e`, which have a column for each draw."""
        of_shape = self.slopes @ (self.root @ w) + self.shape_sd[:, None] * u
        return self.gain[:, None] * of_shape[self.shape_of] + self.own_sd[:, None] * e


class LinearObservations:
    """Linear mixtures of some items, with a row of `weights` for each mixture."""

    def __init__(self, belief: StructuredGaussian, items: Indices, weights: Floats) -> None:
        self._belief, self._items, self._weights = belief, items, weights
        self._shapes, shape_of = np.unique(belief.shape_of[items], return_inverse=True)
        by_shape = np.zeros((len(self._shapes), len(weights)))
        np.add.at(by_shape, shape_of, (weights * belief.gain[items]).T)
        self._on_w = by_shape.T @ belief.slopes[self._shapes] @ belief.root
        self._on_u = by_shape.T * belief.shape_sd[self._shapes]
        self._on_e = weights * belief.own_sd[items]
        on_all = np.hstack([self._on_w, self._on_u, self._on_e])
        self.covariance: Floats = on_all @ on_all.T

    def of(self, values: Floats) -> Floats:
        return self._weights @ values[self._items]

    def explain(self, surprises: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """How the items and the causes move, for each column of noisy surprises in the mixtures."""
        belief = self._belief
        blame = np.linalg.solve(self.covariance + np.diag(variances), surprises)
        u = np.zeros((len(belief.shape_sd), blame.shape[1]))
        e = np.zeros((len(belief.mean), blame.shape[1]))
        w = self._on_w.T @ blame
        u[self._shapes] = self._on_u.T @ blame
        e[self._items] = self._on_e.T @ blame
        return belief.deviations(w, u, e), belief.root @ w
