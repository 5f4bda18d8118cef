"""Boards that a user might write, to put the driver through what real ones do."""

from dataclasses import replace

from dlasplit_workers.simulator.board import simulated_board


class Scripted:
    """A simulated AGX Orin that notes its jobs, and leaves an engine file for each.

    `twist(job, measurement)` may give another outcome, or raise. `probed` changes the probe.
    """

    def __init__(self, twist=None, *, noise=0.0, refuse_late=(), **probed):
        self.inner = simulated_board("agx-orin", noise=noise, refuse_late=refuse_late)
        self.twist, self.probed = twist, probed
        self.built, self.retimed = [], []

    def probe(self, workload):
        return replace(self.inner.probe(workload), **self.probed)

    def measure(self, job):
        (self.retimed if job.folder.name == "again" else self.built).append(job)
        outcome = self.inner.measure(job)
        if not job.engine:
            (job.folder / "model.engine").write_text(f"engine of {job.folder.name} " * 100)
        return (self.twist and self.twist(job, outcome)) or outcome


def at_latency(measurement, median_ms):
    return replace(measurement, timing=replace(measurement.timing, median_ms=median_ms))


def number_of(job):
    """The trial that a build or a further timing belongs to."""
    return int((job.folder.parent if job.folder.name == "again" else job.folder).name)
