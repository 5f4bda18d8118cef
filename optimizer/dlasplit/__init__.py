"""Find, by measurement, which layers of an ONNX model should run on a Jetson's DLA.

These names are the public interface, with `dlasplit.boards` for a board of your own.
"""

from dlasplit.api.analysis import check, compare, inspect, report, rewrite
from dlasplit.api.plans import measure, plan
from dlasplit.api.studies import export, resume, search, status, validate
from dlasplit.explain.records import Check, Comparison, Inspection, Rewriting
from dlasplit.goal import Goal
from dlasplit.results import (
    Counts,
    Deployment,
    Ending,
    EngineResult,
    FailedTrial,
    Layer,
    NoPlanError,
    Result,
    Summary,
    Trade,
    Validation,
)
from dlasplit_spaces.errors import DlasplitError, InputError, RunError

__all__ = [
    "Check",
    "Comparison",
    "Counts",
    "Deployment",
    "DlasplitError",
    "Ending",
    "EngineResult",
    "FailedTrial",
    "Goal",
    "InputError",
    "Inspection",
    "Layer",
    "NoPlanError",
    "Result",
    "Rewriting",
    "RunError",
    "Summary",
    "Trade",
    "Validation",
    "check",
    "compare",
    "export",
    "inspect",
    "measure",
    "plan",
    "report",
    "resume",
    "rewrite",
    "search",
    "status",
    "validate",
]
