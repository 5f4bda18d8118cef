"""The command `export`, which chooses a trial, writes its bundle and warns of its weak points."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from dlasplit.bundle.contents import engine_warnings, verdict_line, write_bundle
from dlasplit.bundle.destination import drafted
from dlasplit.bundle.loadable import build_loadable
from dlasplit.goal import Goal, constraint_violations
from dlasplit.results import Result, Summary, has_unchecked_int8
from dlasplit.selection.result import result_of
from dlasplit.selection.snapshot import Snapshot
from dlasplit.selection.summary import skipped_baselines
from dlasplit.selection.trade import trade_of
from dlasplit.selection.under_load import misses_deadline
from dlasplit.study.trials import TrialView
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import CUT_ENDS
from dlasplit_spaces.runtimes import IO_SUPPORT, Runtime, check_takes_dla_only
from dlasplit_workers.locks import between_timings

_log = logging.getLogger(__name__)


def export_trial(
    study: Snapshot,
    out: Path,
    number: int | None,
    goal: Goal | None,
    runtime: Runtime | None,
    *,
    may_use_board: bool = True,
) -> Result:
    """Export trial `number`, or else the best under `goal`, or else the study's best.

    Only a loadable for cuDLA needs the board. Without it, the bundle says how to build that.
    """
    if out.resolve() == study.folder.path.resolve():
        raise InputError(f"{out} is the study itself. Give --out another folder.")
    runtime = runtime or study.settings.runtime
    if runtime and number is None:
        study = _restricted_to(study, goal, runtime)
    summary = study.summary(goal)
    if goal:
        _warn_of_skipped_baselines(study, summary)
    trial = study.measured_trial(number, goal)
    number = trial.number
    if runtime and not IO_SUPPORT[runtime].takes(trial.plan.options, trial.plan.rewrites):
        raise InputError(
            f"Trial {number} has {_mismatch(trial, runtime)}. "
            "Leave --trial out for the best plan that it can."
        )
    result = result_of(trial, study.settings)
    trade = trade_of(trial, study.trials, summary.goal, study.settings)
    with drafted(out) as draft, tempfile.TemporaryDirectory(prefix="dlasplit-") as scratch:
        is_built = runtime == "cudla" and may_use_board
        loadable = build_loadable(study, trial, Path(scratch)) if is_built else None
        for warning in engine_warnings(study, trial, result):
            _log.warning("%s", warning)
        with between_timings():
            next_step = write_bundle(
                draft, study, trial, result, trade, summary.goal, runtime, loadable
            )
    if trade:
        level = logging.WARNING if result.dla_subgraphs and not trade.good else logging.INFO
        _log.log(level, "%s", verdict_line(number, trade.message))
    assert trial.figures
    violation = max(constraint_violations(summary.goal, trial.figures).values(), default=0)
    if trial.broken_pins or violation > 0 or misses_deadline(trial, summary.goal):
        _log.warning("Trial %d is outside the study's limits.", number)
    if trial.plan.options.io:
        _log.warning("Its I/O is not the model's own: %s. See plan.json.", _describe_io(trial))
    if study.settings.has_load and not trial.under_load:
        _log.warning("Trial %d has not run under the study's load.", number)
    if study.settings.validation and not trial.validation:
        _log.warning(
            "Trial %d has not run the validation set. `dlasplit validate --trial %d` does that.",
            number,
            number,
        )
    if has_unchecked_int8(result):
        _log.warning(
            "Its accuracy is unchecked. Compare its outputs with FP32's before you deploy."
        )
    if result.timings == 1:
        _log.warning("Trial %d was timed once only, so its latency is less sure.", number)
    if next_step:
        _log.info("%s", next_step)
    return result


def _warn_of_skipped_baselines(study: Snapshot, summary: Summary) -> None:
    """Warn of each baseline that was skipped under the study's goal, and not under this one."""
    needless = skipped_baselines(study.settings, study.space, summary.goal, study.trials)
    for name in summary.skipped_baselines:
        if name not in needless:
            _log.warning(
                "The search skipped %s, which may be better under this goal. "
                "`dlasplit resume --baselines all` builds it.",
                name,
            )


def _restricted_to(study: Snapshot, goal: Goal | None, runtime: Runtime) -> Snapshot:
    """Return the study with only the trials whose engines the runtime can take."""
    support, best = IO_SUPPORT[runtime], study.summary(goal).best
    if (goal or study.settings.goal).is_dla_only:
        check_takes_dla_only(runtime)
    trials = [one for one in study.trials if support.takes(one.plan.options, one.plan.rewrites)]
    if support.needs_dla_only and not any(trial.figures for trial in trials):
        raise InputError(
            f"{runtime} needs a plan that leaves the GPU alone, and this study has measured none. "
            "Search with --dla-only."
        )
    if best and not support.takes(best.options, best.rewrites):
        mismatch = _mismatch(study.measured_trial(best.trial), runtime)
        _log.warning("Passing over trial %d, which has %s.", best.trial, mismatch)
    return replace(study, trials=trials)


def _mismatch(trial: TrialView, runtime: Runtime) -> str:
    """Say what it is about a trial's engine that the runtime cannot take."""
    support, plan = IO_SUPPORT[runtime], trial.plan
    if support.needs_dla_only and not plan.options.dla_only:
        return f"a fallback to the GPU that {runtime} cannot take"
    if CUT_ENDS in plan.rewrites and not support.can_run_ends:
        return f"ends on the host that {runtime} cannot take"
    return f"I/O that {runtime} cannot take: {_describe_io(trial)}"


def _describe_io(trial: TrialView) -> str:
    return ", ".join(f"{port.tensor!r} is {port}" for port in trial.plan.options.io)
