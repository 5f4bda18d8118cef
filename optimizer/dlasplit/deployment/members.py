"""The models of a scenario as its study holds them: each is a study of its own, or a bundle."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

from dlasplit.deployment.engines import Engine, engine_of, times_of
from dlasplit.figures import Figures
from dlasplit.plans.bundles import MANIFEST, StoredBundle, opened_bundle
from dlasplit.selection.result import is_timing_only
from dlasplit.selection.snapshot import Snapshot
from dlasplit.study.folder import StudyFolder
from dlasplit.study.serialization import load, read_record_file, write_record_file
from dlasplit.study.variant import load_variants
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_workers.board import ENGINE_FILE, Identity, Workload

_FIXED_FILE = "fixed.json"
_BUNDLE = "bundle"


class BuiltEngine(NamedTuple):
    """What a board or an export needs of an engine."""

    workload: Workload
    plan: Plan
    placement: Mapping[str, Choice]

    file: Path | None
    """This is `None` if the board left no engine, as a simulated one does not."""


@dataclass(frozen=True, kw_only=True)
class SearchedModel:
    """A model with a study of its own, as it stands."""

    name: str
    study: Snapshot

    @property
    def builds(self) -> int:
        return len(self.study.trials)

    @property
    def workload(self) -> Workload:
        return load_variants(self.study.folder, self.study.settings, self.study.space)[0].workload

    def engines(self) -> list[Engine]:
        return [
            engine_of(
                self.name,
                trial,
                self.study.settings.goal,
                batch=self.study.space.graph.batch,
                has_file=not trial.record.engine_sha256 or self._file(trial.number).exists(),
                timing_only=is_timing_only(trial, self.study.settings),
                ends_ms=self.study.settings.ends_ms_of(trial.plan),
            )
            for trial in self.study.trials
            if trial.record and trial.figures
        ]

    def built(self, number: int) -> BuiltEngine:
        trial, file = self.study.measured_trial(number), self._file(number)
        assert trial.measurement
        workload = self.study.variant_of(trial.plan).workload
        return BuiltEngine(
            workload, trial.plan, trial.measurement.placement, file if file.exists() else None
        )

    def _file(self, number: int) -> Path:
        return self.study.folder.trial(number).absolute() / ENGINE_FILE


@dataclass(frozen=True, kw_only=True)
class _BundleFacts:
    """What a search needs of a bundle, in the form of the study's other records."""

    graph: Graph
    plan: Plan
    placement: Mapping[str, Choice]
    figures: Figures
    board: Identity
    model_sha256: str
    scales: Mapping[str, float]
    timing_only: bool
    ends_ms: float | None = None
    plugins: tuple[str, ...]
    engine: str | None


class FixedModel:
    """A model that runs from its bundle as it is. The study has a copy of that bundle."""

    builds = 0

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.bundle = name, folder.absolute() / _BUNDLE
        self._facts = read_record_file(folder / _FIXED_FILE, _BundleFacts)

    @classmethod
    def copied(cls, name: str, source: Path, folder: Path) -> "FixedModel":
        """Check the user's bundle, and copy the files that its manifest lists into `folder`."""
        with opened_bundle(source) as bundle:
            hashes = {Path(file): digest for file, digest in bundle.manifest["sha256"].items()}
            for file in filter(None, ("model.onnx", "plan.json", bundle.manifest["engine"])):
                if sha256(source / file) != hashes[Path(file)]:
                    raise InputError(
                        f"{source / file} has changed since its export. Export it again."
                    )
            facts = _facts_of(bundle)
        (folder / _BUNDLE).mkdir(parents=True)
        for file in (*hashes, Path(MANIFEST)):
            if file.parent == Path() and (source / file).exists():  # the rest is for runtimes
                shutil.copyfile(source / file, folder / _BUNDLE / file)
        write_record_file(folder / _FIXED_FILE, facts, indent=None)
        return cls(name, folder)

    def check_board(self, identity: Identity) -> None:
        """Raise `InputError` unless the bundle's engine runs here, at its measured speed."""
        if self._facts.board != identity:
            raise InputError(
                f"The bundle {self.name} is from {self._facts.board}, and this board is "
                f"{identity}. Search its model on this board, or give it as a `model`."
            )
        if not (self._facts.engine or identity.simulated):
            raise InputError(f"The bundle {self.name} has no engine. Give it as a `model`.")

    def engines(self) -> list[Engine]:
        return [
            Engine(
                model=self.name,
                batch=self._facts.graph.batch,
                trial=0,
                timing_only=self._facts.timing_only,
                ends_ms=self._facts.ends_ms,
                **times_of(self._facts.figures),
            )
        ]

    @property
    def workload(self) -> Workload:
        facts = self._facts
        return Workload(
            graph=facts.graph,
            model=self.bundle / "model.onnx",
            model_sha256=facts.model_sha256,
            scales=facts.scales,
            timing_only=facts.timing_only,
            plugins=facts.plugins,
        )

    def built(self, number: int) -> BuiltEngine:
        facts = self._facts
        file = self.bundle / facts.engine if facts.engine else None
        return BuiltEngine(self.workload, facts.plan, facts.placement, file)


Member = SearchedModel | FixedModel


def member_in(folder: Path, name: str, *, is_bundle: bool) -> Member:
    """Read one of a scenario's models from its folder."""
    if is_bundle:
        return FixedModel(name, folder)
    return SearchedModel(name=name, study=Snapshot.of(StudyFolder(folder)))


def _facts_of(bundle: StoredBundle) -> _BundleFacts:
    manifest, plan = bundle.manifest, bundle.plan_json
    figures = {field.name: manifest["result"].get(field.name) for field in fields(Figures)}
    return _BundleFacts(
        graph=bundle.graph(),
        plan=bundle.plan(),
        placement=bundle.choices("actual"),
        figures=load(Figures, figures),
        board=load(Identity, manifest["board"]),
        model_sha256=plan["model_sha256"],
        scales=plan["scales"],
        timing_only=plan["timing_only"],
        ends_ms=manifest["result"].get("ends_ms"),
        plugins=tuple(plan.get("plugins", ())),
        engine=manifest["engine"],
    )
