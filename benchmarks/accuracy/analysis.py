"""A finished study, examined further: on fresh images, on the host, and against simple plans."""

import math
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from dlasplit import export
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study.accuracy import SAMPLES_FILE
from dlasplit.study.folder import StudyFolder
from dlasplit.study.trials import TrialView
from dlasplit.study.variant import load_variants
from dlasplit_spaces.accuracy.batches import joined, read_batches, write_batches
from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.accuracy.typed import TypedModels
from dlasplit_spaces.plan import Choice, Device, Plan
from dlasplit_spaces.samples.records import Arrays
from dlasplit_workers.simulator.board import simulated_board
from dlasplit_workers.trt.environment import find_environment
from dlasplit_workers.trt.subprocesses import ChildRunner

_RUN_ENGINE = """
import numpy as np
from load_engine import Engine
with Engine("model.engine") as engine, np.load("fresh.npz") as given:
    np.savez("answers.npz", **{
        key.replace("images", name): array
        for key in given for name, array in engine({"images": given[key]}).items()
    })
"""


class StudyAnalysis:
    """A finished study, with the means to run its plans on the host and on other inputs."""

    def __init__(self, path: Path) -> None:
        self.snapshot = study = Snapshot.of(StudyFolder(path))
        self.summary = study.summary()
        self._workload = load_variants(study.folder, study.settings, study.space)[0].workload
        self._typed = TypedModels(study.folder.model, study.space.graph, study.settings.scales)
        self._checked = list(read_batches(path / SAMPLES_FILE))
        self._expected = self.on_host({}, self._checked)

    def on_host(self, placement: Mapping[str, Choice], batches: Sequence[Arrays]) -> Arrays:
        """Return the outputs of the model, rounded to this placement's precisions, on the host."""
        return joined(list(run_on_host(self._typed.of(placement).SerializeToString(), batches)))

    def typed_drift(self, placement: Mapping[str, Choice]) -> float:
        """Return a placement's drift as the host computes it, by running the whole typed model."""
        return drift(self.on_host(placement, self._checked), self._expected)

    def summed_drift(self, placement: Mapping[str, Choice]) -> float:
        """Return a placement's drift as the groups' sensitivities estimate it."""
        sensitivities = self.snapshot.space.sensitivities.items()
        return math.hypot(
            *(getattr(drifts, placement[name].precision, 0) for name, drifts in sensitivities)
        )

    def outputs(self, trial: TrialView, batches: Sequence[Arrays]) -> Arrays:
        """Return the outputs of a trial's engine or, on a simulated board, of its typed model."""
        assert trial.measurement
        if self.summary.simulated:
            return self.on_host(trial.measurement.placement, batches)
        bundle = self.snapshot.folder.path.with_name("bundle")
        export(self.snapshot.folder.path, bundle, trial=trial.number)
        write_batches(bundle / "fresh.npz", batches)
        python = find_environment(ChildRunner()).python
        subprocess.run([python, "-c", _RUN_ENGINE], cwd=bundle, check=True)
        return joined(list(read_batches(bundle / "answers.npz")))

    def true_ms(self, plan: Plan) -> float:
        """Return a plan's noise-free latency on the study's simulated board."""
        board = simulated_board(
            (self.snapshot.settings.board_settings.board or "").removeprefix("sim:")
        )
        return board.costs(self._workload).totals(plan).latency_ms

    def simple_plans(self, devices: Sequence[Device]) -> Iterator[tuple[str, Plan]]:
        """Yield, for each end of the model, the plan with fewest FP16 groups under the limit."""
        groups, limit = self.snapshot.space.groups, self.summary.goal.max_drift or math.inf
        for end, step in ("first", 1), ("last", -1):
            for count in range(len(groups) + 1):
                wide = groups[::step][:count]
                layers = {
                    name: group.nearest(Choice(device, "fp16" if group in wide else "int8"))
                    for group, device in zip(groups, devices, strict=True)
                    for name in group.nodes
                }
                if self.typed_drift(layers) <= limit:
                    yield f"the {end} {count} groups", Plan(layers)
                    break
