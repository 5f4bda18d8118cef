"""The command `rewrite`, which writes a model that suits the DLA better and says what it gains."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from dlasplit.changes import preparation_notes
from dlasplit.disk import flush, write_whole
from dlasplit.explain.check.cautions import for_older_parsers
from dlasplit.explain.check.dla_support import DlaSupportChecker
from dlasplit.explain.check.verdicts import check_model
from dlasplit.explain.models import prepared
from dlasplit.explain.records import Rewriting, Step
from dlasplit_spaces.accuracy.error import relative_error
from dlasplit_spaces.accuracy.host import run_on_host
from dlasplit_spaces.calibration.scales import derived, unified
from dlasplit_spaces.calibration_cache import format_cache
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.rewrites.apply import rewrite_model
from dlasplit_spaces.rewrites.catalog import REWRITES, USUAL_REWRITES, Rewrite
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
        cache = out.with_suffix(".cache") if workload.graph.scales else None
        if cache and cache.exists() and not out.exists():
            raise InputError(
                f"The model's INT8 scales would overwrite {cache}. Give another --out."
            )
        support = checker.support_for(workload)
        for note in preparation_notes(workload.graph):
            _log.info("%s", note)
        for caution in for_older_parsers(workload.graph, support):
            _log.warning("%s", caution.message)
        before = check_model(model.name, workload, support)
        # The original does not run at a size that --shape has overruled, and its Q/DQ would round.
        original = {} if cache else _outputs(model, workload.graph)
        expected = original or _outputs(workload.model, workload.graph)
        graph, applied = rewrite_model(workload.model, workload.graph, chosen)
        changed = Workload(graph=graph, model=workload.model, model_sha256=sha256(workload.model))
        after = check_model(out.name, changed, checker.support_for(changed))
        found = _outputs(changed.model, graph)
        out.parent.mkdir(parents=True, exist_ok=True)
        draft = shutil.copyfile(changed.model, out.with_name(f"{out.name}.part"))
        flush(draft)
        draft.replace(out)
    if cache:
        scales = unified(graph, derived(graph, graph.scales))
        write_whole(cache, format_cache(scales, support.probe.identity.tensorrt))
        _log.info("The Q/DQ nodes are out, and their scales are in %s. Give it to --calib.", cache)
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
    return [rewrite for rewrite in USUAL_REWRITES if not {rewrite.name, "all"} & set(skip)]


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
