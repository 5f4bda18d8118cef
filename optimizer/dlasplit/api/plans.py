"""The functions that bring a plan of the user's into a study, and that write a study's plan out.

Their heavy imports are inside them, so that `import dlasplit` is quick.
"""

from pathlib import Path

from dlasplit.api.studies import other_boards
from dlasplit.disk import AnyPath, disk_errors, write_whole
from dlasplit.results import Result
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board


def measure(
    study: AnyPath, plan: AnyPath, *, board: str | Board | None = None, cluster: str | None = None
) -> Result:
    """Build one plan into a study, as a trial like any other, and return its result.

    `plan` is a plan file, a bundle, or a file with a trtexec command or an nvinfer config. A plan
    that the study has measured is not built again. `board` and `cluster` hold for this call alone.

    Raises `RunError` if the plan cannot be built.
    """
    from dlasplit.plans.reading import read_plan
    from dlasplit.study.folder import StudyFolder
    from dlasplit.tuner.measuring_session import measure_plan

    folder = StudyFolder(study)
    with disk_errors(folder.path, then=lambda: "measure again"):
        boards = other_boards(folder.read_settings().board_settings, board, None, cluster)
        return measure_plan(folder, read_plan(plan), *boards)


def plan(study: AnyPath, out: AnyPath, *, trial: int | None = None) -> Result:
    """Write the best plan, or that of `trial`, as a short YAML file, and return its result.

    Raises `NoPlanError` if no measured plan keeps the limits.
    """
    from dlasplit.plans.plan_file import is_replaceable
    from dlasplit.plans.writing import plan_file_text
    from dlasplit.selection.result import result_of
    from dlasplit.selection.snapshot import Snapshot
    from dlasplit.study.folder import StudyFolder

    path = Path(out).expanduser()
    if path.exists() and not is_replaceable(path):
        raise InputError(f"The plan would overwrite {path}, which is no plan file. Name another.")
    with disk_errors(path, then=lambda: "try again"):
        snapshot = Snapshot.of(StudyFolder(study))
        chosen = snapshot.measured_trial(trial)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, plan_file_text(chosen.plan, snapshot.space.variant_of(chosen.plan).graph))
    return result_of(chosen, snapshot.settings)
