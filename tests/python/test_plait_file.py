import copy
import json
import random
import shutil
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
import safetensors
import safetensors.numpy

from folders import ROOT
from onnx_models import parse
from training_cases import mlp, mlp_data, mlp_weights

VERSION_1 = ROOT / "tests" / "cases" / "plait" / "version_1.plait"
MODELS = sorted((ROOT / "tests" / "cases" / "models").iterdir())

SMALL = parse(
    "float[n, 2] x",
    "[product] p = MatMul(x, w) [clamp] out = Relu(p)",
    weights="float[2, 3] w = {1, 2, 3, 4, 5, 6}",
)
# The importer works the mask out from the stored value of `gate`, whose sign training changes.
GATED = parse(
    "float[n, 1] x",
    "zero = Constant<value = float {0}>() open = Greater(gate, zero) moved = Add(x, gate)"
    "twice = Add(moved, moved) out = Where(open, moved, twice)",
    weights="float[1] gate = {0.1}",
)


def read(path):
    with safetensors.safe_open(path, "numpy") as file:
        graph = json.loads(file.metadata()["plait"])
    return graph, safetensors.numpy.load_file(path)


def pack(graph, tensors):
    text = graph if isinstance(graph, str) else json.dumps(graph)
    return safetensors.numpy.save(tensors, {"plait": text})


def convert(command, model, *flags):
    onnx.save(model, "model.onnx")
    command("convert", "model.onnx", "-o", "model.plait", *flags)
    return read("model.plait")


def bits(model, feed):
    return [(y.dtype, y.shape, y.tobytes()) for y in plait.InferenceSession(model).run(None, feed)]


@pytest.mark.parametrize("folder", MODELS, ids=lambda folder: folder.name)
def test_a_converted_model_has_the_same_graph_and_saves_to_the_same_bytes(command, folder):
    command("convert", folder / "model.onnx", "-o", "first")
    command("convert", folder / "model.onnx", "-o", "second")
    command("convert", "second", "-o", "second")
    assert Path("first").read_bytes() == Path("second").read_bytes()
    for flags in ([], ["--stage", "graph"]):
        before, after = (
            command("show", m, *flags).stdout for m in (folder / "model.onnx", "first")
        )
        assert after == before


def test_every_command_takes_the_file_and_safetensors_opens_it(command):
    model = mlp()
    onnx.helper.set_model_props(model, {"classes": "cat,dog"})
    graph, tensors = convert(command, model)
    for name, weight in mlp_weights().items():
        np.testing.assert_array_equal(tensors[name], weight)
    assert json.loads(command("show", "model.onnx", "--format", "json").stdout) == graph

    feed = {"x": mlp_data()["x"]}
    for saved in ("model.plait", Path("model.plait").read_bytes(), pack(graph, tensors)):
        assert bits(saved, feed) == bits("model.onnx", feed)
    session = plait.InferenceSession("model.plait")
    assert session.get_modelmeta().custom_metadata_map == {"classes": "cat,dog"}
    np.savez("feed.npz", **feed)
    before, after = (
        command("run", f"model.{kind}", "-i", "feed.npz") for kind in ("onnx", "plait")
    )
    assert after.stdout == before.stdout


def test_dim_fixes_a_symbol_and_keeps_the_weights(command):
    graph, _ = convert(command, SMALL, "--dim", "n=5")
    assert graph["outputs"][0]["type"] == {"dtype": "f32", "shape": [5, 3]}
    assert graph["weights"] == [{"name": "w", "tensor": "w", "trainable": True, "uses": 1}]
    assert 'no symbol "m"' in command.refuses("convert", "model.onnx", "-o", "no", "--dim", "m=1")
    assert not Path("no").exists()


