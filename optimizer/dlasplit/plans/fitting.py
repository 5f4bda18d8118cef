"""Finding the point of a search space that a given plan stands for, and saying where it cannot."""

import logging
from collections.abc import Iterator, Mapping, Sequence

from dlasplit.plans.records import GivenPlan
from dlasplit.plans.selecting import Selection, select
from dlasplit.selection.baselines import baseline_trial
from dlasplit.study.settings import InitialTrial
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import CUT_ENDS, Choice, Plan, Typing
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.engine_parameters import INPUTS, OPTIONS, OUTPUTS
from dlasplit_spaces.space.options import USUAL_LEVEL
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_spaces.text import count, first_few

_log = logging.getLogger(__name__)

_CHOICE_OF_NEW_NODES = Choice("gpu", "fp16")
_MOST_SHOWN = 3

_HOW_TO_GET = {
    "int8": "--calib, or --timing-only",
    "fp16": "the default --space",
    "fp32": "--space full",
}


def initial_trial_of(
    given: GivenPlan, space: SearchSpace, *, is_exact: bool, typing: Typing = "weak"
) -> InitialTrial:
    """Return the trial that builds a given plan, and warn of what it builds differently.

    With `is_exact`, a name that matches nothing or a precision that the space lacks is an error.
    Without it the model may have changed, and it is enough that most of the plan fits.
    """
    variant, found = _variant_for(given, space, is_exact)
    _check_matches(given, variant, found, is_exact)
    _check_typing(given, variant, typing)
    default = given.default or _CHOICE_OF_NEW_NODES
    wanted = {
        name: Choice(
            found.devices.get(name, default.device), found.precisions.get(name, default.precision)
        )
        for name in variant.graph.named
    }
    _check_precisions(given, variant, wanted, is_exact)
    # Fused layers share a choice, which is that of the one with the most arithmetic.
    of_groups = {
        group.name: wanted[max(group.nodes, key=lambda name: variant.graph.named[name].macs)]
        for group in variant.groups
    }
    usual = variant.params({name: _possible(choice) for name, choice in of_groups.items()})
    params = usual | dict(_engine_settings(given, variant))
    plan = space.plan(params)
    for warning in _differences(given, variant, found, wanted, plan):
        _log.warning("%s", warning)
    is_automatic = not given.rules and not given.precisions and params == usual and variant is space
    has_baseline = default.precision in space.precisions and (
        default.device == "gpu" or space.dla_nodes
    )
    return baseline_trial(space, default) if is_automatic and has_baseline else InitialTrial(params)


def definition_for(given: GivenPlan, definition: SpaceDefinition) -> SpaceDefinition:
    """Return a new search's space with the FP32 and the fixed build options that a plan needs.

    What the user's space file says is kept.
    """
    fixed = {key: given.options.get(key) for key in ("workspace_mib", "tactic_sources")}
    unset = {
        key: value for key, value in fixed.items() if key not in definition.build.model_fields_set
    }
    changes: dict[str, object] = {"build": definition.build.model_copy(update=unset)}
    asked = {one.precision for one in (given.default, *given.rules) if one}
    asked.update(given.precisions.values())
    if "fp32" in asked and "precisions" not in definition.model_fields_set:
        changes["precisions"] = ("fp32", *definition.precisions)
    if CUT_ENDS in (given.rewrites or ()) and definition.cut_ends is None:
        changes["cut_ends"] = True
    return definition.model_copy(update=changes)


def _variant_for(
    given: GivenPlan, space: SearchSpace, is_exact: bool
) -> tuple[SearchSpace, Selection]:
    """Return the variant with the plan's rewrites or, if it does not say, with its layers."""
    is_alone = bool(given.options.get("dla_only"))
    alike = [one for one in space.variants if one.options.dla_only == is_alone] or space.variants
    variants = [one for one in alike if set(one.rewrites) == set(given.rewrites or ())]
    if given.rewrites is None:
        variants = list(alike)
    elif not variants:
        said = f"This study lacks the plan's rewrites: {', '.join(given.rewrites)}"
        if is_exact:
            raise InputError(f"{said}. Start a search from it, with a --space that allows them.")
        _log.warning("%s. It starts without them.", said)
    selections = ((variant, select(given, variant.graph)) for variant in variants or alike[:1])
    return min(selections, key=lambda pair: len(pair[1].unmatched))


