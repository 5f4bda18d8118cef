"""The guided sampler in an Optuna study of your own, with your storage, objective and loop."""

import itertools
import math
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import optuna

from dlasplit.disk import AnyPath
from dlasplit.goal import Goal
from dlasplit.options import SearchOptions
from dlasplit.pool.answers import checked_outcome
from dlasplit.samplers.registry import sampler_for
from dlasplit.selection.baselines import baseline_trial, baselines
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.setup.prepare import prepare_search
from dlasplit.study.accuracy import AccuracyChecker
from dlasplit.study.folder import StudyFolder
from dlasplit.study.trials import BuildRecord
from dlasplit_spaces.plan import Plan
from dlasplit_workers.board import Board, Job, Outcome
from dlasplit_workers.guarded import Hang
from dlasplit_workers.specs import LOCAL

__all__ = ["Problem"]


class Problem:
    """A model on one board, for searching in an Optuna study that the caller runs.

    It holds the board until `close` or the end of a `with` block. The arguments are those of
    `dlasplit.search`.
    """

    def __init__(
        self,
        model: AnyPath,
        *,
        board: str | Board = LOCAL,
        dla_core: int = 0,
        plugins: AnyPath | Sequence[AnyPath] | None = None,
        space: AnyPath = "default",
        shapes: Mapping[str, Sequence[int]] | None = None,
        calib: AnyPath | Sequence[AnyPath] | None = None,
        timing_only: bool = False,
        goal: Goal | None = None,
        seed: int = 0,
        front: bool = False,
    ) -> None:
        options = SearchOptions.from_arguments(locals())
        with ExitStack() as stack:
            self._scratch = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="dlasplit-"))
            )
            context = stack.enter_context(prepare_search(options, StudyFolder(self._scratch)))
            self._resources = stack.pop_all()
        self._context, self._space, self._settings = context, context.space, context.settings
        (self._board,) = context.pool.take_new_boards().values()
        self._seeds = itertools.count(seed << 20)
        self._checker = AccuracyChecker(self._scratch, self._settings, self._space.graph)
        self._records: list[BuildRecord] = []
        self._sampler = sampler_for(self._settings, self._space)

    @property
    def sampler(self) -> optuna.samplers.BaseSampler:
        """The guided sampler, which learns from the study's trials alone.

        It draws any parameters of your own at random.
        """
        return self._sampler

    def enqueue_baselines(self, study: optuna.Study) -> None:
        """Queue the baselines that the study lacks: GPU only, and TensorRT's own fallback."""
        store = self._sampler.store_of(study)
        present = {*store.queued_baselines(), *(trial.baseline for trial in store.trials())}
        for choice in baselines(self._space, self._settings.probe):
            if choice not in present:
                store.enqueue(baseline_trial(self._space, choice))

    def suggest(self, trial: optuna.Trial) -> Plan:
        """Suggest any rewrites and build options, and a choice for each group."""
        return self._sampler.store_of(trial.study).suggest(trial).plan

    def measure(self, plan: Plan, folder: AnyPath | None = None) -> Outcome:
        """Build and time a plan on the board. Its engine and log are kept if `folder` is named."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            job = self._job(plan, Path(folder or scratch).absolute())
            job.folder.mkdir(parents=True, exist_ok=True)
            try:
                record = BuildRecord(outcome=checked_outcome(self._board.measure(job), job))
            except Hang as hang:
                record = BuildRecord(outcome=hang.as_failure())
            ends = self._context.variant_of(plan).ends
            self._records.append(
                self._checker.with_accuracy(record, job.folder, job.workload.graph, ends)
            )
        return self._records[-1].outcome

    def report(self, trial: optuna.Trial, outcome: Outcome) -> float:
        """Show the sampler all that was measured, and set the goal's limits as constraints.

        Accuracy is known for an outcome that `measure` has returned.

        Returns the objective, or for a failure NaN, which Optuna takes as a failed trial.
        """
        record = next((known for known in self._records if known.outcome is outcome), None)
        job = self._job(self.suggest(trial), self._scratch)
        record = record or BuildRecord(outcome=checked_outcome(outcome, job))
        store = self._sampler.store_of(trial.study)
        goal = resolve_defaults(self._settings.goal, self._space, store.trials())
        value = store.write_record(trial, goal, record)
        return math.nan if value is None else value

    def stop_when_done(self, study: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
        """Stop the study once no plan is worth a build. Pass it to `optimize` as a callback."""
        queued = self._sampler.store_of(study).queued_baselines()
        if not queued and self._sampler.reason_to_stop(study):
            study.stop()

    def close(self) -> None:
        """Release the board, and delete the temporary files."""
        self._resources.close()

    def __enter__(self) -> "Problem":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _job(self, plan: Plan, folder: Path) -> Job:
        return Job(
            workload=self._context.workload_of(plan),
            plan=plan,
            folder=folder,
            seed=next(self._seeds),
        )
