"""Preparing, calibrating and rewriting the user's models, which comes before any probe of them."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import flush
from dlasplit.setup.cut_request import CutRequest
from dlasplit.study.accuracy import check_stripped, write_reference_outputs
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import BackgroundModel
from dlasplit_spaces.accuracy.tail import body_file, body_of
from dlasplit_spaces.calibration.sources import Calibration, calibrate, recalibrate
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.lowering.lower import AskVersion
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.model.shapes import DynamicShapeError
from dlasplit_spaces.rewrites.apply import inherited_scales
from dlasplit_spaces.rewrites.variants import ModelVariant, rewritten_variants, variants_to_cut
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.pins import match_rules

_log = logging.getLogger(__name__)


class CalibratedModel(NamedTuple):
    """The ONNX file of one variant, with its INT8 scales."""

    source: ModelVariant
    calibration: Calibration


class CalibratedModels(NamedTuple):
    """The user's model, its rewritten variants, and the models that are yet to be cut."""

    own: CalibratedModel
    rewritten: list[CalibratedModel]
    to_cut: list[CalibratedModel]


def calibrate_models(
    source: Path,
    graph: Graph,
    definition: SpaceDefinition,
    calib: Sequence[Path],
    folder: StudyFolder,
    request: CutRequest,
) -> CalibratedModels:
    """Calibrate the study's model, which was prepared from `source`, and its rewritten variants."""
    own = ModelVariant(folder.model, graph, match_rules(graph, definition.layers))
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as scratch:
        _log.debug("Calibrating")
        with body_file(folder.model, graph) as body:
            calibration = calibrate(*body, calib, definition, Path(scratch))
        if calibration.unseen:
            write_reference_outputs(folder.path, folder.model, graph, calibration.unseen)
            if graph.scales:
                check_stripped(folder.path, source, graph)
        _log.debug("Rewriting")
        models = CalibratedModels(CalibratedModel(own, calibration), [], [])
        where = own, definition.rewrites, folder.path
        if not request.is_dla_only:
            sources = partial(rewritten_variants, *where)
            models.rewritten.extend(_recalibrated(models.own, sources, definition))
        if request.may_cut or request.tries_dla_only:
            sources = partial(variants_to_cut, *where, for_dla_only=request.tries_dla_only)
            models.to_cut.extend(_recalibrated(models.own, sources, definition))
    flush(*(variant.model for variant, _ in (models.own, *models.rewritten)))
    return models


def _recalibrated(
    own: CalibratedModel, sources: Callable[[], Iterator[ModelVariant]], definition: SpaceDefinition
) -> Iterator[CalibratedModel]:
    try:
        for source in sources():
            with body_file(source.model, source.graph) as body:
                if body[1].outputs != body_of(own.source.graph).outputs:
                    source.model.unlink()  # its drift could not be taken on the same tensors
                    continue
                earlier = _inherited(own.calibration, source)
                calibration = recalibrate(earlier, *body, definition.calibrator)
            yield CalibratedModel(source, calibration)
    except InputError as error:
        _log.warning("Not all rewrites can be tried. %s", error)


def _inherited(calibration: Calibration, source: ModelVariant) -> Calibration:
    """Without samples, give each new tensor the scale of an old one that holds its values."""
    if calibration.seen:
        return calibration
    scales, tied = (
        inherited_scales(each, source.applied, source.graph)
        for each in (calibration.scales, calibration.tied)
    )
    return replace(calibration, scales=scales, tied=tied)


def prepare_background_model(
    model: Path, folder: StudyFolder, tensorrt: AskVersion
) -> BackgroundModel:
    """Write the model of `--beside` into the study."""
    try:
        graph = prepare(model, folder.beside_model, tensorrt=tensorrt)
    except DynamicShapeError as error:
        advice = "Give that flag to `dlasplit rewrite --skip all`, and its file to --beside."
        raise InputError(f"For --beside: {error} {advice}") from error
    except InputError as error:
        raise InputError(f"For --beside: {error}") from error
    flush(folder.beside_model)
    folder.write_beside_graph(graph)
    return BackgroundModel(name=model.name, model_sha256=sha256(folder.beside_model))
