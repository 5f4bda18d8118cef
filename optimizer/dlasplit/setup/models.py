"""Preparing, calibrating and rewriting the user's models, which comes before any probe of them."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import flush
from dlasplit.study.accuracy import check_stripped, write_reference_outputs
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import BackgroundModel
from dlasplit_spaces.calibration.sources import Calibration, calibrate, recalibrate
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.lowering.lower import AskVersion
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.model.shapes import DynamicShapeError
from dlasplit_spaces.rewrites.variants import ModelVariant, rewritten_variants
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.pins import match_rules

_log = logging.getLogger(__name__)


class CalibratedModel(NamedTuple):
    """The ONNX file of one variant, with its INT8 scales."""

    source: ModelVariant
    calibration: Calibration


def prepare_models(
    model: Path,
    shapes: Mapping[str, Sequence[int]],
    definition: SpaceDefinition,
    calib: Sequence[Path],
    folder: StudyFolder,
    tensorrt: AskVersion,
) -> list[CalibratedModel]:
    """Write the user's model and its rewritten variants into the study, and calibrate each."""
    _log.debug("Preparing %s", model.name)
    graph = prepare(model, folder.model, shapes, tensorrt)
    own = ModelVariant(folder.model, graph, (), match_rules(graph, definition.layers))
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as scratch:
        _log.debug("Calibrating")
        calibration = calibrate(folder.model, graph, calib, definition, Path(scratch))
        if calibration.unseen:
            write_reference_outputs(folder.path, folder.model, calibration.unseen)
            if graph.scales:
                check_stripped(folder.path, model)
        first = CalibratedModel(own, calibration)
        models = [first, *_rewritten(first, definition)]
    flush(*(source.model for source, _ in models))
    return models


def _rewritten(own: CalibratedModel, definition: SpaceDefinition) -> Iterator[CalibratedModel]:
    _log.debug("Rewriting")
    try:
        for source in rewritten_variants(own.source, definition.rewrites, own.source.model.parent):
            method = definition.calibrator
            calibration = recalibrate(own.calibration, source.model, source.graph, method)
            yield CalibratedModel(source, calibration)
    except InputError as error:
        _log.warning("Not all rewrites can be tried. %s", error)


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
