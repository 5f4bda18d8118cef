"""The model repository that is exported for Triton."""

import re

import onnx
import pytest
from google.protobuf import text_format

from dlasplit import InputError
from dlasplit_spaces.graph.records import Tensor
from dlasplit_spaces.plan import BuildOptions, Port
from tests.bundle.exporting import ENGINE, MIXED, chain, export_runtime, readme


def config(folder, name="net"):
    return " ".join((folder / name / "config.pbtxt").read_text().split())


def test_the_repository(bundle):
    folder = export_runtime(
        "triton", bundle, options=BuildOptions(io=(Port("images", "fp16", "linear"),))
    )
    assert (folder / "net/1/model.plan").read_bytes() == ENGINE
    assert config(folder) == (
        'name: "net" platform: "tensorrt_plan" max_batch_size: 0 '
        'input { name: "images" data_type: TYPE_FP16 dims: [2, 3, 32, 48] } '
        'output { name: "scores" data_type: TYPE_FP32 dims: [2, 10] } '
        "instance_group { kind: KIND_GPU count: 1 "
        "secondary_devices { kind: KIND_NVDLA device_id: 1 } }"
    )


def test_a_gpu_plan_without_an_engine(bundle):
    folder = export_runtime("triton", bundle, {"stem": "gpu:fp16"}, engine=None)
    assert "NVDLA" not in config(folder)
    assert "mkdir -p triton/net/1 python3 build_engine.py --out triton/net/1/" in readme(folder)


@pytest.mark.parametrize(("tensorrt", "data_type"), [("8.5.2", "INT32"), ("10.3.0", "INT64")])
def test_indices_whose_number_depends_on_the_data(bundle, tensorrt, data_type):
    graph = chain(list(MIXED), last=("kept", Tensor(None, "int64")))
    folder = export_runtime("triton", bundle, graph=graph, tensorrt=tensorrt)
    assert f'output {{ name: "kept" data_type: TYPE_{data_type} }}' in config(folder)


def test_protobuf_reads_a_name_back(bundle):
    name = 'a"b\\n\n} é1 #'
    folder = export_runtime("triton", bundle, graph=chain(list(MIXED), first=(name, Tensor((1,)))))
    field = re.search(r"input {\n(.*)", (folder / "net/config.pbtxt").read_text())[1]
    assert text_format.Parse(field, onnx.ValueInfoProto()).name == name


@pytest.mark.parametrize(("file", "name"), [("my net $(x).onnx", "my_net_x"), ("..onnx", "model")])
def test_the_models_name_is_plain_and_tells_of_timing_only(bundle, file, name):
    folder = export_runtime("triton", bundle, model_name=file, timing_only=True)
    assert config(folder, f"{name}-timing-only").startswith(f'name: "{name}-timing-only"')


def test_a_scalar_is_refused(bundle):
    with pytest.raises(InputError, match="without dimensions, such as 'loss'"):
        export_runtime("triton", bundle, graph=chain(list(MIXED), last=("loss", Tensor(()))))
