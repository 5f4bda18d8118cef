"""All that a board of your own needs: the protocol, and the records that cross it."""

from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import BuildOptions, Choice, Plan
from dlasplit_workers.board import (
    Board,
    Failure,
    Identity,
    Job,
    Measurement,
    Outcome,
    Probe,
    Row,
    Timing,
    Workload,
)

__all__ = [
    "Board",
    "BuildOptions",
    "Choice",
    "Failure",
    "Graph",
    "Identity",
    "Job",
    "Measurement",
    "Node",
    "Outcome",
    "Plan",
    "Probe",
    "Row",
    "Tensor",
    "Timing",
    "Workload",
]
