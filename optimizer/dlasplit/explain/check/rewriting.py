"""`rewrite`: a model changed for the DLA, and what that gains."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dlasplit.changes import preparation_notes
from dlasplit.disk import flush
from dlasplit.explain.check.cautions import for_older_parsers
from dlasplit.explain.check.dla_support import DlaSupportChecker
from dlasplit.explain.check.verdicts import check_model
from dlasplit.explain.models import prepared
from dlasplit.explain.records import Rewriting, Step
from dlasplit_spaces.accuracy.error import relative_error
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES, Rewrite
from dlasplit_spaces.rewrites.patch import Array
from dlasplit_spaces.text import suggestion
from dlasplit_workers.board import Board, Workload

_log = logging.getLogger(__name__)


def write_rewritten(
    model: Path,
    out: Path,
    board: str | Board | None,
    shapes: Mapping[str, Sequence[int]] | None,
    skip: Sequence[str],
) -> Rewriting:
    chosen = _without(skip)
    _check_destination(model, out)
    judge = DlaSupportChecker(board)
    with prepared(model, shapes, judge.tensorrt) as workload:
        if workload.graph.scales:
            raise InputError(
                f"{model} has Q/DQ nodes, whose scales a rewrite would lose. "
                "Rewrite the model as it was before it was quantized."
            )
        judgement = judge.judge(workload)
        for note in preparation_notes(workload.graph):
            _log.info("%s", note)
        for caution in for_older_parsers(workload.graph, judgement):
            _log.warning("%s", caution.message)
        before = check_model(model.name, workload, judgement)
        # The original does not run at a size that --shape has overruled.
        expected = _outputs(model, workload.graph) or _outputs(workload.model, workload.graph)
        graph, applied = rewrite_model(workload.model, workload.graph, chosen)
        changed = Workload(graph=graph, model=workload.model, model_sha256=sha256(workload.model))
        after = check_model(out.name, changed, judge.judge(changed))
        found = _outputs(changed.model, graph)
        out.parent.mkdir(parents=True, exist_ok=True)
        flush(draft := shutil.copyfile(changed.model, out.with_name(f"{out.name}.part")))
        draft.replace(out)
    errors = [relative_error(found[name], array) for name, array in expected.items() if found]
    return Rewriting(
        steps=tuple(Step(rewrite=one.rewrite, nodes=one.nodes, error=one.error) for one in applied),
        output_error=max(errors) if errors and np.isfinite(errors).all() else None,
        before=before,
        after=after,
    )


def _without(skip: Sequence[str]) -> list[Rewrite]:
    names = [rewrite.name for rewrite in REWRITES]
    for name in set(skip) - {*names, "all"}:
        raise InputError(
            f"There is no rewrite {name!r}. There are {', '.join(names)}.{suggestion(name, names)}"
        )
    return [rewrite for rewrite in REWRITES if not {rewrite.name, "all"} & set(skip)]


def _check_destination(model: Path, out: Path) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file, such as rewritten.onnx.")
    if out.exists() and (out.suffix.lower() != ".onnx" or (model.exists() and out.samefile(model))):
        raise InputError(f"The rewritten model would overwrite {out}. Give --out a new file.")


def _outputs(model: Path, graph: Graph) -> Mapping[str, Array]:
    """For one random input. There are none for a model that ONNX Runtime cannot run."""
    rng = np.random.default_rng(0)
    tensors = {name: graph.tensors[name] for name in graph.inputs}
    batch = {name: rng.random(one.shape or ()).astype(one.dtype) for name, one in tensors.items()}
    try:
        return next(run_on_host(model, [batch]))
    except InputError:
        return {}
