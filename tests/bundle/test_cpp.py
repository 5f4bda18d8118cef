"""The C++ loader's packing, compiled and compared with each format's definition in NumPy."""

import ctypes
import shutil
import subprocess
from ctypes import c_float, c_long, c_void_p
from pathlib import Path

import numpy as np
import pytest

from dlasplit_spaces.graph.records import Tensor
from dlasplit_spaces.plan import BuildOptions, Port
from tests.bundle.exporting import IMAGE, MIXED, chain, export_runtime

TYPES = ["float32", "float16", "int8", "uint8", "int32", "int64", "bool"]
NAME = 'in"put\\\n??/ é1 */'


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    compiler = shutil.which("c++")
    if not compiler:
        pytest.skip("There is no C++ compiler")
    folder = export_runtime(
        "cpp",
        tmp_path_factory.mktemp("bundle"),
        graph=chain(list(MIXED), first=(NAME, IMAGE), last=("labels", Tensor((2,), "int8"))),
        options=BuildOptions(io=(Port(NAME, "int8", "chw32"),)),
        scales={NAME: 3e-05},
    )
    source, target = Path(__file__).with_name("layout_probe.cpp"), folder / "probe.so"
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{folder}"]
    subprocess.run([compiler, *flags, source, "-o", target], check=True)
    library = ctypes.CDLL(str(target))
    library.describe.restype, library.scale_of.restype = c_void_p, c_float
    return library


class Layout:
    def __init__(self, library, dtype, shape, strides, axis=-1, lanes=1, scale=1.0):
        self.library, self.dtype, self.shape = library, dtype, shape
        arrays = [(c_long * len(shape))(*numbers) for numbers in (shape, strides)]
        described = TYPES.index(dtype), len(shape), *arrays, axis, lanes, c_float(scale)
        self.handle = c_void_p(library.describe(*described))

    def pack(self, values):
        memory = np.full(self.library.bytes_of(self.handle), 0xAA, np.uint8)
        self.library.pack_into(self.handle, np.array(values, np.float32).ctypes, memory.ctypes)
        return memory.view(self.dtype)

    def unpack(self, memory):
        values = np.empty(self.shape, np.float32)
        self.library.unpack_into(self.handle, memory.ctypes, values.ctypes)
        return values


def padded(array, axis, multiple):
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths)


def in_vectors(array, lanes):
    """From N, C, H, W to N, C / lanes, H, W, lanes."""
    n, _, h, w = array.shape
    return padded(array, 1, lanes).reshape(n, -1, lanes, h, w).transpose(0, 1, 3, 4, 2)


FORMATS = {
    "linear": lambda a: a[..., None],
    "chw16": lambda a: in_vectors(a, 16),
    "chw32": lambda a: in_vectors(a, 32),
    "dla_linear": lambda a: padded(a, 3, 64 // a.itemsize)[..., None],
    "dla_hwc4": lambda a: padded(in_vectors(a, 4), 3, 16 // a.itemsize),
}


@pytest.mark.parametrize(
    ("name", "dtype", "channels"),
    [
        *(("linear", dtype, 5) for dtype in TYPES),
        ("chw16", "float16", 19),
        ("chw32", "int8", 35),
        ("dla_linear", "float16", 5),
        ("dla_linear", "int8", 5),
        ("dla_hwc4", "float16", 3),
        ("dla_hwc4", "int8", 3),
    ],
)
def test_a_format_is_packed_and_unpacked(library, name, dtype, channels):
    stored = np.random.default_rng(0).integers(-100, 100, (2, channels, 3, 7)).astype(dtype)
    memory = np.array(FORMATS[name](stored), order="C")
    lanes, scale = memory.shape[-1], 0.25 if dtype == "int8" else 1
    strides = [int(np.prod(memory.shape[axis + 1 : -1])) for axis in range(4)]
    layout = Layout(library, dtype, stored.shape, strides, 1 if lanes > 1 else -1, lanes, scale)
    assert layout.pack(stored * scale).tobytes() == memory.tobytes()
    assert np.array_equal(layout.unpack(memory), stored * scale)


def test_every_half_and_every_tie_between_two(library):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    unpacked = Layout(library, "float16", halves.shape, [1]).unpack(halves)
    assert np.array_equal(unpacked, halves, equal_nan=True)
    finite = np.append(unpacked[:0x7C00], np.float32(65536))
    ties = (finite[:-1] + finite[1:]) / 2
    values = np.concatenate([unpacked, ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(over="ignore", invalid="ignore"):
        expected = values.astype(np.float16)
    packed = Layout(library, "float16", values.shape, [1]).pack(values)
    assert np.array_equal(packed, expected, equal_nan=True)


def test_int8_rounds_to_even_and_saturates(library):
    packed = Layout(library, "int8", [6], [1], scale=2).pack([1, 3, -5.2, 1e9, -np.inf, np.nan])
    assert packed.tolist() == [0, 2, -3, 127, -128, 0]


def test_a_scalar_and_an_empty_tensor(library):
    assert Layout(library, "int32", [], []).pack(7).tolist() == [7]
    assert Layout(library, "float32", [3, 0], [1, 1]).pack([]).size == 0


def test_the_bundles_header_has_the_core_and_the_scales(library):
    assert library.dla_core() == 1
    assert library.scale_of(NAME.encode()) == pytest.approx(3e-05)
    assert library.scale_of(b"labels") == 1