def _check_matches(
    given: GivenPlan, variant: SearchSpace, found: Selection, is_exact: bool
) -> None:
    graph, unmatched = variant.graph, found.unmatched
    more = f" So do {len(unmatched) - _MOST_SHOWN} more." if unmatched[_MOST_SHOWN:] else ""
    listed = " ".join(unmatched[:_MOST_SHOWN]) + more
    if unmatched and is_exact:
        raise InputError(f"{given.source}: {listed}")
    if given.default:
        fits = len(unmatched) <= max(len(given.rules) / 2, _MOST_SHOWN)
    else:
        fits = not unmatched or graph.share(graph.named[name] for name in found.nodes) >= 0.5
    if not fits:
        raise InputError(f"Most of {given.source} does not fit this model. {listed}")
    if unmatched:
        _log.warning("In %s, %s The rest is carried over.", given.source, listed)
    for sentence in () if is_exact else found.resized:
        _log.warning("%s", sentence)
    if not given.default and (new := [name for name in graph.named if name not in found.nodes]):
        _log.warning("%s does not name %s, which go to the GPU.", given.source, first_few(new))


def _check_typing(given: GivenPlan, variant: SearchSpace, typing: Typing) -> None:
    """Refuse a typed model that is another model, and warn of flags that the board lacks."""
    graph = variant.graph
    known = [node for node in graph.nodes if node.name in given.precisions]
    if given.precisions and graph.share(known) < 0.5:
        raise InputError(
            f"The model that {given.source} builds has only {len(known)} of this one's "
            f"{count(len(graph.nodes), 'layer')}, by name. Give a command for a typed copy of it."
        )
    asked = {one.precision for one in (given.default, *given.rules) if one}
    if (given.typing, typing) == ("weak", "strong") and asked - {None, "fp32"}:
        _log.warning(
            "TensorRT 11 takes precisions from the model alone, so it would not build %s as "
            "TensorRT 10 does. A typed model is timed, with the precisions that 10 would use.",
            given.source,
        )


def _check_precisions(
    given: GivenPlan, variant: SearchSpace, wanted: Mapping[str, Choice], is_exact: bool
) -> None:
    """Refuse or warn of a precision that no layer of the study can have."""
    offered = {choice.precision for group in variant.groups for choice in group.choices}
    for precision in {choice.precision for choice in wanted.values()} - offered:
        said = f"{given.source} asks for {precision.upper()}, which this study lacks"
        if is_exact:
            raise InputError(f"{said}. Start a search from it, with {_HOW_TO_GET[precision]}.")
        _log.warning("%s. To keep it, give %s.", said, _HOW_TO_GET[precision])


def _possible(choice: Choice) -> Choice:
    """Return a choice, on the GPU if it is FP32. TensorRT moves such a layer there too."""
    return Choice("gpu", "fp32") if choice.precision == "fp32" else choice


def _engine_settings(given: GivenPlan, variant: SearchSpace) -> Iterator[tuple[str, str]]:
    """Yield each engine parameter for which the plan asks a value that the space has."""
    asked: dict[str, Sequence[str]] = {INPUTS: given.inputs, OUTPUTS: given.outputs}
    asked |= {name: [str(given.options.get(field))] for name, field in OPTIONS.items()}
    for name, values in asked.items():
        if known := [one for one in variant.engine_parameters.get(name, ()) if one in values]:
            yield name, known[0]


def _differences(
    given: GivenPlan,
    variant: SearchSpace,
    found: Selection,
    wanted: Mapping[str, Choice],
    plan: Plan,
) -> Iterator[str]:
    """Yield a sentence for each way in which the plan that will be built is not the given one."""
    causes: dict[str, list[str]] = {}
    for group in variant.groups:
        for name in group.nodes:
            asked, got = _possible(wanted[name]), plan.layers[name]
            has_moved = name in found.devices and asked.device != got.device
            if not has_moved and found.precisions.get(name, got.precision) == got.precision:
                continue
            if asked in group.choices:
                cause = "they are fused with a neighbour, which --space per-layer would part"
            else:
                cause = "the DLA, their INT8 ranges or the space's rules do not allow it"
            causes.setdefault(cause, []).append(f"{name} ({got})")
    for cause, names in causes.items():
        yield f"{count(len(names), 'layer')} cannot run as asked, as {cause}: {first_few(names)}."
    lacking = [
        field if value is True else f"{field} {value}"
        for field, value in given.options.items()
        if value is not None and getattr(plan.options, field) != value
        if (field, value) != ("optimization_level", USUAL_LEVEL) or plan.options.optimization_level
    ]
    bound = {port.format for port in plan.options.io}
    lacking += [f"I/O in {name}" for name in {*given.inputs, *given.outputs} - bound]
    if lacking:
        yield (
            f"The plan is built without {', '.join(lacking)}. To keep that, start a search from it "
            "with the `build` keys in a space file, or with --for."
        )
