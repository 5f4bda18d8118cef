"""Seeded plans for typed models, and the means to run such a model on the host."""

import random
from dataclasses import replace

import numpy as np

from dlasplit_spaces.accuracy.drift import drift
from dlasplit_spaces.accuracy.host import open_session, run_on_host
from dlasplit_spaces.accuracy.rounding import RoundedModels
from dlasplit_spaces.calibration.observe import observe
from dlasplit_spaces.calibration.scales import float_tensors
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.plan import CHOICE_NAMED, BuildOptions, Plan
from dlasplit_spaces.samples.records import Sample, Samples
from dlasplit_spaces.space.build import Restrictions, build_space
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.typed.model import typed_model
from tests.support.models import workload_of


def calibrated(model, folder):
    """Return a model's workload with the scales of one batch of noise, and that batch."""
    workload, rng = workload_of(model, folder), np.random.default_rng(0)
    graph = workload.graph
    batch = {name: rng.random(graph.tensors[name].shape, np.float32) for name in graph.inputs}
    samples = Samples([Sample("noise", lambda: batch)])
    limits = observe(workload.model, float_tensors(graph), samples, "minmax").limits
    scales = {name: limit / 127 for name, limit in limits.items() if limit}
    return replace(workload, scales=scales), batch


def plan_of(workload, default, by_prefix=None, *, automatic=False, io=()):
    """Return a plan with one choice for all nodes, but for those whose names start otherwise."""
    layers = {
        name: CHOICE_NAMED[
            next((c for start, c in (by_prefix or {}).items() if name.startswith(start)), default)
        ]
        for name in workload.graph.named
    }
    return Plan(layers, BuildOptions(io=io), automatic)


def random_plan(workload, seed):
    """Return a point of the full space on Orin, whose choice changes at a third of the groups."""
    graph, rng = workload.graph, random.Random(seed)
    restrictions = Restrictions(
        refusals=refusals(graph, Target("orin", (11, 4))),
        precisions=("fp32", "fp16", "int8"),
        max_subgraphs=16,
        ranged=workload.scales,
    )
    space = build_space(graph, SpaceDefinition(precisions=restrictions.precisions), restrictions)
    layers, choice = {}, None
    for group in space.groups:
        if choice not in group.choices or rng.random() < 1 / 3:
            choice = rng.choice(group.choices)
        layers |= dict.fromkeys(group.nodes, choice)
    return Plan(layers)


def typed(workload, plan, **options):
    scales = workload.typed_scales_for(plan)
    return typed_model(workload.model, workload.graph, plan, scales, is_inline=True, **options)


def outputs_of(model, batch):
    session = open_session(model.SerializeToString())
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, batch), strict=True))


def drifts(workload, plan, batch):
    """Return the drift of a plan's typed model in ONNX Runtime, and the host's estimate of it."""
    (expected,) = run_on_host(workload.model, [batch])
    models = RoundedModels(workload.model, workload.graph, workload.scales_for(plan), "strong")
    found = typed(workload, plan).model, models.of(plan.layers)
    return tuple(drift(outputs_of(model, batch), expected) for model in found)
