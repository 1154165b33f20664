"""How tensors are stored, where external data may lie, and what a bad file is told."""

import gzip
import pickle

import numpy as np
import onnx
import plait
import pytest
from onnx import helper, numpy_helper

from onnx_models import assert_same, load, parse, run
from small_models import ALL_DTYPES, dense, varied


def model_of(tensor):
    model = parse("", "out = Identity(w)")
    model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_typed_fields_hold_the_same_values_as_raw_data(dtype):
    values = varied(dtype, (2, 3))
    typed = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(dtype), (2, 3), values)
    assert not typed.raw_data
    for tensor in (typed, numpy_helper.from_array(values, "w")):
        assert_same(run(load(model_of(tensor)), []), [values], 0, 0)


def test_nodes_may_come_in_any_order():
    session = load(parse("float[1] x", "out = Neg(b) b = Add(a, a) a = Abs(x)"))
    assert run(session, [np.array([-2], "f4")])[0] == -4


WEIGHTS = np.arange(4, dtype="f4")


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def external_model(**entries):
    tensor = onnx.TensorProto(name="w", data_type=1, dims=[4], data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return model_of(tensor).SerializeToString()


def test_external_data_may_lie_unaligned_in_a_subfolder(tmp_path):
    write(tmp_path / "data" / "w.bin", b"abc" + WEIGHTS.tobytes() + b"de")
    path = write(tmp_path / "m.onnx", external_model(location="data/w.bin", offset=3, length=16))
    assert_same(run(plait.InferenceSession(path), []), [WEIGHTS])


@pytest.mark.parametrize("blobs", ["models--a--b/blobs", "blobs/12"])
def test_links_into_a_hugging_face_cache_are_followed(tmp_path, blobs):
    folder = tmp_path / "models--a--b" / "snapshots" / "0123" / "onnx"
    link(folder / "w.bin", write(tmp_path / blobs / "data", WEIGHTS.tobytes()))
    stored = write(tmp_path / "blobs" / "34" / "graph", external_model(location="w.bin"))
    assert_same(run(plait.InferenceSession(link(folder / "m.onnx", stored)), []), [WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "link.bin"}, "outside"),
        ({"location": "{root}/model_other/w.bin"}, "outside"),
        ({"location": "../model/w.bin"}, "outside"),
        ({"location": "."}, "directory"),
        ({}, "location"),
        ({"location": "stub.bin", "length": "16"}, "Git LFS pointer"),
        ({"location": "w.bin", "offset": "4"}, "truncated"),
        ({"location": "w.bin", "offset": str(2**64 - 1)}, "truncated"),
        ({"location": "w.bin", "offset": "-1"}, "offset"),
        ({"location": "w.bin", "length": "12"}, "12 bytes"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, cause):
    folder = tmp_path / "model"
    write(folder / "w.bin", WEIGHTS.tobytes())
    write(
        folder / "stub.bin", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 16\n"
    )
    link(folder / "link.bin", write(tmp_path / "model_other" / "w.bin", WEIGHTS.tobytes()))
    model = external_model(**{key: text.format(root=tmp_path) for key, text in entries.items()})
    with pytest.raises(plait.Error, match=f'm.onnx: initializer "w": .*{cause}'):
        plait.InferenceSession(write(folder / "m.onnx", model))


def test_a_model_in_memory_cannot_have_external_data():
    with pytest.raises(plait.Error, match="by path"):
        plait.InferenceSession(external_model(location="w.bin"))


def test_every_truncation_is_called_one():
    whole = dense().SerializeToString()
    for length in range(1, len(whole)):
        with pytest.raises(plait.Error, match="truncated"):
            plait.InferenceSession(whole[:length])


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"PK\x03\x04\x00\x00archive/data.pkl", "zip archive"),
        (pickle.dumps({"weight": [1.0]}, protocol=2), "pickle"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b'\x10\0\0\0\0\0\0\0{"w":{}}        ', "safetensors"),
        (b'{"error": "not found"}\n', "text file"),
        (b"\xef\xbb\xbf\n  <HTML lang='en'>", "HTML"),
    ],
)
def test_another_kind_of_file_is_named(data, kind):
    with pytest.raises(plait.Error, match=kind):
        plait.InferenceSession(data)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out = Relu(ghost)", '"ghost" is not defined'),
        ("out = Relu(x) out = Neg(x)", '"out" is defined twice'),
        ("x = Neg(i) out = Relu(x)", '"x" is defined twice'),
        ("out = Add(x, out)", "cycle"),
        ("y = Relu(x)", "no outputs"),
        ("y = a.b.Odd(x) z = a.b.Relu(y) out = Zap(z)", "Odd .domain a.b.*Relu .*Zap .domain ai"),
        ("out = Add(x)", r'node "out" \(Add\): input 1 is missing'),
        ("out = Relu(x, x)", r"\(Relu\): input 1 is not supported"),
        ("out = Relu<slope = 2>(x)", r'\(Relu\): the attribute "slope" is not supported'),
        ("out, more = Relu(x)", r"\(Relu\): output 1 is not supported"),
        ("out = Softmax<axis = 1.0>(x)", r'\(Softmax\): the attribute "axis" must be an integer'),
        ("out = Softmax<axis = 2>(x)", r"\(Softmax\): axis 2 is out of range"),
        ("out = Concat(x, x)", r'\(Concat\): the attribute "axis" is missing'),
        ("out = Transpose<perm = [0, -2]>(x)", r"\(Transpose\): axis 0 is given twice"),
        ("out = Add(x, i)", r"\(Add\): .*f32.*i64"),
        ("out = Unsqueeze(x, i)", r'\(Unsqueeze\): axes must be constant.*"out" is not stated'),
        ("out = Conv(x, x)", r"\(Conv\): .*rank"),
        ("z = Sub(one, one) out = Slice(x, z, one, z, z)", r"\(Slice\): .*step"),
        ("s = Concat<axis = 0>(huge, huge) out = ConstantOfShape(s)", r"\(ConstantOfShape\)"),
        ("s = Expand(one, huge) out = Reshape(x, s)", r"\(Reshape\): shape must be a short list"),
    ],
)
def test_a_bad_graph_is_refused_with_its_cause(body, message):
    weights = f"int64[1] one = {{1}}, int64[1] huge = {{{2**40}}}"
    with pytest.raises(plait.Error, match=message):
        load(parse("float[2, 3] x, int64[1] i", body, weights=weights))
