"""Printing the summary of a search for a deployment, and an exported deployment, for people."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table

from dlasplit.cli.terminal import plain
from dlasplit.explain import wording
from dlasplit.explain.deployment_tables import (
    TextTable,
    deployment_notes,
    engines_table,
    shown_deployments,
    totals_table,
)
from dlasplit.results import Deployment, Summary


def print_deployments(screen: Console, summary: Summary, *, with_advice: bool = True) -> None:
    """Print a summary. The advice where nothing keeps the limits is left out if an error has it."""
    screen.print()
    screen.print(plain(wording.source(summary)), style="bold")
    screen.print(f"Goal: {summary.goal}")
    if shown := shown_deployments(summary):
        _print_table(screen, totals_table(shown))
    if own := summary.deployment or summary.closest_deployment:
        screen.print(f"The {next(iter(shown))} deployment, run as {own.arrangement}:")
        _print_table(screen, engines_table(own))
    for note in deployment_notes(summary):
        screen.print(plain(note))
    for failure in summary.failures[-3:]:
        screen.print(plain(f"Joint run {failure.trial}, {failure.kind}: {failure.message}"))
    if with_advice and summary.advice:
        screen.print(plain(f"No deployment keeps every limit. {summary.advice}"))


def print_exported_deployment(screen: Console, deployment: Deployment, out: str) -> None:
    source = "simulated" if deployment.simulated else "measured"
    screen.print(plain(f"Exported joint run {deployment.trial} to {out}. Its {source} figures:"))
    _print_table(screen, engines_table(deployment))


def print_side_by_side(screen: Console, deployments: Mapping[str, Deployment]) -> None:
    _print_table(screen, totals_table(deployments))
    for name, deployment in deployments.items():
        screen.print(f"The engines of {name}:")
        _print_table(screen, engines_table(deployment))


def _print_table(screen: Console, text: TextTable) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for number, head in enumerate(text.heads):
        table.add_column(head, justify="right" if number else "left", overflow="fold")
    for row in text.rows:
        table.add_row(*row, style="bold" if row[0] == "best" else None)
    screen.print(table, soft_wrap=False)
