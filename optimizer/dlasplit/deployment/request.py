"""Turning a scenario file, or the flags of one model, into the options of each model's study."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import as_paths
from dlasplit.goal import Goal
from dlasplit.options import GOAL_OPTIONS, OPTIONS, SearchOptions
from dlasplit.scenario_file import ModelEntry, ScenarioFile, read_scenario_file
from dlasplit.study.scenario import THREADED_RUNTIMES, DeploymentObjective, ScenarioModel
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.read import read_model
from dlasplit_spaces.model.shapes import shapes_at_batch
from dlasplit_spaces.space.file import load_definition, preset_named
from dlasplit_workers.board import Arrangement

BATCH_SIZES = (1, 4, 16)
"""Those that a search for throughput tries, where a model leaves its batch size free."""

_NOT_FOR_DEPLOYMENTS = ("beside", "start_from", "front", "sampler", "dla_core")
_NOT_IN_THEIR_GOALS = ("min_dla_share", "max_gpu_time_ms")
_OF_ONE_MODEL = ("shapes", "validate", "labels")


class ModelRequest(NamedTuple):
    """One model of a new search, with the options of its own study or the path of its bundle."""

    model: ScenarioModel
    source: SearchOptions | Path

    def options_at(self, batch: int) -> SearchOptions:
        """Return the options of its study at one of its batch sizes."""
        source = self.source
        assert isinstance(source, SearchOptions)
        if len(self.model.batches) == 1:
            return source
        return replace(source, shapes=shapes_at_batch(read_model(Path(source.model)), batch))


class ScenarioRequest(NamedTuple):
    """What a new search for a deployment is asked to do."""

    objective: DeploymentObjective
    arrangement: Arrangement
    models: list[ModelRequest]


def scenario_request(options: SearchOptions) -> ScenarioRequest:
    """Check a search's options and any scenario file.

    The flags that describe a model hold for each model of a scenario that does not say otherwise.
    """
    objective = _objective(options)
    path = Path(options.model).expanduser()
    if options.has_scenario:
        file = read_scenario_file(path)
    else:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", path.stem).lstrip("_-")[:40] or "model"
        file = ScenarioFile(models=(ModelEntry.model_validate({"name": name, "model": path.name}),))
    requests = []
    for entry in file.models:
        try:
            requests.append(_model_request(entry, path.parent, options, objective))
        except InputError as error:
            raise (
                InputError(f"{path}, in {entry.name}: {error}") if options.has_scenario else error
            ) from None
    usual: Arrangement = "threads" if options.runtime in THREADED_RUNTIMES else "processes"
    return ScenarioRequest(objective, options.arrangement or file.arrangement or usual, requests)


def _objective(options: SearchOptions) -> DeploymentObjective:
    """Return the objective, and refuse the flags that have no meaning for a deployment."""
    goal = options.goal
    names = (*_NOT_FOR_DEPLOYMENTS, *(_OF_ONE_MODEL if options.has_scenario else ()))
    flags = [
        OPTIONS[name].flag
        for name in names
        if getattr(options, name) and getattr(options, name) != OPTIONS[name].default
    ]
    flags += [GOAL_OPTIONS[name].flag for name in _NOT_IN_THEIR_GOALS if getattr(goal, name)]
    flags += ["--minimize transfer"] if goal.minimize == "transfer" else []
    if flags:
        kind = "a scenario" if options.has_scenario else "a search for throughput or energy"
        raise InputError(f"{flags[0]} does not go with {kind}. Leave it out.")
    return goal.maximize or ("energy" if goal.minimize == "energy" else "gpu-time")


def _model_request(
    entry: ModelEntry, folder: Path, options: SearchOptions, objective: DeploymentObjective
) -> ModelRequest:
    def existing(name: str) -> Path:
        path = folder / Path(name).expanduser()
        if not path.exists() and not any(sign in name for sign in "*?["):
            raise InputError(f"There is no {path}. Check the path.")
        return path

    model = ScenarioModel(
        name=entry.name,
        fps=entry.fps or options.fps,
        deadline_ms=entry.deadline_ms or options.goal.max_latency_ms,
        is_bundle=bool(entry.bundle),
    )
    if not model.fps and objective != "throughput":
        where = "an `fps`" if options.has_scenario else "--fps"
        raise InputError(f"The search needs the model's frame rate. Give it {where}.")
    if entry.bundle:
        return ModelRequest(model, existing(entry.bundle))
    assert entry.model
    space = entry.space and (preset_named(entry.space) or folder / Path(entry.space).expanduser())
    if space:
        load_definition(space)
    limits = {
        name: getattr(entry, name)
        if name in entry.model_fields_set
        else getattr(options.goal, name)
        for name in ("max_drift", "max_subgraphs", "metric", "max_metric_drop")
    }
    own = replace(
        options,
        model=existing(entry.model),
        shapes=entry.shape or options.shapes,
        space=space or options.space,
        calib=list(map(existing, entry.calib)) or as_paths(options.calib) or None,
        validate=list(map(existing, entry.validation_set)) or options.validate,
        labels=existing(entry.labels) if entry.labels else options.labels,
        timing_only=options.timing_only if entry.timing_only is None else entry.timing_only,
        dla_only=options.is_dla_only if entry.dla_only is None else entry.dla_only,
        goal=Goal(minimize="gpu-time", min_dla_share=0, **limits),
        trials=options.budget.trials,
        time_s=None,
        fps=None,
        arrangement=None,
    )
    if own.has_scenario:
        raise InputError(f"{entry.model} is a scenario. Give an ONNX file.")
    is_free = objective == "throughput" and not own.shapes
    if is_free and shapes_at_batch(read_model(Path(own.model)), 1):
        model = replace(model, batches=BATCH_SIZES)
    return ModelRequest(model, own)
