"""Finding the rewrite that moves each refused node onto the DLA, by rewriting a copy."""

import shutil
import tempfile
from pathlib import Path

from dlasplit.explain.check.dla_support import DlaSupport
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import USUAL_REWRITES
from dlasplit_workers.board import Workload


def suggested_rewrites(workload: Workload, support: DlaSupport) -> dict[str, str]:
    """Return the name of a rewrite for each refused node that a rewrite can help.

    A rewrite is not suggested if the nodes that it makes are refused in turn. The exception is a
    final change of shape, which no DLA node reads.
    """
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        copy = shutil.copyfile(workload.model, Path(folder, "model.onnx"))
        graph, applied = rewrite_model(
            copy, workload.graph, [rewrite for rewrite in USUAL_REWRITES if rewrite.helps == "dla"]
        )
    found: dict[str, str] = {}
    # For each node, before or after a rewrite, the user's nodes whose work it does.
    origins = {name: {name} for name in workload.graph.named}
    for step in applied:
        replaced = set().union(*(origins[name] for name in step.nodes))
        origins |= dict.fromkeys(step.made, replaced)
        found = dict.fromkeys(replaced, step.rewrite) | found
    refused = refusals(graph, support.target)
    for node in (graph.named[name] for name in refused):
        readers = {reader.name for name in node.outputs for reader in graph.readers[name]}
        if node.op not in SHUFFLES or not readers <= refused.keys():
            sources = origins[node.name]
            same_op = {source for source in sources if workload.graph.named[source].op == node.op}
            for source in same_op or sources:
                found.pop(source, None)
    return {name: found[name] for name in support.refusals if name in found}
