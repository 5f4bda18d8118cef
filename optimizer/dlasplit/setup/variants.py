"""All that is done to the user's models before a board is needed."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dlasplit.disk import flush
from dlasplit.study.accuracy import check_stripped, set_exam
from dlasplit.study.folder import StudyFolder
from dlasplit.study.settings import Beside
from dlasplit_spaces.calibration.sources import Calibration, calibrate, recalibrate
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.lowering.lower import AskVersion
from dlasplit_spaces.model.prepare import prepare
from dlasplit_spaces.model.shapes import DynamicShapeError
from dlasplit_spaces.rewrites.variants import Form, rewritten_forms
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.pins import match_rules

_log = logging.getLogger(__name__)


class Subject(NamedTuple):
    form: Form
    calibration: Calibration


def prepare_subjects(
    model: Path,
    shapes: Mapping[str, Sequence[int]],
    definition: SpaceDefinition,
    calib: Sequence[Path],
    folder: StudyFolder,
    tensorrt: AskVersion,
) -> list[Subject]:
    """The user's model, and then its rewritten forms."""
    _log.debug("Preparing %s", model.name)
    graph = prepare(model, folder.model, shapes, tensorrt)
    own = Form(folder.model, graph, (), match_rules(graph, definition.layers))
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as scratch:
        _log.debug("Calibrating")
        calibration = calibrate(folder.model, graph, calib, definition, Path(scratch))
        if calibration.unseen:
            set_exam(folder.path, folder.model, calibration.unseen)
            if graph.scales:
                check_stripped(folder.path, model)
        first = Subject(own, calibration)
        subjects = [first, *_rewritten(first, definition)]
    flush(*(one.form.model for one in subjects))
    return subjects


def _rewritten(own: Subject, definition: SpaceDefinition) -> Iterator[Subject]:
    _log.debug("Rewriting")
    try:
        for form in rewritten_forms(own.form, definition.rewrites, own.form.model.parent):
            method = definition.calibrator
            yield Subject(form, recalibrate(own.calibration, form.model, form.graph, method))
    except InputError as error:
        _log.warning("Not all rewrites can be tried. %s", error)


def prepare_beside(model: Path, folder: StudyFolder, tensorrt: AskVersion) -> Beside:
    try:
        graph = prepare(model, folder.beside_model, tensorrt=tensorrt)
    except DynamicShapeError as error:
        advice = "Give that flag to `dlasplit rewrite --skip all`, and its file to --beside."
        raise InputError(f"For --beside: {error} {advice}") from error
    except InputError as error:
        raise InputError(f"For --beside: {error}") from error
    flush(folder.beside_model)
    folder.write_beside_graph(graph)
    return Beside(name=model.name, model_sha256=sha256(folder.beside_model))