@pytest.mark.parametrize(
    "body", ["out = Squeeze(y)", "s = Squeeze(y) out = Transpose<perm = [1, 0]>(s)"]
)
def test_dim_gives_the_graph_that_those_sizes_decide(command, body):
    model = parse("float k, float[n, m, 2] x", f"y = Mul(x, k) {body}")
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    feed = {"k": np.array(2, "f4"), "x": np.arange(6, dtype="f4").reshape(1, 3, 2)}
    graph, _ = convert(command, model, "--dim", "n=1", "m=3")
    assert [port["name"] for port in graph["inputs"]] == ["k", "x"]
    assert bits("model.plait", feed) == bits("model.onnx", feed)
    assert 'no symbol "z"' in command.refuses(
        "convert", "model.onnx", "-o", "no", "--dim", "n=1", "m=3", "z=1"
    )


def test_an_onnx_file_is_not_replaced_but_a_folder_may_have_either(command):
    shutil.copytree(MODELS[0], "case")
    before = Path("case/model.onnx").read_bytes()
    assert "be both" in command.refuses("convert", "case/model.onnx", "-o", "case/model.onnx")
    assert Path("case/model.onnx").read_bytes() == before
    Path("case/model.onnx").rename("case/model.plait")
    command("convert", "case/model.plait", "-o", "case/model.plait")
    assert "1 of 1 passed" in command("check", "case").stdout


def test_tensors_may_have_any_alignment(command):
    convert(command, SMALL)
    whole = Path("model.plait").read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    shifted = (end - 7).to_bytes(8, "little") + whole[8:end] + b" " + whole[end:]
    feed = {"x": np.ones((3, 2), "f4")}
    assert bits(shifted, feed) == bits("model.onnx", feed)


@pytest.mark.parametrize("is_gated", [False, True])
def test_training_goes_as_it_does_for_the_onnx_file(command, is_gated):
    column = np.zeros((8, 1), np.float32)
    data = {"x": column, "y": column - 5} if is_gated else mlp_data()
    graph, _ = convert(command, GATED if is_gated else mlp())
    assert graph["unfolded"] is None
    np.savez("data.npz", **data)
    flags = ["--data", "data.npz", "--label", "y", "--lr", "0.2", "--batch", "4"]
    flags += ["--loss", "mse"] * is_gated
    listed = command("train", "model.onnx", *flags, "--steps", 4, "-o", "out.onnx").stdout
    first = ["--steps", 2, "--checkpoint", "run", "-o", "out.plait"]
    assert command("train", "model.plait", *flags, *first).stdout == listed
    command("train", "out.plait", *flags, "--steps", 4, "--resume", "run", "-o", "out.plait")

    assert read("out.plait")[0]["weights"] == graph["weights"]
    feed = {"x": data["x"]}
    assert bits("out.plait", feed) == bits("out.onnx", feed) != bits("model.onnx", feed)
    command("train", "model.plait", *flags, "--steps", 4, "-o", "written.onnx")
    (written,), (kept,) = (
        plait.InferenceSession(name).run(None, feed) for name in ("written.onnx", "out.onnx")
    )
    np.testing.assert_allclose(written, kept, 1e-5, 1e-6)


def nest(graph, depth, uses):
    """Puts functions that each call the one before `uses` times before the main one."""
    relu, main = graph["functions"]
    call = main["nodes"][-1]
    graph["functions"] = [relu]
    for level in range(depth):
        calls = [call | {"operands": [i]} for i in range(uses)]
        calls = [node | {"attributes": call["attributes"] | {"body": level}} for node in calls]
        graph["functions"].append(relu | {"nodes": [relu["nodes"][0], *calls], "results": [uses]})
    call["attributes"] = call["attributes"] | {"body": depth}
    graph["functions"].append(main)
    graph["main"] = depth + 1


