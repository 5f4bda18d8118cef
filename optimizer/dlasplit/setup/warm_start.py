"""The warm start of `--start-from`, which takes an earlier study's best plans and its costs."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from dlasplit.selection.ranking import FINALISTS
from dlasplit.selection.snapshot import Snapshot
from dlasplit.setup.initial_trials import nearest_initial_trials
from dlasplit.study.earlier_trials import EarlierTrial, renamed_row
from dlasplit.study.settings import InitialTrial
from dlasplit.study.trials import TrialView
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.matching import Counterparts
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_spaces.text import count, first_few
from dlasplit_workers.board import Measurement, Probe

_log = logging.getLogger(__name__)

_LEAST_SHARED = 0.5
"""A model that shares less of its arithmetic with a study's is taken for another network."""


def best_trials_of(earlier: Snapshot, graph: Graph) -> list[TrialView]:
    """Return the earlier study's best trials, provided that it searched this network."""
    path, leaders = earlier.folder.path, earlier.leaders()[:FINALISTS]
    if not leaders:
        raise InputError(f"The study {path} has measured no plan to start from. Resume it first.")
    known = set(Counterparts(earlier.space.graph, graph).nodes.values())
    new = [name for name in graph.named if name not in known]
    if graph.share(graph.named[name] for name in known) < _LEAST_SHARED:
        raise InputError(
            f"The study {path} is of another model: it lacks {first_few(new)}. "
            "Start from a study of this model, or leave --start-from out."
        )
    if new:
        _log.warning("The study %s lacks %s, which start on the GPU.", path, first_few(new))
    numbers = ", ".join(str(leader.number) for leader in leaders)
    _log.info("The first builds repeat the best of %s: trials %s.", path.name, numbers)
    return leaders


def warm_start_trials(
    earlier: Snapshot, leaders: Sequence[TrialView], space: SearchSpace
) -> tuple[InitialTrial, ...]:
    """Return the leaders' plans as points of `space`, whose nodes may have other names."""
    renamed = []
    for leader in leaders:
        old, new = (variants.variant_of(leader.plan).graph for variants in (earlier.space, space))
        trial = replace(leader, plan=Counterparts(old, new).translate(leader.plan))
        wanted, found = trial.plan, space.plan(nearest_initial_trials([trial], space)[0].params)
        # Only TensorRT 11 has the adjustment, so it is not missed across releases.
        options = replace(found.options, adjust_for_dla=wanted.options.adjust_for_dla)
        is_whole = (found.rewrites, options) == (wanted.rewrites, wanted.options)
        if not is_whole and not leader.baseline:
            _log.warning(
                "Trial %d had rewrites or build options that this search lacks, and starts without "
                "them. To keep them, give that study's --for and --space.",
                leader.number,
            )
        renamed.append(trial)
    return nearest_initial_trials(renamed, space)


def earlier_trials_for(earlier: Snapshot, space: SearchSpace, probe: Probe) -> list[EarlierTrial]:
    """Return the earlier study's measurements in this model's names, if their times hold here.

    They do on the same kind of board and clocks, for a variant with the same layers and shapes.
    """
    then = earlier.settings.probe
    if (then.identity, then.clocks_locked) != (probe.identity, probe.clocks_locked):
        return []
    trials = []
    for old in earlier.space.variants:
        new = next((one for one in space.variants if one.name == old.name), None)
        if new and _is_same_network(
            old.graph, new.graph, names := Counterparts(old.graph, new.graph)
        ):
            trials += [
                EarlierTrial(
                    plan=names.translate(trial.plan),
                    measurement=_renamed(trial.measurement, names),
                    retimings=trial.retimings,
                )
                for trial in earlier.trials
                if trial.measurement and trial.plan.variant == old.name
            ]
    if trials:
        _log.info("The cost model starts from %s of that study.", count(len(trials), "engine"))
    return trials


def _is_same_network(old: Graph, new: Graph, names: Counterparts) -> bool:
    is_matched = len(names.nodes) == len(old.nodes) == len(new.nodes) and old.macs == new.macs
    pairs = ((old.tensors[ours], new.tensors[theirs]) for ours, theirs in names.tensors.items())
    return is_matched and all(ours.shape == theirs.shape for ours, theirs in pairs)


def _renamed(measurement: Measurement, names: Counterparts) -> Measurement:
    return replace(
        measurement,
        placement={names.nodes[name]: choice for name, choice in measurement.placement.items()},
        subgraphs=tuple(tuple(names.nodes[name] for name in own) for own in measurement.subgraphs),
        profile=tuple(renamed_row(row, names) for row in measurement.profile),
    )
