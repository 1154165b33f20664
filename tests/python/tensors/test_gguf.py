"""GGUF files, against the `gguf` package."""

import gguf
import numpy as np
import plait as pl
import pytest

from gguf_files import random_blocks, write_gguf

TYPES = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]


@pytest.mark.parametrize("name", TYPES)
def test_each_type_has_the_bits_that_the_gguf_package_gives(tmp_path, name):
    # The larger is loaded in several tasks.
    stored = {"row": random_blocks(name, (256,)), "experts": random_blocks(name, (3, 250, 768))}
    _, tensors = pl.load_gguf(write_gguf(tmp_path / "a.gguf", stored))
    for key, blocks in stored.items():
        assert tensors[key].dtype == pl.float32
        wanted = gguf.dequantize(*blocks)
        np.testing.assert_array_equal(np.asarray(tensors[key]).view("u4"), wanted.view("u4"))


def test_every_other_type_is_kept_as_it_is_or_refused_by_its_name(tmp_path):
    plain = {"F64": "f8", "I8": "i1", "I16": "i2", "I32": "i4", "I64": "i8"}
    for name, dtype in plain.items():
        array = np.arange(-3, 3, dtype=dtype).reshape(2, 3)
        _, tensors = pl.load_gguf(write_gguf(tmp_path / name, {"w": array}))
        np.testing.assert_array_equal(np.asarray(tensors["w"]), array, strict=True)
    for name in ["Q2_K", "Q3_K", "Q8_K", "IQ2_XXS", "IQ4_NL", "IQ4_XS", "TQ1_0", "MXFP4"]:
        kind = gguf.GGMLQuantizationType[name]
        block = np.zeros(gguf.GGML_QUANT_SIZES[kind][1], np.uint8)
        with pytest.raises(pl.Error, match=f'tensor "w": its type is {name}, but'):
            pl.load_gguf(write_gguf(tmp_path / name, {"w": (block, kind)}))


@pytest.mark.parametrize(
    "cut",
    [
        lambda w: w[1:3],
        lambda w: w[:, 8:],
        lambda w: w[..., 32:96],
        lambda w: list(w)[2],
    ],
)
def test_a_slice_stays_narrow(command, tmp_path, cut):
    blocks = random_blocks("Q5_0", (4, 24, 256))
    _, tensors = pl.load_gguf(write_gguf(tmp_path / "a.gguf", {"w": blocks}))
    piece = cut(tensors["w"])
    np.testing.assert_array_equal(np.asarray(piece), cut(gguf.dequantize(*blocks)), strict=True)
    model = pl.trace(lambda x: x @ piece.mT, pl.ones((2, piece.shape[-1])))
    pl.save(tmp_path / "a.plait", model)
    assert "dequantize_weights(" in command("show", tmp_path / "a.plait", "--stage", "graph").stdout


def test_metadata_are_python_values(tmp_path):
    given = {"count": -3, "half": 0.5, "yes": True, "words": ["é", ""], "rows": [[1], [2, 3]]}
    path = write_gguf(tmp_path / "a.gguf", {}, given | {"part": b"a\xc3"})
    metadata, tensors = pl.load_gguf(str(path))
    assert metadata == given | {"general.architecture": "llama", "part": "a\udcc3"}
    assert [type(metadata[key]) for key in given] == [int, float, bool, list, list]
    assert tensors == {}


def test_a_refusal_may_quote_a_name_that_is_not_utf_8(tmp_path):
    path = write_gguf(tmp_path / "a.gguf", {"name": np.zeros(8, "f4")})
    path.write_bytes(path.read_bytes().replace(b"name", b"na\xffe")[:-1])
    with pytest.raises(pl.Error, match=r'a\.gguf: the file is truncated: tensor "na'):
        pl.load_gguf(path)
