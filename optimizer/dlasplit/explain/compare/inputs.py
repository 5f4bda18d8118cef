"""Reading the engines to compare. Each is a study's best plan, a bundle, or a file's last run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from dlasplit.changes import changes_in
from dlasplit.explain.inspect.classify import ClassifiedRun
from dlasplit.explain.inspect.runs import run_of
from dlasplit.explain.inspect.sources import read_sources
from dlasplit.explain.records import Side
from dlasplit.goal import Goal
from dlasplit.plans.bundles import is_bundle, opened_bundle
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study.earlier_trials import renamed_row
from dlasplit.study.folder import StudyFolder
from dlasplit.study.serialization import load
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.matching import Counterparts
from dlasplit_spaces.plan import BuildOptions, Plan
from dlasplit_workers.board import Identity, Row
from dlasplit_workers.parsers.names import members_in_legacy_name, parts

_FACT_LABELS = {
    "tensorrt": "TensorRT",
    "device": "module",
    "power_mode": "power mode",
    "multiprocessors": "SMs",
    "gpu_clock": "GPU clock",
    "precision": "precision",
    "dla_core": "DLA core",
    "cuda_graph": "CUDA graph",
    "model": "model",
}


@dataclass(frozen=True)
class ComparedEngine:
    """One of the two engines in a comparison, with its profile and, if it has one, its study."""

    side: Side
    identity: Mapping[str, str]
    """The facts of its setup, by their labels."""

    tensorrt: tuple[int, ...]
    """The numbers of its TensorRT's version, or none if that is unknown."""

    rows: tuple[Row, ...]
    study: Snapshot | None = None
    plan: Plan | None = None
    notes: tuple[str, ...] = ()


def engines_at(a: Path, b: Path, *, is_each_best: bool) -> tuple[ComparedEngine, ComparedEngine]:
    """Read the engines to compare from two paths, each a study's folder, a bundle or a file.

    If the second study has measured the first one's best plan, that plan is used for both, unless
    `is_each_best`. The first study's nodes take their names from the second, whose model may be
    another export.
    """
    first = engine_at(a)
    if not (first.study and first.plan and b.is_dir() and not is_bundle(b)):
        return first, engine_at(b)
    second = Snapshot.of(StudyFolder(b))
    names = counterparts(first.study, second, first.plan)
    rows = tuple(renamed_row(row, names) for row in first.rows)
    first = replace(first, rows=rows, plan=names.translate(first.plan))
    return first, _from_study(second, None if is_each_best else first.plan)


def engine_at(path: Path) -> ComparedEngine:
    if is_bundle(path):
        return _from_bundle(path)
    return _from_study(Snapshot.of(StudyFolder(path)), None) if path.is_dir() else _from_file(path)


def counterparts(old: Snapshot, new: Snapshot, plan: Plan) -> Counterparts:
    """Match the graph that a plan of `old` is for with the graph that has its rewrites in `new`."""
    return Counterparts(old.space.variant_of(plan).graph, new.space.variant_of(plan).graph)


def _from_study(study: Snapshot, wanted: Plan | None) -> ComparedEngine:
    """Return the study's engine for the plan `wanted` if it measured that, or else its best."""
    path = study.folder.path
    best = study.best_or_closest()
    if not best or not best.figures:
        raise InputError(f"The study {path} has measured no plan. Resume it first.")
    trial = next((trial for trial in study.trials if trial.figures and trial.plan == wanted), best)
    assert trial.figures
    own = f"Its own best plan is trial {best.number}, at {best.figures.latency_ms:.3f} ms."
    notes = () if trial is best else (f"The same plan is shown on both sides. {own}",)
    summary = study.summary()
    settings, probe, plan = study.settings, study.settings.probe, trial.plan
    identity = {
        **_setup(probe.identity, settings.model_name, summary.goal, plan),
        "clocks": {True: "locked", False: "not locked", None: "unknown"}[probe.clocks_locked],
        "DLA core": str(settings.board_settings.dla_core),
        "model hash": settings.model_sha256[:12],
    }
    side = Side(
        source=str(path),
        trial=trial.number,
        simulated=probe.identity.simulated,
        latency_ms=trial.figures.latency_ms,
        profile_ms=None,
        dla_subgraphs=trial.figures.dla_subgraphs,
        has_best=summary.best is not None,
    )
    tensorrt = _version_numbers(probe.identity.tensorrt)
    return ComparedEngine(side, identity, tensorrt, trial.steps, study, trial.plan, notes)


def _from_bundle(path: Path) -> ComparedEngine:
    """Return a bundle's engine with the figures of its manifest. A bundle has no profile."""
    with opened_bundle(path) as bundle:
        manifest, board = bundle.manifest, load(Identity, bundle.manifest["board"])
        setup = _setup(board, manifest["model"], load(Goal, manifest["goal"]), bundle.plan())
        figures = {key: manifest["result"][key] for key in ("trial", "latency_ms", "dla_subgraphs")}
    side = Side(source=str(path), simulated=board.simulated, profile_ms=None, **figures)
    return ComparedEngine(side, setup, _version_numbers(board.tensorrt), ())


def _setup(board: Identity, model: str, goal: Goal, plan: Plan) -> dict[str, str]:
    return {
        "module": board.module,
        "TensorRT": board.tensorrt,
        "power mode": board.power_mode,
        "model": model,
        "goal": str(goal),
        "changes": "; ".join(changes_in(plan.rewrites, plan.options, BuildOptions())) or "none",
    }


def _from_file(path: Path) -> ComparedEngine:
    """Return the engine of the last run in the file that was timed or profiled."""
    sources = read_sources([path])
    timed = [source for source in sources if source.profile or "latency_ms" in source.figures]
    if not timed:
        raise InputError(
            f"{path} holds no timing. Give a profile, as `trtexec --exportProfile` writes it."
        )
    classified = ClassifiedRun(timed[-1])
    run, facts = run_of(classified, None), classified.source.facts
    side = Side(
        source=str(path),
        trial=None,
        simulated=False,
        latency_ms=run.latency_ms,
        profile_ms=run.profile_ms,
        dla_subgraphs=run.dla_subgraphs,
    )
    rows = () if run.profile_ms is None else tuple(map(_with_nodes, classified.rows))
    identity = {_FACT_LABELS[key]: facts[key] or "none" for key in _FACT_LABELS if key in facts}
    tensorrt = _version_numbers(facts.get("tensorrt", ""))
    return ComparedEngine(side, identity, tensorrt, rows, notes=run.notes)


def _version_numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _with_nodes(row: Row) -> Row:
    """Fill in a row's nodes from its name.

    TensorRT 10 numbers the kernels of a fused group differently in each build, so that number is
    dropped.
    """
    name = re.sub(r"_myl\d+_\d+$", "", row.name)
    return replace(row, nodes=tuple(members_in_legacy_name(name) or parts(name)))
