"""Replaying real timings through the cost model.

The table holds 128 engines of ResNet-18 at batch 32, each with another set of blocks in INT8, that
were built and timed on an H200 GPU. The model learns from a few, and predicts all the others.
"""

import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.figures import figures_of
from dlasplit.strategy.predictor import Predictor
from dlasplit.study.trials import BuildRecord, TrialView
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.build import Restrictions, build_space
from dlasplit_spaces.space.file import load_definition
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Measurement, Row, Timing
from dlasplit_workers.parsers.names import Names
from tests.support.exports import filled, graph_of

TABLE = "tensorrt-8.5/resnet18-b32-precision-table.jsonl"
_BATCH = 32


def errors(space: SearchSpace, trials: Sequence[TrialView], seen: int, seed: int) -> list[float]:
    """Fit to `seen` random trials, and return the relative error of predicting each other plan."""
    shuffled = random.Random(seed).sample(trials, len(trials))
    index = SharedIndex(space)
    surrogate = Surrogate(index, RooflinePrior(index), shuffled[:seen], np.random.default_rng(seed))
    predictor = Predictor(surrogate, index.cost_graphs[0])

    def error(trial: TrialView) -> float:
        prediction = predictor.predict(predictor.fallbacks.expected_assignment(trial.params))
        return abs(float(np.median(prediction.ms["latency"])) / trial.timings_ms[0] - 1)

    return [error(trial) for trial in shuffled[seen:]]


def recorded_study(data: Path) -> tuple[SearchSpace, list[TrialView]]:
    """Return the recorded model's search space, and a trial for each engine of the table."""
    model = filled(data / "models/resnet18.skeleton")
    del model.graph.value_info[:]
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.shape.dim[0].dim_value = _BATCH
    graph = graph_of(model)
    allowed = Restrictions(
        refusals=dict.fromkeys(graph.named, "there is no DLA"),
        precisions=("fp16", "int8"),
        max_subgraphs=0,
        ranged=graph.tensors,
    )
    space = build_space(graph, load_definition("default"), allowed)
    lines = (data / TABLE).read_text().splitlines()
    return space, [_trial(space, number, json.loads(line)) for number, line in enumerate(lines)]


def _trial(space: SearchSpace, number: int, engine: Mapping[str, Any]) -> TrialView:
    graph, stages = space.graph, tuple(engine["int8_stages"])
    layers = {n: Choice("gpu", "int8" if n.startswith(stages) else "fp16") for n in graph.named}
    params = space.params(layers)
    plan = space.plan(params)
    names = Names({name: name for name in graph.named})
    rows = []
    for name, ms in engine["profile"]:
        nodes = names.nodes_in(name.partition(" to ")[2] or name)
        if not name.startswith("Reformatting"):
            rows.append(Row(name, ms, "gpu", nodes))
            continue
        inner = {tensor for node in nodes for tensor in graph.named[node].outputs}
        inputs = [t for n in nodes for t in graph.activations(graph.named[n]) if t not in inner]
        outputs = graph.named[nodes[-1]].outputs if nodes else ()
        side, _, index = name.split()[3:6]
        tensors = (inputs if side == "Input" else outputs)[int(index) :]
        rows.append(Row(name, ms, "reformat", tensor=tensors[0] if tensors else None))
    measurement = Measurement(
        timing=Timing(median_ms=engine["median_ms"]), placement=plan.layers, profile=tuple(rows)
    )
    return TrialView(
        number=number,
        params=params,
        plan=plan,
        record=BuildRecord(outcome=measurement),
        figures=figures_of(graph, measurement),
    )
