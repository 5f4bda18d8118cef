"""Images in 16-bit files, of which a camera may use 8, 10, 12 or 14 bits."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from dlasplit import InputError
from dlasplit_spaces.graph.records import Graph, Tensor
from dlasplit_spaces.samples.finding import find_samples
from dlasplit_spaces.space.definition import ImageSection

GRAPH = Graph((), {"x": Tensor((1, 4, 6, 3), "float32")}, ("x",), (), 16)
COLOUR = np.random.default_rng(0).integers(0, 256, (4, 6, 3))
GREY = COLOUR[..., 0]


def png(path, pixels):
    """Pillow writes no 16-bit colour. Each row has the filter that subtracts the pixel before."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    pixels = np.atleast_3d(pixels)
    height, width, channels = pixels.shape
    rows = np.diff(pixels.astype(">u2", order="C").view(np.uint8), axis=1, prepend=np.uint8(0))
    header = struct.pack(">IIBBBBB", width, height, 16, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    data = zlib.compress(b"".join(b"\1" + row.tobytes() for row in rows))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
    path.with_suffix(".png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def png_with_alpha(path, pixels):
    png(path, np.dstack([pixels, np.full(pixels.shape[:2], 65535)]))


def tiff(**options):
    return lambda path, pixels: tifffile.imwrite(path.with_suffix(".tif"), pixels, **options)


def netpbm(path, pixels, maxval=65535):
    header = f"P{3 + pixels.ndim} 6 4 {maxval}\n".encode()
    path.with_suffix(".ppm").write_bytes(header + pixels.astype(">u2").tobytes())


def plain_netpbm(path, pixels):
    words = " ".join(map(str, pixels.ravel()))
    path.with_suffix(".ppm").write_text(f"P{pixels.ndim} 6 4 65535\n{words}\n")


def read(folder, **how):
    found = find_samples(GRAPH, [folder], ImageSection(scale=1, **how), folder)
    return [sample.read()["x"][0] for sample in sorted(found.each, key=lambda s: s.name)]


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "save",
    [
        *(png, png_with_alpha, netpbm, plain_netpbm),
        *(tiff(), tiff(byteorder=">", rowsperstrip=1), tiff(compression="zlib", predictor=True)),
    ],
)
def test_the_set_decides_the_depth_so_a_dark_image_stays_dark(tmp_path, caplog, save, pixels):
    for bits in (8, 10, 12, 14, 16):
        caplog.clear()
        for name, shown in ("a", pixels), ("b", pixels), ("dark", pixels // 32):
            save(tmp_path / name, (shown << bits - 8).astype(np.uint16))
        bright, _, dark = read(tmp_path)
        assert (bright == np.atleast_3d(pixels)).all() and (dark == bright // 32).all()
        assert [f"read as {bits}-bit" in text for text in caplog.messages] == [True][: bits < 16]


@pytest.mark.parametrize("pixels", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_maxval_is_believed_even_of_dark_images(tmp_path, caplog, pixels):
    for name in "ab":
        netpbm(tmp_path / name, pixels // 64 * 16, maxval=4095)
    assert np.abs(read(tmp_path)[0] - np.atleast_3d(pixels // 64)).max() <= 1
    assert not caplog.messages


def test_a_space_file_overrules_the_depth_but_cannot_clip(tmp_path, caplog):
    for name in "ab":
        png(tmp_path / name, COLOUR * 4)
    assert (read(tmp_path, bits=12)[0] == COLOUR // 4).all() and not caplog.messages
    with pytest.raises(InputError, match="which takes 10"):
        read(tmp_path, bits=8)


def test_one_image_that_makes_the_others_black_is_named(tmp_path, caplog):
    for name, shift in ("a", 4), ("b", 4), ("odd", 8):
        png(tmp_path / name, GREY << shift)
    Image.new("L", (6, 4), 200).save(tmp_path / "plain.png")
    assert (read(tmp_path)[-1] == 200).all()
    assert "nearly black beside" in caplog.text and "odd.png" in caplog.text
