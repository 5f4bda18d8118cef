"""The command `export` for a deployment: a bundle for each engine, and what runs them together."""

import json
import logging
import shutil
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dlasplit.bundle.contents import (
    TIMING_ONLY_WARNING,
    engine_warnings,
    hashes_of,
    write_bundle,
    write_json,
)
from dlasplit.bundle.destination import drafted
from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.registry import add_files
from dlasplit.deployment.engines import Slot, Slots
from dlasplit.deployment.members import FixedModel, Member, SearchedModel
from dlasplit.deployment.runs import deployment_of, lateness_of
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.plans.bundles import MANIFEST
from dlasplit.results import Deployment, has_unchecked_int8
from dlasplit.selection.result import result_of
from dlasplit.study.scenario import SCENARIO_FORMAT, THREADED_RUNTIMES, Scenario
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.runtimes import IO_SUPPORT, Runtime, check_takes_model
from dlasplit_workers.locks import between_timings
from dlasplit_workers.trt.plan_json import DEPLOYMENT_SCRIPTS

_log = logging.getLogger(__name__)


def export_deployment(
    study: ScenarioSnapshot, out: Path, number: int | None, runtime: Runtime | None
) -> Deployment:
    """Export the deployment of joint run `number`, or else the best."""
    if study.folder.path.resolve() in (out.resolve(), *out.resolve().parents):
        raise InputError(f"{out} is within the study itself. Give --out another folder.")
    run = study.measured_run(number)
    scenario = study.scenario.at_rates(run.rate_share)
    result, runtime = deployment_of(scenario, run), runtime or scenario.runtime
    with between_timings(), drafted(out) as draft:
        engines = [
            _write_engine(
                draft, scenario, study.members[study.member_name(slot.engine)], slot, index, runtime
            )
            for index, slot in enumerate(run.slots, 1)
        ]
        for script in DEPLOYMENT_SCRIPTS:
            shutil.copyfile(script, draft / script.name)
        models = [
            {
                "name": one.name,
                "fps": one.fps,
                "deadline_ms": scenario.deadline_ms(one),
                "images_per_frame": one.batches[0],
            }
            for one in scenario.models
        ]
        write_json(
            draft / "deployment.json",
            {
                "format": SCENARIO_FORMAT,
                "arrangement": scenario.arrangement,
                "models": models,
                "engines": engines,
            },
        )
        manifest = {
            "format": SCENARIO_FORMAT,
            "dlasplit": version("dlasplit"),
            "scenario": scenario.name,
            "simulated": result.simulated,
            "board": asdict(scenario.probe.identity),
            "goal": asdict(scenario.goal),
            "deployment": asdict(result),
            "sha256": hashes_of(draft),
        }
        write_json(draft / MANIFEST, manifest)
    _warn_of_engines(study, run.slots)
    if lateness_of(scenario, run) > 1:
        _log.warning("Joint run %d is outside the scenario's limits.", run.number)
    if len(engines) > 1 and scenario.arrangement == "processes" and result.gpu_busy:
        _log.info(
            "These figures are for a process for each engine. One Triton server or DeepStream "
            "pipeline runs engines as threads. For that, search with --arrangement threads."
        )
    _log.info("Next, in the bundle's folder on the board: python3 run_deployment.py")
    return result


def _warn_of_engines(study: ScenarioSnapshot, slots: Slots) -> None:
    """Give each warning about the engines once, with the models that it is true of."""
    models: dict[str, dict[str, None]] = {}
    for engine, _, _ in slots:
        if isinstance(member := study.members[study.member_name(engine)], SearchedModel):
            trial = member.study.measured_trial(engine.trial)
            result = result_of(trial, member.study.settings)
            warnings = engine_warnings(member.study, trial, result)
            if has_unchecked_int8(result):
                warnings.append("Accuracy is unchecked. Compare the outputs with FP32's.")
        else:
            warnings = [TIMING_ONLY_WARNING] if engine.timing_only else []
        for warning in warnings:
            models.setdefault(warning, {})[engine.model] = None
    for warning, names in models.items():
        _log.warning("For %s: %s", ", ".join(names), warning)


def _write_engine(
    draft: Path,
    scenario: Scenario,
    member: Member,
    slot: Slot,
    number: int,
    runtime: Runtime | None,
) -> dict[str, Any]:
    """Write an engine's bundle and runtime files, and return its entry in deployment.json."""
    name, core = member.name, slot.dla_core
    folder = draft / f"{name}-{'gpu' if core is None else f'dla{core}'}"
    built = member.built(slot.engine.trial or 0)
    if isinstance(member, FixedModel):
        shutil.copytree(member.bundle, folder)
        plan = json.loads((folder / "plan.json").read_bytes())
        write_json(folder / "plan.json", {**plan, "dla_core": core or 0})
    else:
        folder.mkdir()
        study, trial = member.study, member.study.measured_trial(slot.engine.trial)
        boards = replace(study.settings.board_settings, dla_core=core or 0)
        study = replace(study, settings=replace(study.settings, board_settings=boards))
        result = result_of(trial, study.settings)
        write_bundle(folder, study, trial, result, None, study.settings.goal, None)
    manifest, images = json.loads((folder / MANIFEST).read_bytes()), folder / "preprocessing.json"
    context = ExportContext(
        bundle=folder,
        model_name=folder.name,
        engine=manifest["engine"],
        workload=replace(built.workload, dla_core=core or 0),
        probe=scenario.probe,
        plan=built.plan,
        placement=built.placement,
        timing_only=manifest["result"]["timing_only"],
        images=_without_format(images) if images.exists() else None,
        copies=slot.copies,
        number=number,
    )
    usual = () if built.plan.options.dla_only else THREADED_RUNTIMES
    for wanted in [runtime] if runtime else usual:
        try:
            check_takes_model(wanted, built.workload.graph)
            if not IO_SUPPORT[wanted].takes(built.plan.options, built.plan.rewrites):
                raise InputError(f"Its I/O or its use of the GPU is not what {wanted} can take.")
        except InputError as error:
            # A loadable is of use beside other models' TensorRT engines.
            if runtime and not IO_SUPPORT[runtime].needs_dla_only:
                raise InputError(f"In {name}: {error}") from error
            _log.warning("%s has no files for %s. %s", name, wanted, error)
        else:
            add_files(wanted, context, is_quiet=not runtime)
    del manifest["sha256"]
    (folder / MANIFEST).unlink()
    write_json(folder / MANIFEST, {**manifest, "sha256": hashes_of(folder)})
    return {
        "model": name,
        "file": f"{folder.name}/{context.engine_file}",
        "dla_core": core,
        "copies": slot.copies,
        "batch": slot.engine.batch,
        "fps": scenario.model(name).fps if scenario.is_paced else None,
    }


def _without_format(path: Path) -> dict[str, Any]:
    return {key: value for key, value in json.loads(path.read_bytes()).items() if key != "format"}
