"""Setting the best deployments of two studies side by side, such as those of two power modes."""

from dataclasses import asdict
from pathlib import Path

from dlasplit.deployment.runs import deployment_of
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.explain.records import Comparison, Side
from dlasplit.results import Deployment
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.errors import InputError


def compare_deployments(a: Path, b: Path) -> Comparison:
    """Compare two studies' best deployments. For a study that has none, the closest stands in."""
    sides, setups, notes = [], [], []
    for label, path in ("A", a), ("B", b):
        if not StudyFolder(path).holds_scenario():
            raise InputError(
                f"{path} is no study of a deployment, and the other is. Give two of a kind."
            )
        study = ScenarioSnapshot.of(path)
        if not (run := study.best or study.closest):
            raise InputError(f"{path} has run no deployment yet. Resume it first.")
        if not study.best:
            notes.append(f"No deployment of {label} keeps every limit, so this is its closest.")
        scenario = study.scenario
        sides.append(
            Side(
                source=str(path),
                trial=run.number,
                simulated=scenario.probe.identity.simulated,
                latency_ms=None,
                profile_ms=None,
                dla_subgraphs=sum(slot.engine.subgraphs for slot in run.slots),
                has_best=study.best is not None,
                deployment=deployment_of(scenario, run),
            )
        )
        rates = (f"{one.name} at {one.fps:g}" if one.fps else one.name for one in scenario.models)
        asked = {
            "goal": scenario.goal,
            "arrangement": scenario.arrangement,
            "models": ", ".join(rates),
        }
        setups.append(
            {key: str(value) for key, value in (asdict(scenario.probe.identity) | asked).items()}
        )
    in_a, in_b = setups
    return Comparison(
        a=sides[0],
        b=sides[1],
        identity={key: (in_a[key], in_b[key]) for key in in_a if in_a[key] != in_b[key]},
        slowdown=_slowdown(*(side.deployment for side in sides), is_paced=scenario.is_paced),
        layers=(),
        reformats=(),
        shared_plans=(),
        notes=tuple(notes),
    )


def _slowdown(*pair: Deployment | None, is_paced: bool) -> float | None:
    a, b = filter(None, pair)
    if not is_paced:
        return a.throughput_fps / b.throughput_fps - 1
    old, new = ({one.model: one.latency_p99_ms for one in side.engines} for side in (a, b))
    return max((new[model] / old[model] - 1 for model in old.keys() & new.keys()), default=None)
