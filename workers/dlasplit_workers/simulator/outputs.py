"""The outputs of a simulated engine, computed by running its precisions in ONNX Runtime."""

from collections.abc import Mapping

from dlasplit_spaces.accuracy.batches import read_batches, write_batches
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.accuracy.rounding import RoundedModels
from dlasplit_spaces.accuracy.tail import is_plugin, runnable
from dlasplit_spaces.plan import Choice, Typing
from dlasplit_workers.board import OUTPUTS_FILE, Job


def write_outputs(job: Job, placement: Mapping[str, Choice], typing: Typing) -> None:
    """Run the job's inputs or else the samples in the placement's precisions, to `outputs.npz`."""
    workload = job.workload
    batches = job.inputs or workload.samples
    assert batches
    named = workload.graph.named
    known = {name: choice for name, choice in placement.items() if not is_plugin(named[name])}
    models = RoundedModels(workload.model, workload.graph, workload.scales_for(job.plan), typing)
    rounded = models.of(known)
    outputs = run_on_host(
        runnable(rounded, workload.graph).SerializeToString(), read_batches(batches)
    )
    if job.inputs:
        outputs = ({name: batch[name] for name in workload.graph.outputs} for batch in outputs)
    write_batches(job.folder / OUTPUTS_FILE, outputs)
