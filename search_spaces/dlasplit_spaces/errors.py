"""The errors that a user is meant to see. Each message names the cause and the next step."""


class DlasplitError(Exception):
    """The base of every error that dlasplit raises on purpose."""


class InputError(DlasplitError):
    """A file, flag or argument cannot be used as given."""


class RunError(DlasplitError):
    """The input was valid, but a board, the disk or the cluster failed."""


class Outage(RunError):
    """A resource is unreachable or full for now. The same run may well succeed later."""
