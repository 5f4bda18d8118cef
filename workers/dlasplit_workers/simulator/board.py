"""A simulated Jetson behind the board protocol. It shows only what a real board shows."""

import math
import os
import threading
from collections import Counter, deque
from collections.abc import Collection
from typing import get_args

from dlasplit_spaces.dla.targets import Target, Version
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.plan import IoFormat, Offers
from dlasplit_spaces.text import first_few
from dlasplit_workers.board import (
    LOG_FILE,
    Failure,
    Identity,
    Job,
    JointRun,
    Measurement,
    Outcome,
    Probe,
    Workload,
)
from dlasplit_workers.simulator.costs import Costs
from dlasplit_workers.simulator.load import under_load
from dlasplit_workers.simulator.modules import MODULES, RELEASES, Module
from dlasplit_workers.simulator.placement import Placer
from dlasplit_workers.simulator.queues import Source
from dlasplit_workers.simulator.timing import time_engine

BUILD_SECONDS_VARIABLE = "DLASPLIT_SIM_BUILD_SECONDS"

_WORKLOADS_KEPT = 32


class SimulatedBoard:
    """A simulated Jetson module with one release of TensorRT, by default the latest checked.

    `noise` is the relative spread of a timing, `build_s` the real seconds that a build takes, and
    `refuse_late` names nodes that pass the probe and are moved to the GPU all the same.
    """

    def __init__(
        self,
        module: Module,
        tensorrt: Version | None = None,
        *,
        noise: float = 0.01,
        build_s: float = 0,
        refuse_late: Collection[str] = (),
    ) -> None:
        self.target = Target(module.chip, tensorrt or module.default_version)
        self.identity = Identity(
            module=module.name_under(self.target.tensorrt),
            tensorrt=RELEASES[self.target.tensorrt],
            power_mode="MAXN",
            simulated=True,
        )
        self._speeds, self.power = module.speeds, module.power
        self._noise = noise
        self._build_s = build_s
        self._refuse_late = refuse_late
        self._closed = threading.Event()
        self._recent: deque[tuple[Workload, Costs]] = deque(maxlen=_WORKLOADS_KEPT)

    def probe(self, workload: Workload) -> Probe:
        refusals = self.costs(workload).refusals
        return Probe(
            identity=self.identity,
            dla_cores=2,
            refusals={name: refusal.reason for name, refusal in refusals.items()},
            chip=self.target.chip,
            max_subgraphs=self.target.max_subgraphs,
            clocks_locked=True,
            offers=Offers(
                io_formats=get_args(IoFormat),
                sparse_weights=self.target.chip == "orin",
                adjust_for_dla=(True, False) if self.target.typing == "strong" else (),
            ),
            typing=self.target.typing,
            runs_loads=True,
            runs_inputs=True,
            runs_deployments=True,
            reads_power=True,
        )

    def measure(self, job: Job) -> Outcome:
        is_rerun = job.engine or job.deployment
        build_s = 0 if is_rerun or job.inputs else self._build_s
        limit_s = job.workload.max_build_s or job.workload.build_timeout_s
        if self._closed.wait(min(build_s, limit_s)):
            raise RunError(f"The {self.identity} was closed before its build ended.")
        if build_s > limit_s:
            message = f"The simulated build took over {limit_s:g} s."
            self._log(job, message)
            return Failure("timed-out", message)
        engine = self.costs(job.workload).engine(job.plan)
        on_gpu = tuple(name for name, one in engine.placement.items() if one.device == "gpu")
        if job.plan.options.dla_only and on_gpu:
            message = f"The DLA refuses {first_few(on_gpu)}, and the build may not fall back."
            self._log(job, message)
            return Failure("build-failed", message, on_gpu)
        timing, profile = time_engine(engine, self._speeds, self._noise, job.seed)
        if job.inputs or (job.workload.samples and not is_rerun):
            from dlasplit_workers.simulator.outputs import write_outputs

            write_outputs(job, engine.placement, self.target.typing)
        joint_run = self._run_jointly(job) if job.deployment else None
        if isinstance(joint_run, Failure):
            self._log(job, joint_run.message)
            return joint_run
        self._log(
            job,
            f"DLA subgraphs: {len(engine.subgraphs)}",
            f"Simulated latency: {timing.median_ms:.4f} ms",
        )
        return Measurement(
            timing=timing,
            placement=engine.placement,
            subgraphs=engine.subgraphs,
            profile=profile,
            build_s=build_s,
            clocks_locked=True,
            under_load=under_load(engine, self._speeds, job.load) if job.load else None,
            joint_run=joint_run,
        )

    def close(self) -> None:
        self._closed.set()

    def costs(self, workload: Workload) -> Costs:
        """Return the noise-free costs, for benchmarks and tests. This is not in the protocol."""
        # A graph has no hash, and one that came through Ray is a new but equal object each time.
        for known, costs in self._recent:
            if known is workload or known == workload:
                return costs
        calibrated = None if workload.timing_only else workload.scales
        placer = Placer(workload.graph, self.target, calibrated, self._refuse_late)
        costs = Costs(placer, self._speeds)
        self._recent.appendleft((workload, costs))
        return costs

    def _run_jointly(self, job: Job) -> JointRun | Failure:
        from dlasplit_workers.simulator.joint_run import run_jointly, stretches_of

        sources, loadables = [], Counter[int]()
        for each in job.deployment:
            engine, core = self.costs(each.workload).engine(each.plan), each.dla_core or 0
            sources.append(
                Source(stretches_of(engine, self._speeds), 0, core, each.copies, each.fps)
            )
            loadables[core] += each.copies * len(engine.subgraphs)
        core, most = loadables.most_common(1)[0]
        if most > (limit := self.target.max_subgraphs):
            return Failure("load-failed", f"DLA core {core} takes {limit} loadables, not {most}.")
        return run_jointly(sources, job.arrangement, self.power, self._noise, job.seed)

    def _log(self, job: Job, *lines: str) -> None:
        heading = f"This is a {self.identity}. No engine was built, and nothing was timed."
        (job.folder / LOG_FILE).write_text("\n".join((heading, *lines, "")))


def simulated_board(
    name: str,
    *,
    noise: float = 0.01,
    build_s: float | None = None,
    refuse_late: Collection[str] = (),
) -> SimulatedBoard:
    """Return the board that a name such as `agx-orin` or `agx-orin@8.5` stands for."""
    key, at_sign, wanted = name.partition("@")
    if key not in MODULES:
        valid = ", ".join(f"sim:{known}" for known in MODULES)
        raise InputError(f"There is no simulated board {key!r}. Use one of {valid}.")
    module = MODULES[key]
    versions = {f"{major}.{minor}": (major, minor) for major, minor in module.versions}
    if at_sign and wanted not in versions:
        valid = " or ".join(f"sim:{key}@{version}" for version in versions)
        raise InputError(f"sim:{key} has no TensorRT {wanted!r}. Use {valid}.")
    if build_s is None:
        build_s = _build_seconds()
    return SimulatedBoard(
        module, versions.get(wanted), noise=noise, build_s=build_s, refuse_late=refuse_late
    )


def _build_seconds() -> float:
    text = os.environ.get(BUILD_SECONDS_VARIABLE) or "0"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise InputError(f"{BUILD_SECONDS_VARIABLE} is {text!r}. Set it to seconds, such as 0.5.")
    return seconds
