"""Short ways to ask a simulated board for a plan."""

from pathlib import Path

from dlasplit_spaces.plan import CHOICE_NAMED, Plan
from dlasplit_workers.board import Job, Workload


def workload_for(graph):
    """A simulated board never opens the model's file."""
    return Workload(graph=graph, model=Path("absent.onnx"), model_sha256="", timing_only=True)


def uniform(workload, choice):
    return Plan(dict.fromkeys(workload.graph.named, CHOICE_NAMED[choice]))


def measure(board, workload, choice, folder, **settings):
    plan = uniform(workload, choice)
    return board.measure(Job(workload=workload, plan=plan, folder=folder, **settings))
