"""The HTML page of a scenario's study, which `report` writes."""

from pathlib import Path

from dlasplit.deployment.runs import deployment_of
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.disk import AnyPath
from dlasplit.explain import deployment_tables as tables
from dlasplit.pages.device_timeline import timeline_of
from dlasplit.pages.page import write_page
from dlasplit.results import Summary


def write_scenario_study(path: Path, folder: AnyPath) -> Summary:
    """Write a page with the best deployment beside the baselines, and return the summary."""
    study = ScenarioSnapshot.of(folder)
    scenario, summary = study.scenario, study.summary()
    shown = tables.shown_deployments(summary)
    measured = {str(run.number): deployment_of(scenario, run) for run in study.runs if run.figures}
    every_run = tables.totals_table(measured)
    write_page(
        path,
        "deployment.html",
        scenario=scenario,
        summary=summary,
        totals=tables.totals_table(shown),
        notes=list(tables.deployment_notes(summary)),
        devices=["GPU", *(f"DLA {core}" for core in range(scenario.probe.dla_cores))],
        sections=[
            (
                tables.engines_table(one),
                timeline_of(name, study.all_runs[one.trial]),
            )
            for name, one in shown.items()
        ],
        every_run=tables.TextTable(every_run.heads[1:], [row[1:] for row in every_run.rows]),
    )
    return summary
