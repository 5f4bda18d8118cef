"""`search`, `check` and `rewrite` each prepare a model for their board's TensorRT."""

import onnx
import pytest

import dlasplit
from dlasplit import Goal, InputError
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder
from dlasplit_workers.board import Identity
from tests.model.nodes import one_node
from tests.support.boards import Scripted
from tests.support.commands import call
from tests.support.models import as_default_export, classifier, gate, save
from tests.support.tensorrt import double_environment


def block():
    net = OnnxBuilder()
    x = net.op("Gelu", net.conv(net.input("x", 1, 8, 16, 16), 8, 3))
    model = net.model(net.conv(net.op("LayerNormalization", x, net.weights(16)), 8, 3))
    model.opset_import[0].version = 20
    return model


def operators(file):
    return {node.op_type for node in onnx.load(file).graph.node}


def axes_of_the_mean(file):
    (mean,) = (node for node in onnx.load(file).graph.node if node.op_type == "ReduceMean")
    assert len(mean.input) == 1
    return onnx.helper.get_node_attr_value(mean, "axes")


@pytest.mark.parametrize("version", ["8.5", "8.6"])
def test_the_gates_mean_stays_over_height_and_width(tmp_path, capfd, version):
    model, board = save(gate(), tmp_path), f"sim:agx-orin@{version}"
    dlasplit.rewrite(model, tmp_path / "out.onnx", board=board, skip=["all"])
    dlasplit.search(model, tmp_path / "study", board=board, trials=2)
    for file in ("out.onnx", "study/model.onnx"):
        assert axes_of_the_mean(tmp_path / file) == [-1, -2]
    checked = call(capfd, "check", model, "--board", board)
    assert "silently misreads: 1 ReduceMean" in checked.out


@pytest.mark.parametrize(
    ("version", "kept"),
    [("8.5", set()), ("8.6", {"LayerNormalization"}), ("10.3", {"LayerNormalization", "Gelu"})],
)
def test_each_release_gets_the_operators_that_it_has(tmp_path, version, kept):
    model, board = save(block(), tmp_path), f"sim:agx-orin@{version}"
    dlasplit.search(model, tmp_path / "study", board=board, trials=2, beside=model)
    checked = dlasplit.rewrite(model, tmp_path / "out.onnx", board=board, skip=["all"]).before
    for file in ("out.onnx", "study/model.onnx", "study/model-beside.onnx"):
        assert operators(tmp_path / file) & {"LayerNormalization", "Gelu"} == kept
    assert any("give --board sim:agx-orin@8.5" in c.message for c in checked.cautions) == bool(kept)


@pytest.mark.slow
def test_a_local_board_is_asked_for_its_release_and_then_builds_the_model(tmp_path, monkeypatch):
    for name, value in double_environment(tmp_path, version="8.5").items():
        monkeypatch.setenv(name, value)
    model, goal = save(block(), tmp_path), Goal(min_dla_share=0)
    assert dlasplit.search(model, tmp_path / "study", goal=goal, trials=1).trials.complete == 1
    assert "Erf" in {layer.op for layer in dlasplit.check(model).layers}


def test_what_cannot_be_lowered_ends_a_search_before_any_build(tmp_path, study):
    board = Scripted()
    with pytest.raises(InputError, match=r"node 'it' \(Det\) it lacks this operator"):
        dlasplit.search(save(one_node("Det", shape=(2, 3, 3)), tmp_path), study, board=board)
    assert not board.built and not study.exists()


def test_a_board_of_another_release_than_the_one_asked_is_refused(tmp_path, study):
    class Swapped(Scripted):
        def probe(self, workload):
            answer = super().probe(workload)
            self.probed = {"identity": Identity(module="AGX Xavier", tensorrt="8.5.2")}
            return answer

    with pytest.raises(InputError, match=r"prepared for .*10\.3.* --module 'TensorRT 8\.5\.2'"):
        dlasplit.search(save(block(), tmp_path), study, board=Swapped())


def test_check_lists_each_nodes_module_and_takes_a_shape_without_a_name(tmp_path, capfd):
    model = save(as_default_export(classifier()), tmp_path)
    ran = call(capfd, "check", model, "--all", "--shape", "1x3x32x32")
    assert "node_Conv_7, in block1" in ran.out and "3.1 kB" in ran.out


def test_a_pad_of_zeros_cuts_no_subgraph(tmp_path):
    net = OnnxBuilder()
    x = net.op("Pad", net.conv(net.input("x", 1, 8, 16, 16), 8, 3), net.constant([0] * 8))
    checked = dlasplit.check(save(net.model(net.conv(x, 8, 3)), tmp_path))
    assert (checked.dla_subgraphs, [layer.op for layer in checked.layers]) == (1, ["Conv"] * 2)
    assert [caution.layers for caution in checked.cautions] == [("/Pad",)]
