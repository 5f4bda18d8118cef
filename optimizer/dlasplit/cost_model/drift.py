"""Predicting a plan's drift, from the host's sensitivities and the engines that were measured.

The square of the drift is modelled as a sum with a term for each group under its choice. That is
how the latency is modelled too, so the same inference serves.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from dlasplit.cost_model.graph import ON_DLA, CostGraph, Floats, Indices
from dlasplit.cost_model.observations import Observations, SumObservation
from dlasplit.cost_model.posterior import Posterior
from dlasplit.cost_model.shared_index import SharedAssignment, SharedIndex
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICES

_MIN_SENSITIVITY = 1e-6
_DRIFT_FLOOR = 0.002  # keeps a tiny expected drift from making any measured one look wrong
_BETWEEN_DEVICES_SD = 0.3
_OBSERVATION_SD = 0.1

_WRONG_OUTPUT_RATIO = 5
"""A drift that is this many times what rounding explains comes from a miscomputed layer."""


class _SensitivityPrior:
    """A prior over the squared drifts, centred on the sensitivities that the host estimated.

    A group has one signature for each precision, whichever the device. The two latent factors let
    all estimates for INT8, and all for FP16, be off together.
    """

    signature_sd = 0.8
    n_latent = 2

    def __init__(self, index: SharedIndex) -> None:
        sensitivities = {
            number: cost_graph.space.sensitivities[group.name]
            for cost_graph, numbers in index.groups.items()
            for number, group in zip(numbers, cost_graph.space.groups, strict=True)
        }
        n_groups = len(sensitivities)
        self.squared_drifts = np.array(
            [
                getattr(sensitivity, choice.precision, 0) ** 2  # FP32 causes no drift
                for sensitivity in sensitivities.values()
                for choice in CHOICES
            ]
        )
        loadings = {"fp32": (0.0, 0.0), "int8": (0.7, 0.0), "fp16": (0.0, 1.5)}
        self._loadings = np.tile([loadings[choice.precision] for choice in CHOICES], (n_groups, 1))
        on_gpu = [CHOICES.index(choice._replace(device="gpu")) for choice in CHOICES]
        self.signature_of = (np.arange(n_groups)[:, None] * len(CHOICES) + on_gpu).ravel()

    def linearize(self, latent: Floats) -> tuple[Floats, Floats]:
        return np.log(np.maximum(self.squared_drifts, _MIN_SENSITIVITY**2)), self._loadings


class DriftModel:
    """The posterior over what each group adds to the squared drift under each choice."""

    def __init__(
        self,
        index: SharedIndex,
        trials: Sequence[TrialView],
        rng: np.random.Generator,
        n_samples: int,
    ) -> None:
        self._index = index
        prior = _SensitivityPrior(index)
        measured = {
            trial.number: (
                index.shared_assignment(trial.plan, trial.measurement.placement),
                trial.figures.drift,
            )
            for trial in trials
            if trial.measurement and trial.figures and trial.figures.drift
        }

        self.wrong_outputs = _trials_with_wrong_outputs(prior, measured)
        """The numbers of the trials in which the DLA computed something else."""

        sums = [
            SumObservation(
                _terms(assignment),
                np.ones(len(assignment)),
                value=drift**2,
                variance=_OBSERVATION_SD**2,
            )
            for number, (assignment, drift) in measured.items()
            if number not in self.wrong_outputs
        ]
        n_terms = len(prior.squared_drifts)
        observations = Observations(
            log_values=np.zeros(n_terms),
            inverse_variances=np.zeros(n_terms),
            sums=sums,
            nonzero_probability=np.ones(n_terms),
            term_sd=_BETWEEN_DEVICES_SD,
        )
        self._squared_drifts, _ = Posterior(prior, observations).table(rng, n_samples)

    def squared_drifts(self, cost_graph: CostGraph) -> Floats:
        """Return each layer term's median, and then each posterior sample's deviation from it."""
        groups = np.array(self._index.groups[cost_graph])[:, None]
        terms = groups * len(CHOICES) + np.arange(len(CHOICES))
        return np.asarray(self._squared_drifts[terms.ravel()])


def _trials_with_wrong_outputs(
    prior: _SensitivityPrior, measured: Mapping[int, tuple[SharedAssignment, float]]
) -> set[int]:
    """Return the trials whose drift is far beyond the host's estimate.

    The host may underestimate all drifts, so the engines without the DLA set the standard.
    """
    ratios, usual_ratio = {}, 1.0
    for number, (assignment, drift) in measured.items():
        expected = np.sqrt(prior.squared_drifts[_terms(assignment)].sum() + _DRIFT_FLOOR**2)
        ratios[number] = drift / expected
        if not any(ON_DLA[choice] for choice in assignment.values()):
            usual_ratio = max(usual_ratio, ratios[number])
    return {number for number, ratio in ratios.items() if ratio > _WRONG_OUTPUT_RATIO * usual_ratio}


def _terms(assignment: SharedAssignment) -> Indices:
    return np.array([group * len(CHOICES) + choice for group, choice in assignment.items()])
