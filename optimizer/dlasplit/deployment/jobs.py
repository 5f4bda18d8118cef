"""The job that asks a board for a joint run, and the log's line about what came of it."""

from dataclasses import replace

from dlasplit.deployment.engines import Slots
from dlasplit.deployment.runs import Run, deployment_of, model_runs
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.tuner.remeasure import job_seed
from dlasplit_spaces.text import count
from dlasplit_workers.board import DeployedEngine, Failure, Job


def joint_job(study: ScenarioSnapshot, slots: Slots, number: int, rate_share: float) -> Job:
    """Return the job of joint run `number`, at a share of the scenario's rates."""
    scenario, deployed = study.scenario.at_rates(rate_share), []
    for engine, core, copies in slots:
        built = study.members[study.member_name(engine)].built(engine.trial or 0)
        deployed.append(
            DeployedEngine(
                workload=built.workload,
                plan=built.plan,
                engine=built.file,
                dla_core=core,
                copies=copies,
                fps=scenario.model(engine.model).fps if scenario.is_paced else None,
            )
        )
    plugins = tuple(dict.fromkeys(name for one in deployed for name in one.workload.plugins))
    smallest = min(deployed, key=lambda one: len(one.workload.graph.nodes))
    return Job(
        workload=replace(smallest.workload, plugins=plugins),
        plan=smallest.plan,
        engine=smallest.engine,
        folder=study.folder.trial(number).absolute(),
        seed=job_seed(scenario.seed, number, -1),
        deployment=tuple(deployed),
        arrangement=scenario.arrangement,
    )


def describe_run(study: ScenarioSnapshot, run: Run) -> str:
    """Return a line about one of the study's joint runs."""
    scenario = study.scenario.at_rates(run.rate_share)
    parts = [f"baseline {name}" for name, baseline in study.baselines.items() if baseline is run]
    parts += [f"at {100 * run.rate_share:g}% of the rates"] if run.rate_share < 1 else []
    parts += ["simulated"] if scenario.probe.identity.simulated else []
    if isinstance(run.outcome, Failure):
        return ", ".join([*parts, f"{run.outcome.kind}: {run.outcome.message}"])
    result = deployment_of(scenario, run)
    parts.append(f"{count(len(run.slots), 'engine')}, GPU {result.gpu_busy:.1%} busy")
    if scenario.objective == "throughput":
        parts.append(f"{result.throughput_fps:,.0f} images a second")
    if scenario.objective == "energy" and result.watts:
        parts.append(f"{result.watts:.2f} W")
    parts += [f"{own.model.name} is late" for own in model_runs(scenario, run) if own.lateness > 1]
    return ", ".join([*parts, *(["best so far"] if study.best is run else [])])
