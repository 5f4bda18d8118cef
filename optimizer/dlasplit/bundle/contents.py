"""Writing the files of a bundle: the model, the engine, the plan, the scripts and the manifest."""

import logging
import shutil
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from dlasplit.bundle.runtimes.context import ExportContext, engine_name
from dlasplit.bundle.runtimes.registry import add_files
from dlasplit.goal import Goal
from dlasplit.plans.bundles import MANIFEST
from dlasplit.results import Result, Trade
from dlasplit.selection.snapshot import Snapshot
from dlasplit.strict_json import to_json
from dlasplit.study.accuracy import MOST_BUNDLE_DRIFT, AccuracyChecker
from dlasplit.study.trials import TrialView
from dlasplit.study.variant import Variant
from dlasplit_spaces.accuracy import drift
from dlasplit_spaces.calibration_cache import format_cache
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.runtimes import Runtime
from dlasplit_workers.board import (
    CALIBRATION_FILE,
    ENGINE_FILE,
    LOG_FILE,
    TIMING_CACHE_FILE,
)
from dlasplit_workers.trt.build_input import BuildInput, build_input
from dlasplit_workers.trt.plan_json import BUNDLE_SCRIPTS

FORMAT = 1
"""The format number of the manifest and of the bundle's files. `plan.json` has its own."""

TIMING_ONLY_WARNING = (
    "This plan was timed with placeholder INT8 ranges, and is not usable: its outputs are wrong. "
    "Search again with --calib for one to deploy."
)

_LEAST_ALLOWED_DRIFT = 0.005
_MOST_FURTHER_DRIFT = 0.1

_log = logging.getLogger(__name__)


def write_bundle(
    out: Path,
    study: Snapshot,
    trial: TrialView,
    result: Result,
    trade: Trade | None,
    goal: Goal,
    runtime: Runtime | None,
    loadable: Path | None = None,
) -> str | None:
    """Write a trial's bundle into `out`, and return the next step for its runtime, if any."""
    settings, source = study.settings, study.folder.trial(trial.number)
    workload, probe = (variant := study.variant_of(trial.plan)).workload, variant.probe
    _copy_checked(workload.model, out / "model.onnx", workload.model_sha256)
    engine = _copy_engine(out, study, trial, result)
    for name in (LOG_FILE, TIMING_CACHE_FILE, CALIBRATION_FILE):
        if (source / name).exists():
            shutil.copyfile(source / name, out / name)
    for script in BUNDLE_SCRIPTS:
        shutil.copyfile(script, out / script.name)
    given = build_input(workload, trial.plan, probe.typing, out, is_inline=True)
    if workload.scales and probe.typing == "weak" and not (out / CALIBRATION_FILE).exists():
        cache = format_cache(workload.scales_for(trial.plan), settings.probe.identity.tensorrt)
        (out / CALIBRATION_FILE).write_text(cache, encoding="utf-8")
    if settings.images:
        write_json(out / "preprocessing.json", {"format": FORMAT, **settings.images})
    _add_sample(out, study, trial)
    write_json(out / "plan.json", _plan(given, result) | _add_ends(out, study, variant))
    next_step = None
    if runtime:
        assert trial.measurement
        context = ExportContext(
            bundle=out,
            model_name=settings.model_name,
            engine=engine,
            loadable=loadable,
            workload=workload,
            probe=probe,
            plan=trial.plan,
            placement=trial.measurement.placement,
            timing_only=result.timing_only,
            images=settings.images,
        )
        next_step = add_files(runtime, context)
    manifest = {
        "format": FORMAT,
        "dlasplit": version("dlasplit"),
        "model": settings.model_name,
        "simulated": result.simulated,
        "engine": engine,
        "runtime": runtime,
        "usable": engine is not None and not result.timing_only,
        "accuracy_checked": result.drift is not None or result.validation is not None,
        "board": asdict(settings.probe.identity),
        "goal": asdict(goal),
        "result": _figures(result),
        "trade": trade and asdict(trade) | {"better": list(map(_figures, trade.better))},
        "sha256": hashes_of(out),
    }
    write_json(out / MANIFEST, manifest)
    return next_step


def engine_warnings(study: Snapshot, trial: TrialView, result: Result) -> list[str]:
    """Return the reasons why a trial's bundle has no engine that can be deployed as it is."""
    warnings = [TIMING_ONLY_WARNING] if result.timing_only else []
    if not _has_engine(study, trial):
        was_left = trial.record and trial.record.engine_sha256
        why = "The study no longer has this engine" if was_left else "The board left none"
        why = "A simulated board builds none" if result.simulated else why
        warnings.append(f"The bundle has no engine. {why}; build_engine.py builds one on a board.")
    return warnings


