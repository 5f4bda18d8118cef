"""Exact Gaussian inference on the terms' log times, in time that is linear in their number.

A term deviates from its mean by three independent parts: a few latent factors that are common to
all terms, a part that it shares with the terms of its signature, and a part of its own.
Conditioning on single terms keeps that structure. Conditioning on sums of terms does not, but the
sums are few, so they are solved for together with dense algebra.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dlasplit.cost_model.graph import Floats, Indices

Draw = Callable[[int], Floats]
"""Returns standard normal values, with the given number of rows and a column for each case."""


@dataclass(frozen=True, kw_only=True)
class StructuredGaussian:
    """A joint Gaussian over the terms and the latent factors, with a hierarchical covariance.

    With `w`, `u` and `e` standard normal, and `s` the signature of term `i`:

        latent  = latent_mean + latent_root @ w
        shared  = signature_coupling * (loadings @ latent_root @ w) + signature_sd * u
        term[i] = mean[i] + coupling[i] * shared[s] + term_sd[i] * e[i]
    """

    mean: Floats

    coupling: Floats
    """How far each term follows its signature: 1 in a prior, and near 0 once well observed."""

    term_sd: Floats
    signature_of: Indices
    signature_sd: Floats

    signature_coupling: Floats
    """How far each signature follows the latent factors, as `coupling` is for a term."""

    loadings: Floats
    """The effect of each latent factor (a column) on each signature (a row)."""

    latent_mean: Floats

    latent_root: Floats
    """A square root of the latent factors' covariance."""

    def condition(self, inverse_variances: Floats, values: Floats) -> "StructuredGaussian":
        """Return the posterior after a noisy observation of each term's value.

        An inverse variance of 0 marks a term that was not observed. `self` must be a prior, with
        couplings of 1 and standard normal latent factors.
        """
        # Pass the observations up: from the terms to their signatures, then to the latent factors.
        n_signatures = len(self.signature_sd)
        residuals = np.where(inverse_variances > 0, values - self.mean, 0)
        coupling = 1 / (1 + self.term_sd**2 * inverse_variances)
        term_weights = inverse_variances * coupling
        weights = np.bincount(self.signature_of, term_weights, n_signatures)
        weighted_residuals = np.bincount(self.signature_of, term_weights * residuals, n_signatures)
        shrinkage = 1 / (1 + self.signature_sd**2 * weights)

        is_seen = weights > 0
        seen = self.loadings[is_seen]
        information = np.eye(len(self.latent_mean)) + seen.T * (weights * shrinkage)[is_seen] @ seen
        root = np.linalg.inv(np.linalg.cholesky(information)).T
        latent_mean = root @ (root.T @ (self.loadings.T @ (weighted_residuals * shrinkage)))

        # Pass the means back down.
        shared = shrinkage * (
            self.loadings @ latent_mean + self.signature_sd**2 * weighted_residuals
        )
        return replace(
            self,
            mean=self.mean + (1 - coupling) * residuals + coupling * shared[self.signature_of],
            coupling=coupling,
            term_sd=self.term_sd * np.sqrt(coupling),
            signature_sd=self.signature_sd * np.sqrt(shrinkage),
            signature_coupling=shrinkage,
            latent_mean=latent_mean,
            latent_root=root,
        )


class LinearObservations:
    """Linear combinations of the terms of a `StructuredGaussian`, on which it can be conditioned.

    `weights` has a row for each combination, and a column for each of `terms`.
    """

    def __init__(self, gaussian: StructuredGaussian, terms: Indices, weights: Floats) -> None:
        self._gaussian, self._terms, self._weights = gaussian, terms, weights
        self._signatures, signature_of = np.unique(
            gaussian.signature_of[terms], return_inverse=True
        )
        rows, columns = np.nonzero(weights)
        shape = len(weights), len(self._signatures)
        by_signature = np.bincount(
            np.ravel_multi_index((rows, signature_of[columns]), shape),
            weights[rows, columns] * gaussian.coupling[terms[columns]],
            math.prod(shape),
        ).reshape(shape)
        coupled = by_signature * gaussian.signature_coupling[self._signatures]
        self._on_w = coupled @ gaussian.loadings[self._signatures] @ gaussian.latent_root
        self._on_u = by_signature * gaussian.signature_sd[self._signatures]
        self._on_e = weights * gaussian.term_sd[terms]

        self.covariance: Floats = np.sum(
            [root @ root.T for root in (self._on_w, self._on_u, self._on_e)], axis=0
        )
        """The covariance of the combinations, without the noise of observing them."""

    def apply(self, values: Floats) -> Floats:
        """Return the combinations of `values`, which has a row for every term."""
        return self._weights @ values[self._terms]

    def normals(self, draw: Draw) -> tuple[Floats, Floats, Floats]:
        """Return the Gaussian's `w`, `u` and `e`."""
        gaussian = self._gaussian
        w, u, e = (len(of) for of in (gaussian.latent_mean, gaussian.signature_sd, gaussian.mean))
        return draw(w), draw(u), draw(e)

    def observe(self, w: Floats, u: Floats, e: Floats) -> Floats:
        """Return the combinations' deviations from their means."""
        return self._on_w @ w + self._on_u @ u[self._signatures] + self._on_e @ e[self._terms]

    def conditioned(self, w: Floats, u: Floats, e: Floats, dual: Floats) -> tuple[Floats, Floats]:
        """Return the terms' and the latent factors' deviations from their means after conditioning.

        `dual` is the inverse covariance of the combinations, noise included, times how far their
        observed values are from those of `w`, `u` and `e`. Those three arrays are overwritten.
        """
        gaussian = self._gaussian
        w += self._on_w.T @ dual
        u[self._signatures] += self._on_u.T @ dual
        e[self._terms] += self._on_e.T @ dual
        latent = gaussian.latent_root @ w
        u *= gaussian.signature_sd[:, None]
        u += gaussian.signature_coupling[:, None] * (gaussian.loadings @ latent)
        shared = u[gaussian.signature_of]
        shared *= gaussian.coupling[:, None]
        e *= gaussian.term_sd[:, None]
        e += shared
        return e, latent
