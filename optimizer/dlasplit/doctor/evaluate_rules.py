"""Comparing the rule table with what `can_run_on_DLA` answered for the rule cases."""

from collections.abc import Iterator, Sequence

from dlasplit.doctor.recording import CaseRecord, LayerAnswer
from dlasplit.doctor.records import PLEASE_REPORT, Finding
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.text import count, first_few

TOPIC = "DLA rules"


def evaluate_rules(cases: Sequence[CaseRecord], dla: Target) -> Iterator[Finding]:
    """Yield one finding for the cases that agree, and one for each kind of disagreement."""
    agreed, too_strict, too_lax, unasked = 0, [], [], []
    for case in cases:
        if case.layers is None and not case.error:
            continue  # the finding on the time budget counts these
        if not (answers := _by_node(case.layers or ())):
            unasked.append(case.name)
            continue
        by_table = refusals(case.graph, dla, case.precision)
        disputed = (
            name for name, refusal in answers.items() if bool(refusal) != (name in by_table)
        )
        node = next(disputed, None)
        if node is None:
            agreed += 1
        elif refusal := answers[node]:
            said = refusal.warnings[0] if refusal.warnings else "no reason given"
            said = said.removeprefix(f"{node}: ")
            too_lax.append(f"{case.name} (TensorRT: {said})")
        else:
            too_strict.append(f"{case.name} (the table: {by_table[node].reason})")
    if asked := agreed + len(too_strict) + len(too_lax):
        yield Finding(
            TOPIC,
            "ok" if agreed == asked else "warning",
            f"TensorRT agrees with the table for {dla} in {agreed} of {count(asked, 'case')}",
            None if agreed == asked else PLEASE_REPORT,
            "A search on this board goes by TensorRT's answers. Without a board, `check`, "
            "`rewrite` and the simulator go by the table.",
        )
    if too_strict:
        yield Finding(
            TOPIC,
            "warning",
            _listed("TensorRT accepts what the table refuses", too_strict),
            "Give `check` and `rewrite` --board local.",
            "A search here may ask the DLA for these layers. The builder can still move one to "
            "the GPU, which the search reads back. The simulator keeps them on the GPU.",
        )
    if too_lax:
        yield Finding(
            TOPIC,
            "warning",
            _listed("TensorRT refuses what the table accepts", too_lax),
            "Give `check` and `rewrite` --board local.",
            "A search here keeps these layers on the GPU, so the simulator promises too much for "
            "a model that has them, and a rewrite into one of them gains nothing.",
        )
    if unasked:
        yield Finding(
            TOPIC,
            "unknown",
            f"TensorRT's parser failed on, or made no layer of, {count(len(unasked), 'case')}: "
            + first_few(unasked, 12),
            meaning="Their rules are unchecked. A model with such a node has to be changed before "
            "this TensorRT can read it, unless the node does nothing.",
        )


def _by_node(layers: Sequence[LayerAnswer]) -> dict[str, LayerAnswer | None]:
    """Return each node's first refused layer, or `None` for a node that is accepted.

    As in a probe, the reshapes that the parser puts around a node do not count.
    """
    refused = {}
    for node in dict.fromkeys(layer.node for layer in layers if layer.node):
        own = [layer for layer in layers if layer.node == node]
        main = [layer for layer in own if layer.kind != "SHUFFLE"] or own
        refused[node] = next((layer for layer in main if not layer.accepted), None)
    return refused


def _listed(heading: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{heading}, in {count(len(lines), 'case')}:", *lines])