PRODUCT, CLAMP = "functions.1.nodes.2", "functions.1.nodes.3"
EDITS = [
    ("version", 5, "format version 5, but this release of Plait reads only up to 4"),
    ("version", "1", "version: expected an integer, but found a string"),
    ("main", 7, "main: there is no function 7"),
    ("version", 0, "version: expected an integer of 1 or more, but found 0"),
    ("weights.0.uses", -1, "weights[0].uses: a count cannot be negative"),
    ("colour", 1, 'the graph: the field "colour" is unknown'),
    ("inputs", [], "inputs: there are 0, but the main function has 1"),
    ("outputs.0.axes", ["a"], "outputs[0].axes: expected none, or 2 different names"),
    ("symbols.0.highest", -1, "symbols[0].highest: expected an integer of 0 or more"),
    ("weights.0.tensor", "v", 'weights[0].tensor: the file has no tensor "v"'),
    (f"{PRODUCT}.op", "matmul", 'functions[1].nodes[2].op ("product"): the op "matmul" is unknown'),
    (f"{PRODUCT}.attributes", {}, 'attributes ("product"): the field "left_batch" is missing'),
    (f"{PRODUCT}.attributes.compute", "f8", '"f8" is not one of bool, i8'),
    (f"{PRODUCT}.attributes.left_sum", [2**64], 'left_sum[0] ("product"): expected an integer'),
    (f"{PRODUCT}.attributes.left_sum", [5], "there is no axis 5"),
    (f"{PRODUCT}.operands", [0, 3], 'operands[1] ("product"): node 3 is not defined before this'),
    (f"{PRODUCT}.operands", [0, [1, 1]], "node 1 has no result 1"),
    (
        f"{PRODUCT}.types.0.shape",
        ["n", 4],
        "says [f32[n, 4]], but the operands and attributes give",
    ),
    (f"{PRODUCT}.types.0.shape", [2**62, 3], "too large"),
    (f"{PRODUCT}.types.0.shape", ["n + 1"] * 40, "multiply out to too much"),
    (f"{PRODUCT}.types.0.shape.0", "m", 'no symbol has the id "m"'),
    (
        f"{PRODUCT}.types.0.shape.0",
        "n +",
        "expected a number, a symbol or a parenthesis at column 4",
    ),
    (f"{PRODUCT}.types.0.shape.0", "(" * 10**5, "nested more than 200 deep"),
    (f"{PRODUCT}.types.0.shape.0", "*".join(f"(n%{i}+1)" for i in range(2, 99)), "too much"),
    (f"{CLAMP}.attributes.body", 1, "function 1 is not defined before this one"),
    (f"{CLAMP}.attributes.body", None, 'body ("clamp"): expected an integer, but found null'),
    (f"{CLAMP}.attributes.kind", "from_panels", "internal to the compiler"),
    (f"{CLAMP}.attributes.kind", "round_blocks", "internal to the compiler"),
    (f"{CLAMP}.attributes.axes", [2], "the first operand has no axis 2"),
    ("functions.0.results", [9], "functions[0].results[0]: node 9 is not defined"),
    ("functions.1.binders", [1], "functions[1].binders[0]: this node binds no symbol"),
]


def refusal(contents):
    with pytest.raises(plait.Error) as caught:
        plait.InferenceSession(contents)
    return str(caught.value)


def with_edit(graph, path, value):
    graph = place = copy.deepcopy(graph)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        place = place[step]
    place[last] = value
    return graph


def test_an_edit_gets_a_message_that_says_what_is_wrong_and_where(command):
    graph, tensors = convert(command, SMALL)
    for path, value, words in EDITS:
        assert words in refusal(pack(with_edit(graph, path, value), tensors))
    for text, words in [
        (json.dumps(graph)[:-9], "the graph is not valid JSON: parse error at line 1, column"),
        ("[" * 10**6, "the graph is nested too deeply"),
        ('{"version": 1, "version": 1}', 'the key "version" twice'),
    ]:
        assert words in refusal(pack(text, tensors))
    for depth, uses, words in [(500, 1, "nested more than 100 deep"), (60, 2, "is used again")]:
        nested = copy.deepcopy(graph)
        nest(nested, depth, uses)
        assert words in refusal(pack(nested, tensors))

    assert 'the tensor "w" is [f16[2, 3]]' in refusal(pack(graph, {"w": np.zeros((2, 3), "f2")}))
    twins = graph | {"weights": [graph["weights"][0], graph["weights"][0] | {"tensor": "v"}]}
    assert "weights[1].name: another" in refusal(pack(twins, tensors | {"v": np.zeros(1)}))

    graph["symbols"].append(graph["symbols"][0] | {"id": "m", "name": "m"})
    check = {"relation": "equal", "left": "n", "right": "m", "subject": ""}
    unbound = pack(with_edit(graph, "functions.0.checks", [check]), tensors)
    assert 'functions[0].checks[0].right: nothing binds the symbol "m"' in refusal(unbound)


