"""A study's summary for people."""

from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from dlasplit.cli.terminal import labelled
from dlasplit.explain import wording
from dlasplit.explain.study_notes import TIMING_ONLY, load_table, study_notes, summary_rows
from dlasplit.results import Result, Summary


def print_summary(screen: Console, summary: Summary) -> None:
    if summary.waiting and summary.board.module == wording.UNKNOWN:
        screen.print(labelled("", "", f"Nothing is measured yet. {summary.waiting}"))
        return
    results = summary_rows(summary)
    screen.print()
    screen.print(labelled("", "", wording.source(summary)), style="bold")
    screen.print(f"Goal: {summary.goal}")
    if results:
        screen.print(_table(results), soft_wrap=False)
    if loads := load_table(summary):
        screen.print(labelled("", "", f"{loads.title}:"))
        heads = (head.replace(" ", "\n") for head in loads.heads)
        screen.print(_grid(heads, loads.rows), soft_wrap=False)
    failures = (f"Trial {one.trial}, {one.kind}: {one.message}" for one in summary.failures[-3:])
    for line in (*study_notes(summary), *failures):
        screen.print(labelled("", "", line))


def print_exported(screen: Console, result: Result, out: str) -> None:
    source = "simulated" if result.simulated else "measured"
    screen.print(labelled("", "", f"Exported trial {result.trial} to {out}. Its {source} figures:"))
    screen.print(_table({"exported": result}), soft_wrap=False)
    if result.timing_only:
        screen.print(TIMING_ONLY)


def _table(results: dict[str, Result]) -> Table:
    is_checked = any(result.drift is not None for result in results.values())
    heads = ["trial", "latency ms", "transfer ms", "GPU ms", "DLA share", "subgraphs"]
    if is_checked:
        heads = [*(head.replace(" ", "\n") for head in heads), "drift"]
    rows = {}
    for name, result in results.items():
        times = (result.latency_ms, result.transfer_ms, result.gpu_ms)
        rows[name + "*" * result.timing_only] = [
            str(result.trial),
            *("unknown" if ms is None else f"{ms:.3f}" for ms in times),
            f"{result.dla_share:.1%}",
            str(result.dla_subgraphs),
            *["unknown" if result.drift is None else f"{result.drift:.4f}"] * is_checked,
        ]
    return _grid(heads, rows)


def _grid(heads: Iterable[str], rows: Mapping[str, Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("plan", overflow="fold")
    for head in heads:
        table.add_column(head, justify="right", overflow="fold")
    for name, cells in rows.items():
        table.add_row(name, *cells, style="bold" if name.startswith("best") else None)
    return table
