"""Finding at launch what a search would refuse in its files before it asks any board.

The search may wait for hours before it starts, and whoever filled in the form is gone by then.
"""

import tempfile
from pathlib import Path

from dlasplit.deployment.request import scenario_request
from dlasplit.disk import as_paths
from dlasplit.figures import BUILT_IN_METRICS
from dlasplit.options import SearchOptions
from dlasplit.service.page.typed import FieldError, blaming
from dlasplit.service.schemas import SearchRequest
from dlasplit.setup.prepare import with_implied_limits
from dlasplit.study.settings import ValidationPaths
from dlasplit.study.validation_set import open_validation_set
from dlasplit_spaces.calibration_cache import read_cache
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.model.shapes import DynamicShapeError
from dlasplit_spaces.runtimes import check_takes_model
from dlasplit_spaces.samples.finding import find_all_samples, find_samples
from dlasplit_spaces.samples.paths import cache_and_samples, holds_samples
from dlasplit_spaces.space.build import ONLY_INT8
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.file import load_definition
from dlasplit_spaces.space.options import io_support
from dlasplit_workers.locks import between_timings


def check_files(request: SearchRequest, upload: Path) -> None:
    """Read the files of a request, which lie in `upload`. Raise `FieldError` for any fault."""
    try:
        with between_timings(), tempfile.TemporaryDirectory(dir=upload.parent) as scratch:
            for options in _of_each_model(request.options(upload)):
                _check(options, Path(scratch))
    except FieldError as error:
        raise FieldError(error.field, str(error).replace(f"{upload}/", "")) from None


def _of_each_model(options: SearchOptions) -> list[SearchOptions]:
    """Return the options of each model's own study, at its first batch size."""
    if not options.is_for_deployment:
        return [options]
    with blaming("model"):
        requests = scenario_request(options).models
    return [request.options_at(request.model.batches[0]) for request in requests]


def _check(options: SearchOptions, scratch: Path) -> None:
    with blaming("space"):
        space = load_definition(
            options.space if isinstance(options.space, str) else Path(options.space)
        )
        io_support(space.build, options.runtime)
    with blaming("calib"):
        with_implied_limits(options, has_samples=any(map(holds_samples, as_paths(options.calib))))
    with blaming("model"):
        graph = prepare(Path(options.model), model := scratch / "model.onnx", options.shapes)
        check_takes_model(options.runtime, graph)
    with blaming("calib"):
        _check_calibration(options, graph, space, scratch)
    with blaming("validate"):
        _check_validation_set(options, model, graph, space)
    if options.beside:
        _check_beside(Path(options.beside), scratch)


def _check_calibration(
    options: SearchOptions, graph: Graph, space: SpaceDefinition, scratch: Path
) -> None:
    cache, sampled = cache_and_samples(as_paths(options.calib))
    if cache:
        read_cache(cache)
    if sampled:
        find_samples(graph, sampled, space.images, scratch)
    has_ranges = cache or sampled or graph.scales or options.timing_only
    if set(space.precisions) == {"int8"} and not has_ranges:
        raise InputError(ONLY_INT8)


def _check_validation_set(
    options: SearchOptions, model: Path, graph: Graph, space: SpaceDefinition
) -> None:
    """Read the set and its labels. A metric of the user's own runs only in the search's process."""
    if not options.validate:
        return
    if options.goal.metric in (None, *BUILT_IN_METRICS):
        paths = ValidationPaths.of(options.validate, options.labels)
        with open_validation_set(paths, options.goal.metric, model, graph, space.images):
            return
    find_all_samples(graph, as_paths(options.validate), space.images, model.parent)


def _check_beside(model: Path, scratch: Path) -> None:
    try:
        prepare(model, scratch / "beside.onnx")
    except DynamicShapeError:
        message = (
            f"{model.name} has an input of no fixed size. Export it at the size that you deploy."
        )
        raise FieldError("beside", message) from None
    except InputError as error:
        raise FieldError("beside", str(error)) from None
