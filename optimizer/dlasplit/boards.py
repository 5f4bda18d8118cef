"""The public names that a board of your own needs: the protocol and its records."""

from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import BuildOptions, Choice, Offers, Plan, Port
from dlasplit_workers.board import (
    Board,
    DeployedEngine,
    EngineRun,
    Failure,
    Identity,
    Job,
    JointRun,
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
    "DeployedEngine",
    "EngineRun",
    "Failure",
    "Graph",
    "Identity",
    "Job",
    "JointRun",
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
