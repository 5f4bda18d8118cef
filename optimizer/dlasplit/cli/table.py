"""Printing a study's summary and an exported result for people."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from dlasplit.cli.terminal import plain
from dlasplit.explain import wording
from dlasplit.explain.study_notes import (
    BEST_ROW,
    TIMING_ONLY,
    load_table,
    no_plan_note,
    study_notes,
    summary_rows,
)
from dlasplit.figures import FIGURES, Figure, Unit
from dlasplit.results import Result, Summary
from dlasplit.selection.accuracy_notes import validation_sentence

_HEADS = {
    "latency_ms": "latency ms",
    "transfer_ms": "transfer ms",
    "gpu_ms": "GPU ms",
    "dla_share": "DLA share",
    "dla_subgraphs": "subgraphs",
    "drift": "drift",
}
"""The figures that the table shows, each with a head that fits in 80 columns."""

_NUMBER_FORMATS = {
    Unit.MILLISECONDS: ".3f",
    Unit.SHARE: ".1%",
    Unit.COUNT: "d",
    Unit.RELATIVE_ERROR: ".4f",
    Unit.SCORE: ".4f",
}


def print_summary(screen: Console, summary: Summary, *, with_advice: bool = True) -> None:
    """Print a summary. The advice for a study without a plan is left out if an error gives it."""
    if summary.waiting and summary.board.module == wording.UNKNOWN:
        screen.print(plain(f"Nothing is measured yet. {summary.waiting}"))
        return
    results = summary_rows(summary)
    screen.print()
    screen.print(plain(wording.source(summary)), style="bold")
    screen.print(f"Goal: {summary.goal}")
    if results:
        screen.print(results_table(results), soft_wrap=False)
    if loads := load_table(summary):
        screen.print(plain(f"{loads.title}:"))
        heads = (head.replace(" ", "\n") for head in loads.heads)
        screen.print(_grid(heads, loads.rows), soft_wrap=False)
    failures = (
        f"Trial {failure.trial}, {failure.kind}: {failure.message}"
        for failure in summary.failures[-3:]
    )
    for line in (*study_notes(summary), *failures):
        screen.print(plain(line))
    if with_advice and (advice := no_plan_note(summary)):
        screen.print(plain(advice))


def print_exported(screen: Console, result: Result, out: str) -> None:
    source = "simulated" if result.simulated else "measured"
    screen.print(plain(f"Exported trial {result.trial} to {out}. Its {source} figures:"))
    screen.print(results_table({"exported": result}), soft_wrap=False)
    if result.timing_only:
        screen.print(TIMING_ONLY)


def print_validated(screen: Console, result: Result) -> None:
    assert result.validation
    screen.print(f"Trial {result.trial}, {'simulated' if result.simulated else 'measured'}:")
    screen.print(results_table({"validated": result}), soft_wrap=False)
    screen.print(plain(validation_sentence(result.validation)))
    if result.timing_only:
        screen.print(TIMING_ONLY)


def results_table(results: dict[str, Result]) -> Table:
    """Return a table of figures with a row for each result. A star marks a timing-only engine."""
    has_drift = any(result.drift is not None for result in results.values())
    columns = {name: head for name, head in _HEADS.items() if has_drift or name != "drift"}
    heads = ["trial", *columns.values()]
    if has_drift:  # heads of two lines make room for the extra column
        heads = [head.replace(" ", "\n") for head in heads]
    rows = {}
    for name, result in results.items():
        cells = [_cell(FIGURES[column], getattr(result, column)) for column in columns]
        rows[f"{name}*" if result.timing_only else name] = [str(result.trial), *cells]
    return _grid(heads, rows)


def _cell(figure: Figure, value: float | None) -> str:
    return "unknown" if value is None else format(value, _NUMBER_FORMATS[figure.unit])


def _grid(heads: Iterable[str], rows: Mapping[str, Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("plan", overflow="fold")
    for head in heads:
        table.add_column(head, justify="right", overflow="fold")
    for name, cells in rows.items():
        table.add_row(name, *cells, style="bold" if name == BEST_ROW else None)
    return table
