"""The choices that a board, the calibration and the user leave each form of a model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from dlasplit.pool.pool import Roster
from dlasplit.pool.validation import worded
from dlasplit.setup.variants import Subject
from dlasplit.study.settings import Rewritten
from dlasplit_spaces.accuracy.batches import read_batches
from dlasplit_spaces.calibration.scales import overflowing
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import Outage
from dlasplit_spaces.space.build import Allowances, build_space
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.records import Harm, SearchSpace
from dlasplit_workers.board import Probe, Workload
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


class Surveyed(NamedTuple):
    workload: Workload
    probe: Probe
    space: SearchSpace

    @property
    def record(self) -> Rewritten:
        return Rewritten(
            file=self.workload.model.name,
            model_sha256=self.workload.model_sha256,
            scales=self.workload.scales,
            refusals=self.probe.refusals,
        )


def survey(
    subjects: Sequence[Subject],
    own: Workload,
    probe: Probe,
    roster: Roster,
    definition: SpaceDefinition,
) -> list[Surveyed]:
    """`own` and `probe` are the user's model's. A rewritten form that is of no use is deleted."""
    _log.debug("Finding each layer's choices")
    found = [_surveyed(subjects[0], own, probe, definition)]
    for number, subject in enumerate(subjects[1:], start=1):
        _log.debug("Probing rewritten model %d of %d", number, len(subjects) - 1)
        form, scales = subject.form, subject.calibration.scales
        model = form.model.absolute()
        workload = replace(
            own, graph=form.graph, model=model, model_sha256=sha256(model), scales=scales
        )
        try:
            if probe.dla_cores or not form.needs_dla:
                found.append(_surveyed(subject, workload, roster.probe(workload), definition))
                continue
        except Outage:
            raise
        except Exception as error:  # a board of the user's own may raise anything
            _log.warning("Leaving out the rewrites %s. %s", ", ".join(form.rewrites), worded(error))
        model.unlink()
    _log.debug("Setting up the search")
    return found


def _surveyed(
    subject: Subject, workload: Workload, probe: Probe, definition: SpaceDefinition
) -> Surveyed:
    graph = workload.graph
    allowed = Allowances(
        refusals=probe.refusals,
        precisions=probe.precisions,
        max_subgraphs=probe.max_subgraphs,
        ranged=graph.tensors if workload.timing_only else workload.scales,
        overflowing=overflowing(graph, subject.calibration.peaks),
    )
    space = build_space(graph, definition, allowed, subject.form.pins)
    return Surveyed(workload, probe, replace(space, rewrites=subject.form.rewrites))


def with_harms(space: SearchSpace, workloads: Sequence[Workload]) -> SearchSpace:
    """A group that several forms share is tried in the first of them. All get the same batches."""
    # ONNX Runtime is slow to import.
    from dlasplit_spaces.accuracy.sensitivity import affordable_batches, estimate_harm
    from dlasplit_spaces.accuracy.typed import TypedModels

    _log.debug("Estimating sensitivity")
    assert workloads[0].samples
    most = affordable_batches(space.graph, len(space.groups))
    batches = list(islice(read_batches(workloads[0].samples), most))
    known: dict[tuple[str, ...], Harm] = {}
    forms = []
    for form, workload in zip(space.forms, workloads, strict=True):
        if new := [group for group in form.groups if group.nodes not in known]:
            with between_timings():
                typed = TypedModels(workload.model, form.graph, workload.scales)
                harms = estimate_harm(typed, form.graph, new, batches)
            known |= {group.nodes: harms[group.name] for group in new}
        forms.append(replace(form, harms={group.name: known[group.nodes] for group in form.groups}))
    _log.debug("Setting up the search")
    return replace(forms[0], rewritten=tuple(forms[1:]))
