"""What `check --dla-only` adds: whether rewrites and a cut leave nothing for the GPU."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import get_args

from dlasplit.explain.check.dla_support import DlaSupportChecker
from dlasplit.explain.records import Cause, DlaOnly
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.ends.cut import narrowest_cut
from dlasplit_spaces.ends.files import inputs_and_outputs
from dlasplit_spaces.ends.obstacles import grouped_obstacles
from dlasplit_spaces.plan import SPLIT_ONCE_REFUSED, RewriteName
from dlasplit_spaces.rewrites.variants import ModelVariant, variants_to_cut
from dlasplit_workers.board import Workload


def check_dla_only(workload: Workload, checker: DlaSupportChecker) -> DlaOnly:
    """Return the first variant that works, or else what stops the most usual one.

    A search may still find more in the way: a rule of its space, or values too large for FP16.
    """
    own = ModelVariant(workload.model, workload.graph, {})
    enabled = set(get_args(RewriteName)) - {SPLIT_ONCE_REFUSED}
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        variants = variants_to_cut(own, enabled, Path(folder), for_dla_only=True)
        found = [_of_variant(variant, workload, checker) for variant in variants]
    return next((one for one in found if one.is_possible), found[0])


def _of_variant(variant: ModelVariant, like: Workload, checker: DlaSupportChecker) -> DlaOnly:
    graph = variant.graph
    workload = replace(like, graph=graph, model=variant.model, model_sha256=sha256(variant.model))
    cut = narrowest_cut(graph, checker.support_for(workload).refusals)
    inputs, outputs = inputs_and_outputs(graph, graph.named.keys() - {*cut.before, *cut.after})
    return DlaOnly(
        is_possible=not cut.obstacles,
        rewrites=variant.rewrites,
        before={name: graph.named[name].op for name in cut.before},
        after={name: graph.named[name].op for name in cut.after},
        inputs={name: graph.tensors[name].shape for name in inputs},
        outputs={name: graph.tensors[name].shape for name in outputs},
        obstacles=tuple(
            Cause(reason=refusal.reason, fix=refusal.fix, layers=tuple(names))
            for refusal, names in grouped_obstacles(cut.obstacles).items()
        ),
    )