def test_what_a_text_editor_or_a_download_does_to_the_file_is_named(command):
    convert(command, SMALL)
    whole = Path("model.plait").read_bytes()
    stated = int.from_bytes(whole[:8], "little")
    cases = [
        (
            whole.replace(b"clamp", b"x" * size),
            f"has {stated + size - 5} bytes, but the file's first",
        )
        for size in (0, 4, 6, 200)
    ]
    cases += [
        (whole[1:], "not a .plait file: it is corrupt"),
        (whole[:-1], 'truncated: tensor "w"'),
        (b"version https://git-lfs.github.com/spec/v1", "not a .plait file: it is a Git LFS"),
    ]
    for contents, words in cases:
        Path("edited.plait").write_bytes(contents)
        assert words in command.refuses("show", "edited.plait")


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        yield path[1:], value
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from leaves(item, f"{path}.{key}")


def mutations(graph, count, seed=0):
    """Each has one value changed: to another of its kind from the file, or to an awkward one."""
    places = [place for place in leaves(graph) if place[0].startswith(("functions", "symbols"))]
    choose = random.Random(seed).choice
    for _ in range(count):
        path, old = choose(places)
        field = path.rstrip(".0123456789").rpartition(".")[2]
        kin = [value for other, value in places if field in other.split(".")[-3:]]
        awkward = [0, -1, 2**31, 2**62, -(2**63), None, []]
        value = choose([choose(kin), choose(kin), choose(awkward)])
        if value != old:
            yield with_edit(graph, path, value)


def test_any_edit_loads_or_is_refused(command):
    graph, tensors = read(VERSION_1)
    statuses = set()
    for edited in mutations(graph, 60):
        Path("edited").write_bytes(pack(edited, tensors))
        statuses.add(command("show", "edited", "--stage", "graph", status=None).returncode)
    assert statuses == {0, 1}


def test_a_drawing_has_shapes_costs_regions_and_kernels(command):
    model = copy.deepcopy(SMALL)
    model.graph.node[0].name = '<a & "b">\\N'
    onnx.save(model, "model.onnx")
    graph = command("show", "model.onnx", "--format", "dot").stdout
    for words in ["f32[n, 3]", "12*n ops", "w: f32[2, 3]", "&lt;a &amp; &quot;b&quot;&gt;\\\\N"]:
        assert words in graph
    assert (graph.count(" -> "), graph.count("subgraph")) == (3, 0)
    fused = command("show", "model.onnx", "--format", "dot", "--stage", "optimized").stdout
    kernel = fused.partition("subgraph")[2].partition("\n}")[0]
    assert "<b>contract</b>" in kernel
    assert "<b>max</b>" in kernel
    regions = command("show", VERSION_1, "--format", "dot", "--stage", "optimized").stdout
    assert all(f"label=<<b>{name}</b>>" in regions for name in ("then", "else", "body"))


def test_only_graphs_have_other_formats(command):
    command.refuses("show", VERSION_1, "--stage", "loops", "--format", "json", status=2)
    optimized = command("show", VERSION_1, "--stage", "optimized", "--format", "json").stdout
    assert json.loads(optimized)["outputs"] == read(VERSION_1)[0]["outputs"]


def test_converting_never_replaces_the_onnx_file_that_it_reads(command):
    before = parse("float[2] x", "out = Relu(x)").SerializeToString()
    Path("model.onnx").write_bytes(before)
    assert "be both" in command.refuses("convert", "model.onnx", "-o", "model.onnx")
    assert Path("model.onnx").read_bytes() == before
