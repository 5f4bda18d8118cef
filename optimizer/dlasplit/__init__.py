"""Find, by measurement, which layers of an ONNX model should run on a Jetson's DLA.

These names are the public interface, with `dlasplit.boards` for a board of your own.
"""

from dlasplit.api import export, resume, search, status
from dlasplit.goal import Goal
from dlasplit.results import Counts, Ending, FailedTrial, Layer, NoPlanError, Result, Summary, Trade
from dlasplit_spaces.errors import DlasplitError, InputError, RunError

__all__ = [
    "Counts",
    "DlasplitError",
    "Ending",
    "FailedTrial",
    "Goal",
    "InputError",
    "Layer",
    "NoPlanError",
    "Result",
    "RunError",
    "Summary",
    "Trade",
    "export",
    "resume",
    "search",
    "status",
]
