"""What a search takes over from the study that `--start-from` names."""

import logging
from collections.abc import Sequence

from dlasplit.study.history import Attempt
from dlasplit.study.openings import carried_over
from dlasplit.study.ranking import FINALISTS
from dlasplit.study.settings import Opening
from dlasplit.study.snapshot import Snapshot
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_spaces.text import some

_log = logging.getLogger(__name__)


def leaders_of(earlier: Snapshot, graph: Graph) -> list[Attempt]:
    path, leaders = earlier.folder.path, earlier.leaders()[:FINALISTS]
    if not leaders:
        raise InputError(f"The study {path} has measured no plan to start from. Resume it first.")
    new = [name for name in graph.named if name not in earlier.space.graph.named]
    if 2 * len(new) > len(graph.nodes):
        raise InputError(
            f"The study {path} is of another model: it lacks {some(new)}. "
            "Start from a study of this model, or leave --start-from out."
        )
    if new:
        _log.warning("The study %s lacks %s, which start on the GPU.", path, some(new))
    numbers = ", ".join(str(one.number) for one in leaders)
    _log.info("The first builds repeat the best of %s: trials %s.", path, numbers)
    return leaders


def starts(leaders: Sequence[Attempt], space: SearchSpace) -> tuple[Opening, ...]:
    for one in leaders:
        plan = space.plan(carried_over([one], space)[0].params)
        if not one.baseline and (plan.rewrites, plan.options) != (
            one.plan.rewrites,
            one.plan.options,
        ):
            _log.warning(
                "Trial %d had rewrites or build options that this search lacks, and starts without "
                "them. To keep them, give that study's --for and --space.",
                one.number,
            )
    return carried_over(leaders, space)
