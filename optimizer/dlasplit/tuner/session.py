"""Making a new study from what the user gives, and running it."""

from dlasplit.goal import warn_of_percentages
from dlasplit.long_steps import long_steps_reported
from dlasplit.results import Summary
from dlasplit.setup.prepare import Request, set_up
from dlasplit.study.database import check_server, open_study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.server import Storage
from dlasplit.study.status import Live, logged_to
from dlasplit.tuner.loop import Driver
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board

_LONGEST_PARAMETER = 512


def found(
    folder: StudyFolder, request: Request, own: Board | None, server: Storage | None
) -> Summary:
    with folder.founding(), logged_to(folder.path), long_steps_reported("Searching"):
        warn_of_percentages(request.goal.max_drift, request.goal.max_metric_drop)
        if server:
            check_server(server)
            folder.write_storage(server)
        with set_up(request, own, folder, Live(folder.path)) as stage:
            names = [name for form in stage.space.forms for name in form.parameters]
            if server and max(map(len, names), default=0) > _LONGEST_PARAMETER:
                raise InputError(
                    f"PostgreSQL takes node names of up to {_LONGEST_PARAMETER} characters. "
                    "Shorten this model's, or leave --storage out."
                )
            with open_study(folder, create=True) as study:
                folder.write_space(stage.space)
                folder.write_settings(stage.settings)
                return Driver(folder, study, stage).run()
