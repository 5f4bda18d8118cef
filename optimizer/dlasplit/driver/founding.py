"""Making a new study from what the user gives, and running it."""

from dlasplit.driver.loop import Driver
from dlasplit.driver.staging import Request, set_up
from dlasplit.results import Summary
from dlasplit.study.database import open_study
from dlasplit.study.folder import StudyFolder
from dlasplit_workers.board import Board


def found(folder: StudyFolder, request: Request, own: Board | None) -> Summary:
    with (
        folder.founding(),
        set_up(request, own, folder.model) as (workload, boards, space, settings),
        open_study(folder.database, create=True) as study,
    ):
        folder.write_space(space)
        folder.write_settings(settings)
        return Driver(folder, settings, space, study, workload, boards).run()
