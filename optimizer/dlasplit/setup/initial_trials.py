"""The plans that are built before the sampler is asked: another study's best, and the baselines."""

from collections.abc import Sequence

from dlasplit.selection.baselines import baselines
from dlasplit.study.settings import Opening, Settings, Where
from dlasplit.study.trials import Attempt
from dlasplit_spaces.plan import CHOICE_NAMED, Choice
from dlasplit_spaces.space.records import SearchSpace


def baseline_opening(space: SearchSpace, baseline: Choice) -> Opening:
    return Opening(space.params(space.automatic_plan(baseline).layers), str(baseline))


def carried_over(attempts: Sequence[Attempt], space: SearchSpace) -> tuple[Opening, ...]:
    """Another study's plans, as near as this space has them. A new node goes to the GPU."""
    openings = []
    for one in attempts:
        form = space.form_of(one.plan)
        layers = dict.fromkeys(form.graph.named, Choice("gpu", "fp16")) | dict(one.plan.layers)
        settings = {
            name: one.params[name]
            for name, choices in space.switches.items()
            if one.params.get(name) in choices
        }
        opening = Opening(form.params(layers) | settings)
        if one.baseline and one.baseline.precision in space.precisions and space.dla_nodes:
            opening = baseline_opening(space, one.baseline)
        if opening not in openings:
            openings.append(opening)
    return tuple(openings)


def missing(settings: Settings, space: SearchSpace, attempts: Sequence[Attempt]) -> list[Opening]:
    usual = (baseline_opening(space, choice) for choice in baselines(space, settings.probe))
    return [
        opening
        for opening in (*settings.starts, *usual)
        if not any(
            one.baseline == CHOICE_NAMED.get(opening.baseline or "")
            and one.params == opening.params
            for one in attempts
        )
    ]


def deserves_more_time(attempt: Attempt, where: Where) -> bool:
    """Whether it is a baseline that timed out, and a build now has longer than it had."""
    record, failure = attempt.record, attempt.failure
    if not (attempt.baseline and record and failure and failure.kind == "timed-out"):
        return False
    if record.build_timeout_s is None:
        return (where.max_build_s or where.build_timeout_s) > record.seconds
    return where.build_timeout_s > record.build_timeout_s
