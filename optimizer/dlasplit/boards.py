"""The public names that a board of your own needs: the protocol and its records."""

from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import BuildOptions, Choice, Offers, Plan, Port
from dlasplit_workers.board import (
    Board,
    Failure,
    Identity,
    Job,
    Load,
    Measurement,
    Outcome,
    Probe,
    Row,
    Timing,
    UnderLoad,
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
    "Load",
    "Measurement",
    "Node",
    "Offers",
    "Outcome",
    "Plan",
    "Port",
    "Probe",
    "Row",
    "Tensor",
    "Timing",
    "UnderLoad",
    "Workload",
]
