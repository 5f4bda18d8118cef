"""Making a new study from what the user gives, and running it."""

from dlasplit.goal import warn_of_percentages
from dlasplit.long_steps import long_steps_reported
from dlasplit.options import SearchOptions
from dlasplit.results import Summary
from dlasplit.setup.prepare import prepare_search
from dlasplit.study.database import check_server, open_study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.server import new_server
from dlasplit.study.status import StatusFile, logged_to
from dlasplit.tuner.loop import Tuner
from dlasplit_spaces.errors import InputError

_LONGEST_PARAMETER = 512


def create_study(folder: StudyFolder, options: SearchOptions) -> Summary:
    server = new_server(options.storage, folder.path.absolute().name) if options.storage else None
    with folder.founding(), logged_to(folder.path), long_steps_reported("Searching"):
        warn_of_percentages(vars(options.goal))
        if server:
            check_server(server)
            folder.write_storage(server)
        with prepare_search(options, folder, StatusFile(folder.path)) as context:
            names = [name for variant in context.space.variants for name in variant.parameters]
            if server and max(map(len, names), default=0) > _LONGEST_PARAMETER:
                raise InputError(
                    f"PostgreSQL takes node names of up to {_LONGEST_PARAMETER} characters. "
                    "Shorten this model's, or leave --storage out."
                )
            with open_study(folder, create=True) as study:
                folder.write_space(context.space)
                folder.write_settings(context.settings)
                return Tuner(folder, study, context).run()
