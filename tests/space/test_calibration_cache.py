import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlasplit import InputError
from dlasplit_spaces.calibration_cache import format_cache, read_cache, scales_for
from tests.support.models import classifier, workload_of

HEADER = "TRT-8502-EntropyCalibration2"


def read(folder, text, encoding="utf-8"):
    (folder / "calibration.cache").write_bytes(text.encode(encoding))
    return read_cache(folder / "calibration.cache")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_reads_a_cache_as_people_have_it(tmp_path, encoding):
    text = f"{HEADER}\r\nonnx::Conv_1:0: 3F800000\r\nunseen: 0\r\n\r\nhalf: 3f000000"
    assert read(tmp_path, text, encoding) == {"onnx::Conv_1:0": 1, "half": 0.5}


@given(
    st.dictionaries(
        st.from_regex(r"[\w/:.(*\]]+( [\w\[]+)?", fullmatch=True),
        st.floats(2.0**-40, 2.0**40, width=32),
    )
)
def test_what_is_written_reads_back(tmp_path_factory, scales):
    assert read(tmp_path_factory.mktemp("cache"), format_cache(scales, "10.3.0")) == scales


@pytest.mark.parametrize(("version", "number"), [("8.5.2.2", 8502), ("10.3.0", 100300)])
def test_the_header_has_tensorrts_own_version_number(version, number):
    assert format_cache({}, version) == f"TRT-{number}-EntropyCalibration2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("images: 3c010a14", "not a TensorRT calibration cache"),
        (f"{HEADER}\na: 3c010a14\nb: 3c01", "line 3"),
        (f"{HEADER}\na: 7fc00000", "line 2"),
    ],
)
def test_a_broken_cache_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_another_models_cache_is_refused(tmp_path):
    graph = workload_of(classifier(), tmp_path).graph
    scales = {"images": 0.1, **{f"tensor_{n}": 0.1 for n in range(30)}}
    with pytest.raises(InputError, match="was not made for this model"):
        scales_for(graph, scales, tmp_path / "other.cache")
