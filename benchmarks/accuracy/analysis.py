"""A finished study, with the means to run its plans and others on fresh images."""

import math
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from dlasplit import export
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study.folder import StudyFolder
from dlasplit.study.trials import TrialView
from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.accuracy.rounding import RoundedModels
from dlasplit_spaces.calibration.scales import tied_for
from dlasplit_spaces.plan import Choice, Precision
from dlasplit_spaces.samples.records import Arrays
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.trt.environment import find_environment

_RUN_ENGINE = """
import numpy as np
from load_engine import Engine
with Engine("model.engine") as engine, np.load("fresh.npz") as given:
    np.savez("answers.npz", **{
        key.partition("/")[0] + "/" + name: array
        for key in given for name, array in engine({key.partition("/")[2]: given[key]}).items()
    })
"""


class StudyAnalysis:
    """A finished study of a model with one input and no rewritten variants."""

    def __init__(self, path: Path) -> None:
        self.snapshot = study = Snapshot.of(StudyFolder(path))
        self.summary = study.summary()
        self.model, self.graph = study.folder.model, study.space.graph
        self.scales = study.settings.scales

    def all_in(self, precision: Precision) -> dict[str, Choice]:
        """Return the placement of every node on the GPU in one precision."""
        return dict.fromkeys(self.graph.named, Choice("gpu", precision))

    def within(self, limit: float) -> dict[str, Choice]:
        """Return a placement with the least sensitive groups in INT8, up to an estimated drift."""
        space, placement, estimate = self.snapshot.space, self.all_in("fp16"), 0.0
        for group in sorted(space.groups, key=lambda group: space.sensitivities[group.name].int8):
            if (estimate := math.hypot(estimate, space.sensitivities[group.name].int8)) > limit:
                break
            placement |= dict.fromkeys(group.nodes, group.nearest(Choice("gpu", "int8")))
        return placement

    def on_host(
        self,
        placement: Mapping[str, Choice],
        batches: Sequence[Arrays],
        scales: Mapping[str, float] | None = None,
    ) -> list[Arrays]:
        """Return the outputs of a placement's rounded model, by default with the study's scales."""
        on_dla = [name for name, choice in placement.items() if choice == ("dla", "int8")]
        used = tied_for(self.graph, scales or self.scales, on_dla)
        rounded = RoundedModels(self.model, self.graph, used).of(placement)
        return list(run_on_host(rounded.SerializeToString(), batches))

    def outputs(self, trial: TrialView, batches: Sequence[Arrays]) -> list[Arrays]:
        """Return the outputs of a trial's engine or, on a simulated board, of its rounded model."""
        assert trial.measurement
        if self.summary.simulated:
            return self.on_host(trial.measurement.placement, batches)
        bundle = self.snapshot.folder.path.with_name("bundle")
        export(self.snapshot.folder.path, bundle, trial=trial.number)
        write_batches(bundle / "fresh.npz", batches)
        python = find_environment(LocalMachine()).python
        subprocess.run([python, "-c", _RUN_ENGINE], cwd=bundle, check=True)
        return list(read_batches(bundle / "answers.npz"))
