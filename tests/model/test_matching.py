from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import dlasplit
from dlasplit_spaces.graph.matching import Counterparts
from dlasplit_spaces.zoo.detector import detector
from tests.model.nodes import prepared
from tests.support.boards import Scripted
from tests.support.models import as_default_export, classifier, real_export, resnet18, save


def test_nodes_are_matched_whatever_they_are_called(tmp_path):
    graph = prepared(detector(), tmp_path)

    @given(st.permutations([f"node_{number}" for number in range(len(graph.nodes))]))
    def check(names):
        pairs = zip(graph.nodes, names, strict=True)
        nodes = tuple(replace(node, name=name, module="") for node, name in pairs)
        found = Counterparts(graph, replace(graph, nodes=nodes)).nodes
        assert found == dict(zip(graph.named, names, strict=True))

    check()


def test_an_export_at_another_size_by_another_exporter_is_matched(tmp_path):
    old = prepared(classifier(), tmp_path)
    new = prepared(as_default_export(classifier(size=32, batch=2)), tmp_path)
    assert Counterparts(old, new).nodes == dict(zip(old.named, new.named, strict=True))


def test_the_layers_around_a_new_block_keep_their_counterparts(tmp_path):
    old, new = (prepared(classifier(blocks), tmp_path) for blocks in (2, 3))
    assert Counterparts(old, new).nodes == {name: name for name in old.named}


def test_real_exports_of_pytorchs_two_exporters_are_matched(tmp_path):
    old, new = (
        prepared(real_export(n), tmp_path) for n in ("resnet18", "opset20/resnet18-opset20")
    )
    nodes = Counterparts(old, new).nodes
    assert nodes.keys() == old.named.keys()
    for node in old.nodes:
        if node.op == "Conv":
            assert new.named[nodes[node.name]].inputs[1] == f"{node.module}.weight"


@pytest.mark.slow
def test_a_plan_carries_over_to_an_export_whose_numbers_have_shifted(tmp_path):
    """With a shift of two, most names exist in both files and mean another node in each."""
    old, new = (save(as_default_export(classifier(), n), tmp_path, f"{n}.onnx") for n in (0, 2))
    (tmp_path / "space.yaml").write_text("rewrites: none\nlayers: [{module: block0, device: gpu}]")
    options = {"goal": dlasplit.Goal(min_dla_share=0.3), "timing_only": True}
    first = dlasplit.search(
        old, tmp_path / "a", board=Scripted(), trials=6, space=tmp_path / "space.yaml", **options
    )
    board = Scripted()
    dlasplit.search(
        new, tmp_path / "b", board=board, trials=1, start_from=tmp_path / "a", **options
    )
    asked = board.built[0].plan.layers.values()
    assert list(asked) == [(layer.device, layer.precision) for layer in first.best.layers]
    comparison = dlasplit.compare(tmp_path / "a", tmp_path / "b")
    assert len(comparison.shared_plans) == 1
    assert all(change.delta_ms == pytest.approx(0, abs=1e-6) for change in comparison.layers)


def test_another_network_with_the_same_numbered_names_is_refused(tmp_path):
    old = save(as_default_export(classifier()), tmp_path, "old.onnx")
    new = save(as_default_export(resnet18()), tmp_path, "new.onnx")
    dlasplit.search(old, tmp_path / "a", board="sim:agx-orin", trials=2)
    with pytest.raises(dlasplit.InputError, match="is of another model"):
        dlasplit.search(new, tmp_path / "b", board="sim:agx-orin", start_from=tmp_path / "a")
