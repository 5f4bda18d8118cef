"""The command `rewrite`, which writes a model that suits the DLA better and says what it gains."""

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
    """Write `model` to `out` with every rewrite but those in `skip`, and check both models."""
    chosen = _rewrites_except(skip)
    _check_destination(model, out)
    checker = DlaSupportChecker(board)
    with prepared(model, shapes, checker.tensorrt) as workload:
        if workload.graph.scales:
            raise InputError(
                f"{model} has Q/DQ nodes, whose scales a rewrite would lose. "
                "Rewrite the model as it was before it was quantized."
            )
        support = checker.support_for(workload)
        for note in preparation_notes(workload.graph):
            _log.info("%s", note)
        for caution in for_older_parsers(workload.graph, support):
            _log.warning("%s", caution.message)
        before = check_model(model.name, workload, support)
        # The original does not run at a size that --shape has overruled.
        expected = _outputs(model, workload.graph) or _outputs(workload.model, workload.graph)
        graph, applied = rewrite_model(workload.model, workload.graph, chosen)
        changed = Workload(graph=graph, model=workload.model, model_sha256=sha256(workload.model))
        after = check_model(out.name, changed, checker.support_for(changed))
        found = _outputs(changed.model, graph)
        out.parent.mkdir(parents=True, exist_ok=True)
        draft = shutil.copyfile(changed.model, out.with_name(f"{out.name}.part"))
        flush(draft)
        draft.replace(out)
    errors = [relative_error(found[name], array) for name, array in expected.items() if found]
    return Rewriting(
        steps=tuple(
            Step(rewrite=step.rewrite, nodes=step.nodes, error=step.error) for step in applied
        ),
        output_error=max(errors) if errors and np.isfinite(errors).all() else None,
        before=before,
        after=after,
    )


def _rewrites_except(skip: Sequence[str]) -> list[Rewrite]:
    """Return the rewrites that `--skip` does not name. The name `all` stands for every one."""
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
    """Return the model's outputs for one random input, or none if ONNX Runtime cannot run it."""
    rng = np.random.default_rng(0)
    tensors = {name: graph.tensors[name] for name in graph.inputs}
    batch = {
        name: rng.random(tensor.shape or ()).astype(tensor.dtype)
        for name, tensor in tensors.items()
    }
    try:
        return next(run_on_host(model, [batch]))
    except InputError:
        return {}