def verdict_line(number: int, message: str) -> str:
    """Return the line in which `export` repeats the verdict on a trial, here or from a service."""
    return f"The bundle holds trial {number}. {message}"


def files_in(folder: Path) -> list[Path]:
    """Return the files at any depth in a folder, sorted and relative to it."""
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def hashes_of(bundle: Path) -> dict[str, str]:
    """Return the SHA-256 of each file in a bundle, as the manifest lists them."""
    return {name.as_posix(): sha256(bundle / name) for name in files_in(bundle)}


def _figures(result: Result) -> dict[str, Any]:
    """Return a result as the manifest has it, which is without its layers."""
    return {name: value for name, value in asdict(result).items() if name != "layers"}


def _has_engine(study: Snapshot, trial: TrialView) -> bool:
    was_left = bool(trial.record and trial.record.engine_sha256)
    return was_left and (study.folder.trial(trial.number) / ENGINE_FILE).exists()


def _copy_engine(out: Path, study: Snapshot, trial: TrialView, result: Result) -> str | None:
    """Copy the measured engine, and return its name in the bundle, or `None` if there is none."""
    if not _has_engine(study, trial):
        return None
    assert trial.record and trial.record.engine_sha256
    name, source = engine_name(timing_only=result.timing_only), study.folder.trial(trial.number)
    _copy_checked(source / ENGINE_FILE, out / name, trial.record.engine_sha256)
    return name


def _add_sample(out: Path, study: Snapshot, trial: TrialView) -> None:
    """Add a batch of inputs with FP32's outputs, against which a rebuilt engine is checked.

    A rebuilt engine has other kernels and rounds differently, so it may drift up to twice as far as
    the measured one, but never so far that an engine which gives zeros would pass.
    """
    if not trial.record or trial.record.drift is None:
        return
    checker = AccuracyChecker(study.folder.path, study.settings, study.space.graph)
    sample, measured = checker.bundle_sample(), trial.record.first_batch_drift
    if not sample or measured is None:
        _log.warning(
            "The bundle cannot check an engine: no sample has FP32 outputs that a dead engine "
            "would miss. Try a rebuilt engine on your own data."
        )
        return
    arrays: dict[str, Any] = {f"input/{name}": array for name, array in sample[0].items()}
    arrays |= {f"expected/{name}": array for name, array in sample[1].items()}
    arrays |= {f"sections/{name}": cuts for name, cuts in checker.sections.items()}
    allowed = max(measured + min(measured, _MOST_FURTHER_DRIFT), _LEAST_ALLOWED_DRIFT)
    if checker.has_tail:
        arrays["has_tail"], allowed = True, MOST_BUNDLE_DRIFT
    if measured > MOST_BUNDLE_DRIFT:
        _log.warning("The engine will fail the bundle's check: its drift there is %.3g.", measured)
    np.savez(out / "sample.npz", most_drift=min(allowed, MOST_BUNDLE_DRIFT), **arrays)
    shutil.copyfile(drift.__file__, out / "drift.py")


def _add_ends(out: Path, study: Snapshot, variant: Variant) -> dict[str, Any]:
    """Copy the ends of a model that was cut, and return what `plan.json` says of them."""
    if not variant.ends:
        return {}
    whole, files = study.space.graph, {}
    for side, end in ("before", variant.ends.before), ("after", variant.ends.after):
        files[side] = end and f"{side}.onnx"
        if end:
            _copy_checked(study.folder.path / end.name, out / f"{side}.onnx", end.sha256)
    return {"format": 2, "ends": {**files, "inputs": whole.inputs, "outputs": whole.outputs}}


def _plan(given: BuildInput, result: Result) -> dict[str, Any]:
    """Return the contents of `plan.json`: the requested plan, and where each layer really ran."""
    actual = {layer.name: f"{layer.device}:{layer.precision}" for layer in result.layers}
    layers = [layer | {"actual": actual[layer["name"]]} for layer in given.plan["layers"]]
    return {"simulated": result.simulated, **given.plan, "layers": layers}


def _copy_checked(source: Path, target: Path, expected_sha256: str) -> None:
    shutil.copyfile(source, target)
    if sha256(target) != expected_sha256:
        raise InputError(
            f"{source} has changed since it was measured. Restore it from a copy of the study."
        )


def write_json(path: Path, content: object) -> None:
    path.write_text(to_json(content, indent=2) + "\n", encoding="utf-8")
