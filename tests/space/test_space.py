import pytest

from dlasplit import InputError
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.build import Restrictions, build_space
from dlasplit_spaces.space.file import load_definition
from tests.support.models import classifier, workload_of

POOL = "/head/GlobalAveragePool"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return workload_of(classifier(blocks=1), tmp_path_factory.mktemp("graph")).graph


@pytest.fixture
def space_of(graph, tmp_path):
    def make(text="version: 1", *, preset=None, encoding="utf-8", ranged=graph.tensors):
        (tmp_path / "space.yaml").write_bytes(text.encode(encoding))
        allowed = Restrictions(
            refusals={POOL: "it is a mean"},
            precisions=("fp32", "fp16", "int8"),
            max_subgraphs=16,
            ranged=ranged,
        )
        return build_space(graph, load_definition(preset or tmp_path / "space.yaml"), allowed)

    return make


def choices(space, node):
    return next({str(c) for c in group.choices} for group in space.groups if node in group.nodes)


def test_a_convolution_is_grouped_with_its_sum_and_activation(space_of):
    assert [group.nodes for group in space_of().groups][:3] == [
        ("/stem/Conv", "/stem/Relu"),
        ("/block0/Conv", "/block0/Relu"),
        ("/block0/Conv_1", "/block0/Add", "/block0/Relu_1"),
    ]


def test_the_per_layer_preset_gives_each_node_a_choice(space_of, graph):
    assert list(space_of(preset="per-layer").parameters) == list(graph.named)


def test_fp32_is_for_the_gpu_and_a_refused_node_stays_there(space_of):
    space = space_of(preset="full")
    assert choices(space, POOL) == {"gpu:fp32", "gpu:fp16", "gpu:int8"}
    assert choices(space, "/stem/Conv") == choices(space, POOL) | {"dla:fp16", "dla:int8"}


def test_int8_needs_a_range_for_each_tensor_that_a_node_touches(space_of, graph):
    assert space_of(ranged=()).precisions == ("fp16",)
    space = space_of(ranged=graph.tensors.keys() - {"images"})
    assert choices(space, "/stem/Conv") == {"gpu:fp16", "dla:fp16"}
    assert "dla:int8" in choices(space, "/block0/Conv")
    with pytest.raises(InputError, match="--calib"):
        space_of(preset="int8", ranged=())


RULES = """\
# The first layer stays precise.
layers:
  - match: "/block0/*"
    device: dla
  - op: Conv
    precision: fp16
  - match: /block0/Conv_1
    device: gpu
"""


def test_rules_limit_by_name_and_operator_and_the_later_wins(space_of):
    space = space_of(RULES)
    assert choices(space, "/stem/Conv") == {"gpu:fp16", "dla:fp16"}
    assert choices(space, "/block0/Conv") == {"dla:fp16"}
    assert choices(space, "/block0/Conv_1") == {"gpu:fp16"}
    assert choices(space, "/block0/Add") == {"dla:fp16", "dla:int8"}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RULES.replace("\n", "\r\n"), "utf-8-sig"),
        (RULES, "utf-16"),
        (RULES.replace("  ", "\t"), "utf-8"),
        (RULES.replace("  ", "\xa0\xa0").replace('"/block0/*"', "\u201c/block0/*\u201d"), "utf-8"),
        (
            RULES.replace("fp16", "FP16").replace("dla", "[DLA]").replace("Conv\n", "conv\n"),
            "ascii",
        ),
        (f"---\nversion: 1\n# caf\xe9\n{RULES}build:\n", "cp1252"),
        (f"```yaml\ngrouping: Fused\n{RULES}```\n", "utf-8"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(space_of, text, encoding):
    assert space_of(text, encoding=encoding).groups == space_of(RULES).groups


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("precision: [fp16]", "line 1: unknown key 'precision'. Did you mean 'precisions'"),
        ("layers:\n  - match: x\n    devcie: gpu", "line 3: unknown key 'devcie'.*'device'"),
        ("precisions: [fp61]", "cannot be 'fp61'.*Did you mean 'fp16'"),
        ("layers:\n  - match: *Conv\n    device: gpu", "line 2: .*Put quotes"),
        ("grouping: layer\ngrouping: fused", "line 2: 'grouping' is given twice"),
        ("layers:\n  - match: Conv\n    device: gpu", r"matches no layer.*try '\*Conv\*'"),
        ("layers:\n  - op: Softmax\n    device: gpu", "no layer is a 'Softmax'"),
        ("layers:\n  - match: '*'", "say what the layers may use"),
        (f"layers:\n  - match: {POOL}\n    device: dla", r"the DLA refuses it \(it is a mean\)"),
        ("layers:\n  - {op: Conv, device: dla, precision: fp32}", "the DLA has no FP32"),
        ("version: 2", "version cannot be '2'"),
        ("# nothing yet\n", "has no settings"),
        ("- a list", "expected `key: value` lines"),
    ],
)
def test_a_mistake_is_named_with_its_cure(space_of, text, message):
    with pytest.raises(InputError, match=message):
        space_of(text)


def test_a_misspelt_preset_is_not_taken_for_a_missing_file():
    with pytest.raises(InputError, match="Did you mean 'per-layer'"):
        load_definition("per-lair")


def test_a_pin_is_kept_by_more_precision_but_not_by_less(space_of, graph):
    space = space_of("layers: [{match: /stem/Conv, precision: fp16}]")
    assert not space.broken_pins(dict.fromkeys(graph.named, Choice("gpu", "fp32")))
    assert space.broken_pins(dict.fromkeys(graph.named, Choice("gpu", "int8"))) == ["/stem/Conv"]
