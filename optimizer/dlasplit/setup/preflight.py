"""The refusals, warnings and description of the model that come before the first build."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from dlasplit.changes import changes_in, preparation_notes
from dlasplit.goal import DEFAULT_DLA_SHARE
from dlasplit.results import Ending, NoPlanError
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.summary import summarize
from dlasplit.study.settings import Settings
from dlasplit.study.variant import Variant
from dlasplit_spaces.accuracy.tail import body_of, starts_tail, tail_of, unknown_plugins
from dlasplit_spaces.ends.obstacles import END_LIMIT
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import NATIVE_FORMATS, SPLIT_ONCE_REFUSED
from dlasplit_spaces.space.build import tensors_without_range
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_spaces.text import count, first_few
from dlasplit_workers.board import Probe

_log = logging.getLogger(__name__)

_FEW_SAMPLES = 8


def check_reachable(settings: Settings, space: SearchSpace, obstacle: str | None) -> None:
    """Raise `NoPlanError` for limits that no plan can keep, where that shows without a build.

    `obstacle` says what keeps the model from running on the DLA alone.
    """
    if why := _needs_gpu(settings, space, obstacle) or _unreachable(settings, space):
        summary = summarize(settings, space, [], ended=Ending("unreachable", why))
        raise NoPlanError(why, replace(summary, advice=why))


def check_can_validate(probe: Probe, graph: Graph) -> None:
    """Raise `InputError` if this board cannot give the model's outputs for a validation set."""
    if not probe.runs_inputs:
        raise InputError(
            f"{probe.identity} cannot run a validation set. Have the board answer a job's "
            "`inputs`, and set `runs_inputs` in its probe."
        )
    if probe.identity.simulated and (plugins := unknown_plugins(graph)):
        raise InputError(
            f"A simulated board cannot run the plugin {plugins[0]}. Validate on a real board."
        )


def log_preflight(settings: Settings, variants: Sequence[Variant]) -> None:
    """Describe the model and its search space, and warn of what may make the search useless."""
    space, probe = variants[0].space, settings.probe
    graph = space.graph
    for note in preparation_notes(graph):
        _log.info("%s", note)
    _log.info(
        "%s: %s in %s. The DLA may take %s, with %.1f%% of the arithmetic.",
        settings.model_name,
        count(len(graph.nodes), "node"),
        count(len(space.groups), "group"),
        count(len(space.dla_nodes), "node"),
        100 * _most_share(space),
    )
    for variant in variants[1:]:
        _log.info("%s", _variant_sentence(variant, variants[0]))
    if not probe.dla_cores:
        _log.warning("%s has no DLA core, so only precisions are searched.", probe.identity)
    elif probe.chip == "orin" and space.dla_nodes and not _has_int8(space):
        _log.warning(
            "A search without INT8 is of little use on Orin, whose DLA is up to 14 times slower "
            "in FP16. Allow it with --calib, or with --timing-only to compare speeds alone."
        )
    if settings.timing_only and _has_int8(space):
        _log.warning("INT8 engines will have placeholder ranges: right timings, wrong outputs.")
    elif settings.scales and _has_int8(space):
        unscaled = (
            name
            for node in body_of(graph).nodes
            for name in tensors_without_range(graph, node, settings.scales)
        )
        if floats := [name for name in dict.fromkeys(unscaled) if graph.tensors[name].is_float]:
            where = " on the DLA" if probe.typing == "strong" else ""
            _log.warning(
                "No INT8 scale for %s. Their layers stay out of INT8%s.",
                first_few(floats, 12),
                where,
            )
        if not settings.samples and not settings.validation:
            _log.warning("Accuracy is unchecked: there are scales, but --calib gave no samples.")
    if 0 < len(set(settings.samples)) < _FEW_SAMPLES:
        _log.warning("So few samples say little about accuracy. Give --calib a few dozen or more.")
    if settings.body_outputs:
        _log.info(
            "The model ends in %s. Drift is taken before that, on %s.",
            first_few(list(dict.fromkeys(node.op for node in tail_of(graph) if starts_tail(node)))),
            first_few(settings.body_outputs),
        )
    compared = settings.body_outputs or graph.outputs
    unfixed = [name for name in compared if graph.tensors[name].shape is None]
    if settings.samples and unfixed:
        _log.warning(
            "The shape of %s depends on the data, and any change of it counts as drift 1. "
            "Cut the model before that, or gate on a --metric.",
            first_few(unfixed),
        )
    if space.overflowing:
        _log.warning(
            "Values in %s are too large for FP16, so FP32 takes its place.",
            first_few(space.overflowing),
        )


