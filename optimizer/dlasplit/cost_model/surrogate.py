"""The surrogate of the Bayesian optimization: the fitted models and their posterior samples."""

import math
from collections.abc import Sequence

import numpy as np

from dlasplit.cost_model.drift import DriftModel
from dlasplit.cost_model.failures import FailureModel
from dlasplit.cost_model.graph import Floats
from dlasplit.cost_model.measured_engine import measured_engine
from dlasplit.cost_model.observations import SumObservation, collect_observations
from dlasplit.cost_model.posterior import Posterior
from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.residual import ResidualPrior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.subgraphs import learn_subgraph_counters
from dlasplit.selection.noise import shrunk_noise
from dlasplit.selection.prediction_errors import widening
from dlasplit.study.trials import TrialView

N_POSTERIOR_SAMPLES = 160

_LEAST_BUILD_SD = 0.015  # real builds of one plan differ by that, and a few may agree by chance
_MOST_REDUCTION = 0.6  # of a cost term in a sample, as a share of its median
_BEYOND_MEASURED = 0.8  # of the least share of its sum that a measured engine took
_PINV_TOLERANCE = 1e-3


class Surrogate:
    """The models of time, drift, failures and subgraphs, fitted afresh to a study's trials.

    Terms are numbered as in the shared index. The posterior samples are drawn once, so that all
    plans are compared under the same ones. `earlier` are measurements from another study, which
    inform only the times and the subgraphs.
    """

    def __init__(
        self,
        index: SharedIndex,
        prior: RooflinePrior,
        trials: Sequence[TrialView],
        rng: np.random.Generator,
        earlier: Sequence[TrialView] = (),
    ) -> None:
        self.index, self.trials, self.rng = index, trials, rng

        self.drift: DriftModel | None = None
        """The drift model. Without sample inputs there are no sensitivities, and so no model."""
        if index.space.sensitivities:
            self.drift = DriftModel(index, trials, rng, N_POSTERIOR_SAMPLES)

        self.failures = FailureModel(index, trials, self.drift.wrong_outputs if self.drift else ())
        self.subgraph_counters = learn_subgraph_counters(index, [*earlier, *trials])

        self.engines = {
            trial.number: measured_engine(index, self.subgraph_counters, trial)
            for trial in (*earlier, *trials)
            if trial.measurement
        }
        """The engines that were measured, by their trials' numbers."""

        self.noise = shrunk_noise(trials)
        """The relative standard deviation of a timing."""

        self.widening = widening(trials)
        """The factor by which the samples were widened, because earlier predictions missed."""

        engines = list(self.engines.values())
        observations = collect_observations(prior, engines, self.noise)
        additive = Posterior(prior, observations)
        self.residual = ResidualPrior(index, additive.medians, engines)
        posterior = Posterior(prior, observations, self.residual, start=additive)

        self.build_sd = posterior.build_sd
        """The relative standard deviation of what one engine's latency shares with no other's."""

        self.scatter = self.widening * math.hypot(self.noise, max(self.build_sd, _LEAST_BUILD_SD))
        """The relative standard deviation of a new engine's timing around any sample."""

        ratios = [min(each.timings_ms) / posterior.medians[each.terms].sum() for each in engines]
        self.least_share_of_sum = _BEYOND_MEASURED * float(min(ratios, default=0))
        """The least latency that is expected of any plan, as a share of its cost terms' sum.

        Without it, the search would find the plans that a negative residual makes nearly free.
        """

        term_ms, residual_ms = posterior.table(rng, N_POSTERIOR_SAMPLES)

        self.term_ms: Floats = term_ms
        """For each cost term its median, and then each sample's deviation, to first order."""

        self.residual_ms: Floats = residual_ms
        """The same for each residual term."""

        self._widen([observed for observed in observations.sums if observed.is_latency])

    def _widen(self, latencies: Sequence[SumObservation]) -> None:
        """Widen the samples and keep each cost positive, but leave the measured latencies alone.

        Those are restored by conditioning on them again, with the samples' own covariance.
        """
        recent = latencies[-N_POSTERIOR_SAMPLES // 4 :]
        pairs = [(observed.terms, self.residual.terms_of(observed)) for observed in recent]

        def measured() -> Floats:
            sums = [
                self.term_ms[terms].sum(axis=0) + weights @ self.residual_ms[residual_terms]
                for terms, (residual_terms, weights) in pairs
            ]
            return np.reshape(sums, (len(pairs), 1 + N_POSTERIOR_SAMPLES))[:, 1:]

        before, tables = measured(), (self.term_ms, self.residual_ms)
        inverse = np.linalg.pinv(before, rcond=_PINV_TOLERANCE).astype(np.float32)
        regressions = [table[:, 1:] @ inverse for table in tables]
        for table in tables:
            table[:, 1:] *= self.widening
        np.maximum(self.term_ms, -_MOST_REDUCTION * self.term_ms[:, :1], out=self.term_ms)
        changes = (measured() - before).astype(np.float32)
        for table, regression in zip(tables, regressions, strict=True):
            table[:, 1:] -= regression @ changes
