"""The rule cases of `doctor --deep`: that they cover the table, and how answers are judged."""

import itertools
from dataclasses import replace

import onnx
import onnx_ir as ir
import pytest

from dlasplit.doctor.cases import rule_cases
from dlasplit.doctor.evaluate_rules import evaluate_rules
from dlasplit.doctor.recording import CaseRecord, LayerAnswer
from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.table import RULES, SUPPORTED
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.model.convert import to_graph

ORIN = Target("orin", (10, 3))
RELEASES = {(8, 2), *(rule.since for rule in RULES), *(rule.before for rule in RULES)}
TARGETS = list(itertools.starmap(Target, itertools.product(("xavier", "orin"), RELEASES)))


@pytest.fixture(scope="module")
def cases():
    return [
        CaseRecord(name=c.name, graph=to_graph(ir.from_proto(c.model)), precision=c.precision)
        for c in rule_cases()
    ]


@pytest.fixture(scope="module")
def reached(cases):
    """The places in the table of the rules that refuse some case, and of those that pass one."""
    refusing, passing = set(), set()
    for case, target in itertools.product(cases, TARGETS):
        for node in case.graph.nodes:
            passed = []
            for place, rule in enumerate(RULES):
                if node.op in rule.ops and rule.applies(target, case.precision):
                    if rule.check(NodeView(case.graph, node)):
                        refusing.add(place)
                        break
                    passed.append(place)
            else:
                passing.update(passed)
    return refusing, passing


def test_the_cases_are_valid_small_models_with_names_of_their_own():
    cases = rule_cases()
    assert len({case.name for case in cases}) == len(cases)
    for case in cases:
        onnx.checker.check_model(case.model, full_check=True)
        assert case.model.ByteSize() < 100_000


def test_every_rule_is_the_reason_why_some_case_is_refused(cases, reached):
    refusing, _ = reached
    # No model reaches the rule on a pool's indices: an earlier rule refuses all integers.
    graph = next(case.graph for case in cases if case.name == "MaxPool with indices")
    pool = NodeView(graph, graph.nodes[0])
    unreached = [rule for index, rule in enumerate(RULES) if index not in refusing]
    reasons = ["MaxPool" in rule.ops and rule.check(pool) for rule in unreached]
    assert reasons in ([], ["the DLA gives no indices"]), unreached


def test_every_rule_that_can_be_met_is_met_by_a_case_that_the_table_accepts(cases, reached):
    _, passing = reached
    accepted = {
        node.op
        for case, target in itertools.product(cases, TARGETS)
        for node in case.graph.nodes
        if node.name not in refusals(case.graph, target, case.precision)
    }
    limits = [
        index
        for index, rule in enumerate(RULES)
        if accepted & set(rule.ops) and not rule.check.__qualname__.startswith("never.")
    ]
    assert len(limits) > 30
    assert [(index, RULES[index].ops) for index in limits if index not in passing] == []
    assert set(SUPPORTED) - accepted <= {"Div", "Pow"}


def test_every_operator_of_the_table_has_a_case(cases):
    tried = {node.op for case in cases for node in case.graph.nodes}
    assert {op for rule in RULES for op in rule.ops} <= tried


def answered_as_the_table_says(case):
    refused = refusals(case.graph, ORIN, case.precision)
    layers = [LayerAnswer(n.name, "ACTIVATION", n.name not in refused) for n in case.graph.nodes]
    # A reshape that the parser puts around a layer does not decide where the node runs.
    return replace(case, layers=(*layers, LayerAnswer(case.graph.nodes[0].name, "SHUFFLE", False)))


def test_a_board_that_agrees_with_the_table_gives_one_finding(cases):
    (finding,) = evaluate_rules([answered_as_the_table_says(case) for case in cases], ORIN)
    assert finding.state == "ok" and f"in {len(cases)} of {len(cases)} cases" in finding.found


def test_each_way_to_disagree_names_its_cases_and_their_reasons(cases):
    changes = {
        "Conv with stride 9": {"layers": (LayerAnswer("Conv", "CONVOLUTION", True),)},
        "Tanh": {"layers": (LayerAnswer("Tanh", "ACTIVATION", False, ("Tanh: Not here.",)),)},
        "Mish": {"layers": None, "error": "No importer."},
    }
    answered = [replace(answered_as_the_table_says(c), **changes.get(c.name, {})) for c in cases]
    summary, accepted, refused, unasked = evaluate_rules(answered, ORIN)
    assert summary.state == "warning" and f"{len(cases) - 3} of {len(cases) - 1}" in summary.found
    assert "Conv with stride 9 (the table: stride 9, the limit is 8)" in accepted.found
    assert "Tanh (TensorRT: Not here.)" in refused.found and "TensorRT refuses" in refused.found
    assert unasked.state == "unknown" and unasked.found.endswith("1 case: Mish")