def warn_of_lowered_share(share: float | None) -> None:
    """Warn if the default DLA share had to be lowered, since the DLA cannot take that much."""
    if share is not None and share < DEFAULT_DLA_SHARE:
        _log.warning(
            "The DLA can take %.1f%% of this model's arithmetic, so --min-dla-share is lowered "
            "from %.0f%% to that.",
            100 * share,
            100 * DEFAULT_DLA_SHARE,
        )


def _most_share(variant: SearchSpace) -> float:
    return variant.graph.share(variant.graph.named[name] for name in variant.dla_nodes)


def _variant_sentence(variant: Variant, own: Variant) -> str:
    """Say how a variant differs from the user's model, and what it gains."""
    space, now, before = variant.space, len(variant.probe.refusals), len(own.probe.refusals)
    start = (
        "If a build refuses a large Conv, also" if SPLIT_ONCE_REFUSED in space.rewrites else "Also"
    )
    how = "; ".join(changes_in(space.rewrites, space.options, own.space.options))
    sentence = f"{start} searching it as {how}."
    if now < before and own.probe.dla_cores:
        sentence += f" The DLA then refuses {count(now, 'node')}, not {before}."
    if variant.ends:
        sentence += f" Its ends take {variant.ends.ms:.3f} ms on this machine's CPU."
    return sentence


def _has_int8(space: SearchSpace) -> bool:
    return any(choice.precision == "int8" for group in space.groups for choice in group.choices)


def _needs_gpu(settings: Settings, space: SearchSpace, obstacle: str | None) -> str | None:
    """Return the reason why `--dla-only` cannot be kept, if there is one."""
    probe = settings.probe
    if not settings.goal.is_dla_only:
        return None
    if not probe.dla_cores:
        return f"{probe.identity} has no DLA core. Leave --dla-only out."
    if not set(probe.offers.io_formats) & set(NATIVE_FORMATS):
        return f"{probe.identity} offers none of the DLA's I/O formats. Leave --dla-only out."
    if any(variant.options.dla_only for variant in space.variants):
        return None
    why = obstacle or "It could not be rewritten."
    return (
        f"The DLA cannot run {settings.model_name} alone. {END_LIMIT} {why} "
        "Or leave --dla-only out, and give --minimize gpu-time."
    )


def _unreachable(settings: Settings, space: SearchSpace) -> str | None:
    """Return the reason why no plan can keep the limits, if there is one."""
    goal = settings.goal
    if not settings.probe.dla_cores and goal.min_dla_share != 0:
        return (
            f"{settings.probe.identity} has no DLA core, so nothing can be split off. "
            "Give --min-dla-share 0 to search precisions alone."
        )
    share = resolve_defaults(goal, space).min_dla_share or 0
    most = max(map(_most_share, space.variants))
    if share > most:
        return (
            f"The DLA may take {most:.1%} of the model's arithmetic at most, not {share:.1%}. "
            f"Give --min-dla-share {int(most * 1000) / 1000:g} or less."
        )
    if share and goal.max_subgraphs == 0:
        return "A DLA share needs a subgraph. Give --min-dla-share 0, or raise --max-subgraphs."
    return None
