"""Running a deployment's engines together, in the processes that it will be deployed in."""

from dataclasses import replace

from dlasplit_workers.board import DeployedEngine, EngineRun, Failure, Job, JointRun
from dlasplit_workers.machine.protocol import Machine
from dlasplit_workers.trt.plan_json import io_scales
from dlasplit_workers.trt.together import Reply, RunTogether

SHORTEST_S, LONGEST_S = 4.0, 20.0
IDLE_S = 2.0

_FRAMES_OF_SLOWEST = 150


def run_jointly(machine: Machine, run: RunTogether, job: Job) -> JointRun | Failure:
    """Return the figures of a job's deployment. `run` has children perform the task `play`."""
    entries = [_entry(engine) for engine in job.deployment]
    groups = [entries] if job.arrangement == "threads" else [[entry] for entry in entries]
    seconds = max(_FRAMES_OF_SLOWEST / (engine.fps or float("inf")) for engine in job.deployment)
    seconds = min(max(seconds, SHORTEST_S), LONGEST_S)
    idle_watts = machine.mean_watts(IDLE_S)
    requests = [{"engines": group, "seconds": seconds} for group in groups]
    replies, has_started, watts = run(requests, seconds)
    if isinstance(replies, Failure):
        return replies if has_started else replace(replies, kind="load-failed")
    engines = tuple(
        EngineRun(**{**figures, "frames": tuple(map(tuple, figures["frames"]))})
        for reply in replies
        for figures in reply["engines"]
    )
    return JointRun(engines=engines, watts=watts, idle_watts=idle_watts)


def _entry(engine: DeployedEngine) -> Reply:
    return {
        "engine": engine.engine,
        "dla_core": engine.dla_core or 0,
        "scales": io_scales(engine.workload, engine.plan),
        "copies": engine.copies,
        "fps": engine.fps,
    }
