"""All that is done to the user's models before a board is needed."""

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


class CalibratedVariant(NamedTuple):
    variant: ModelVariant
    calibration: Calibration


def prepare_variants(
    model: Path,
    shapes: Mapping[str, Sequence[int]],
    definition: SpaceDefinition,
    calib: Sequence[Path],
    folder: StudyFolder,
    tensorrt: AskVersion,
) -> list[CalibratedVariant]:
    """The user's model, and then its rewritten forms."""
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
        first = CalibratedVariant(own, calibration)
        variants = [first, *_rewritten(first, definition)]
    flush(*(one.variant.model for one in variants))
    return variants


def _rewritten(own: CalibratedVariant, definition: SpaceDefinition) -> Iterator[CalibratedVariant]:
    _log.debug("Rewriting")
    try:
        for variant in rewritten_variants(
            own.variant, definition.rewrites, own.variant.model.parent
        ):
            method = definition.calibrator
            yield CalibratedVariant(
                variant, recalibrate(own.calibration, variant.model, variant.graph, method)
            )
    except InputError as error:
        _log.warning("Not all rewrites can be tried. %s", error)


def prepare_background_model(
    model: Path, folder: StudyFolder, tensorrt: AskVersion
) -> BackgroundModel:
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
