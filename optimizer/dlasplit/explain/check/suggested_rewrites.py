"""Which rewrite gets each refused node onto the DLA, found by rewriting a copy of the model."""

import shutil
import tempfile
from pathlib import Path

from dlasplit.explain.check.dla_support import DlaSupport
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES
from dlasplit_workers.board import Workload


def suggested_rewrites(workload: Workload, judgement: DlaSupport) -> dict[str, str]:
    """A rewrite is no cure if what it makes is refused in turn, but for a last change of shape."""
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        copy = shutil.copyfile(workload.model, Path(folder, "model.onnx"))
        graph, applied = rewrite_model(
            copy, workload.graph, [one for one in REWRITES if one.helps == "dla"]
        )
    found: dict[str, str] = {}
    origins = {name: {name} for name in workload.graph.named}
    for step in applied:
        replaced = set().union(*(origins[name] for name in step.nodes))
        origins |= dict.fromkeys(step.made, replaced)
        found = dict.fromkeys(replaced, step.rewrite) | found
    refused = refusals(graph, judgement.target)
    for node in map(graph.named.__getitem__, refused):
        readers = {reader.name for name in node.outputs for reader in graph.readers[name]}
        if node.op not in SHUFFLES or not readers <= refused.keys():
            sources = origins[node.name]
            alike = {source for source in sources if workload.graph.named[source].op == node.op}
            for source in alike or sources:
                found.pop(source, None)
    return {name: found[name] for name in judgement.refusals if name in found}
