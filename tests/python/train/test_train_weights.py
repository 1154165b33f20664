"""Which weights `plait train` changes, and how they hang together."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper

from small_models import with_onnxruntime
from small_transformer import (
    CONSTANTS,
    HEAD,
    LEARNED,
    STORED,
    save_transformer,
    transformer_loss,
)
from training_runs import (
    CHECKPOINTS,
    assert_weights,
    changed,
    descend,
    losses,
    normal,
    save,
    train,
    weights_of,
)

ONE_STEP = "--optimizer sgd --lr 0.5 --batch 6 --steps 1 --device reference"
REGRESSION = f"{ONE_STEP} --loss mse"
# What the release that wrote version 1 checkpoints made of the transformer.
MERGED_PLAIT = CHECKPOINTS / "transformer_merged.plait"


def listed(output):
    """The remark on each trained weight, and that on each that is left alone."""
    trained, _, left_alone = output.partition("Left alone")
    line = re.compile(r"^  (\S+) +\S+\[.*\](?:  \((.*)\))?$", re.MULTILINE)
    return dict(line.findall(trained)), dict(line.findall(left_alone))


def lists_of_both_formats(command, flags):
    command("convert", "model.onnx", "-o", "model.plait")
    output = command(*train(flags)).stdout
    assert command(*train(f"{flags} -o out.plait", "model.plait")).stdout == output
    return listed(output)


@pytest.mark.parametrize(
    ("model", "output"),
    [("model.onnx", "out.onnx"), ("model.onnx", "out.plait"), ("model.plait", "out.plait")],
)
def test_an_exported_transformer_trains_as_its_module_would(command, model, output):
    save_transformer()
    command("convert", "model.onnx", "-o", "model.plait")
    trained, left_alone = listed(command(*train(f"{ONE_STEP} -o {output}", model)).stdout)
    assert trained == dict.fromkeys(LEARNED, "") | {HEAD: "tied to embed.weight"}
    assert left_alone == {"attention.scale": "attention's scale", "attention.mask": "a mask"}
    expected = descend(transformer_loss, LEARNED, 0.5)
    assert_weights(expected | {name: STORED[name] for name in CONSTANTS}, output)
    tuned = weights_of(output)
    np.testing.assert_array_equal(tuned[HEAD], tuned["embed.weight"].T)

    command(*train(f"{ONE_STEP} -o again.plait", output))
    np.testing.assert_allclose(losses(), [transformer_loss(expected)], rtol=1e-5)


def test_a_plait_file_with_merged_weights_trains_as_its_onnx_file(command):
    save_transformer()
    flags = "--lr 0.05 --device reference"
    command(*train(f"{flags} --steps 4 --log expected"))
    command(*train(f"{flags} --steps 2 --checkpoint saved -o out.plait", MERGED_PLAIT))
    command(*train(f"{flags} --steps 4 --resume saved -o out.plait", "out.plait"))
    np.testing.assert_allclose(losses(), losses("expected"), rtol=1e-6)


@pytest.mark.parametrize("version", [3, 8])
def test_the_output_with_split_weights_is_a_valid_model(command, version):
    nodes = "alias = Identity(w) again = Identity(alias) a = Mul(x, w) b = Add(a, alias)"
    nodes += " c = Mul(b, again) out = Sub(c, again)"
    x = normal(6, 3)
    save("float[n, 3] x", nodes, {"w": [1, 1, 1]}, opset=8, x=x, y=normal(6, 3, seed=1))
    model = onnx.load("model.onnx")
    model.ir_version = version
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [3]))
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    onnx.save(model, "model.onnx", save_as_external_data=True, size_threshold=0)
    command(*train(f"{REGRESSION} -o model.onnx"))
    onnx.checker.check_model("model.onnx", full_check=True)
    w = weights_of("model.onnx")
    assert len({tuple(value) for value in w.values()}) == 4
    (found,) = with_onnxruntime(onnx.load("model.onnx"), {"x": x})
    expected = (x * w["w"] + w["alias"]) * w["again"] - w["out.w"]
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("body", "value", "copies"),
    [
        ("a = Mul(x, w) out = Add(a, w)", [1, 1], 2),
        ("a = PRelu(x, w) b = Neg(a) out = PRelu(b, w)", [0.25], 2),
        ("both = Concat<axis = 0>(w, w) out = Add(x, both)", [0], 2),
        ("a = Mul(x, w) out = Add(a, w)", [1, 2], 1),
        ("a = Mul(x, w) out = Add(a, w)", [0.7318], 1),
        ("size = ReduceL2(w) unit = Div(w, size) out = Add(x, unit)", [1, 1], 1),
        ("open = Greater(x, w) a = Add(x, w) out = Where(open, x, a)", [1, 1], 1),
    ],
)
def test_only_fresh_weights_of_different_layers_are_split(command, body, value, copies):
    save("float[n, 2] x", body, {"w": value}, x=normal(6, 2), y=normal(6, 2, seed=1))
    trained, _ = lists_of_both_formats(command, REGRESSION)
    assert len(trained) == len(weights_of("out.onnx")) == copies


def test_a_fresh_batch_norm_trains_its_scale_and_not_its_statistics(command):
    x, y = normal(6, 2), normal(6, 2, seed=1)
    body = "out = BatchNormalization(x, ones, zeros, zeros, ones)"
    save("float[n, 2] x", body, {"ones": [1, 1], "zeros": [0, 0]}, x=x, y=y)
    lists_of_both_formats(command, REGRESSION)
    expected = descend(
        lambda w: np.mean((x / np.sqrt(1 + 1e-5) * w["ones"] + w["zeros"] - y) ** 2),
        weights_of("model.onnx"),
        0.5,
    )
    assert_weights(expected | {"ones_2": [1, 1], "zeros_2": [0, 0]})
    assert onnx.load("out.onnx").graph.node[0].input[1:] == ["ones", "zeros", "zeros_2", "ones_2"]


MATRIX = normal(3, 3)


@pytest.mark.parametrize(
    ("first", "second", "is_tied"),
    [
        (MATRIX, MATRIX, True),
        (MATRIX, MATRIX.T, True),
        (MATRIX, MATRIX.T + np.diag(np.array([0, 0, 1e-6], "f4")), False),
        (np.ones((3, 3), "f4"), np.ones((3, 3), "f4"), False),
    ],
)
def test_equal_and_transposed_matrices_are_tied(command, first, second, is_tied):
    body = "h = MatMul(x, a) out = MatMul(h, b)"
    save("float[n, 3] x", body, {"a": first, "b": second}, x=normal(6, 3), y=normal(6, 3, seed=1))
    trained, _ = lists_of_both_formats(command, REGRESSION)
    assert (trained["b"] == "tied to a") == is_tied
    a, b = weights_of("out.onnx").values()
    assert np.array_equal(a if second is MATRIX else a.T, b) == is_tied


LOWER = np.tril(np.ones((4, 4), "f4"))
DISTANCES = np.abs(np.arange(4, dtype="f4") - np.arange(4, dtype="f4")[:, None])
MASKS = {
    "infinite": ("Add", np.where(LOWER, 0, -np.inf), True),
    "lowest": ("Add", (1 - LOWER) * np.finfo("f4").min, True),
    "padding": ("Add", [0, 0, 0, -1e4], True),
    "subtracted": ("Sub", (1 - LOWER) * 1e4, True),
    "triangle": ("Mul", LOWER[None], True),
    "strict triangle": ("Mul", 1 - LOWER, True),
    "band": ("Mul", DISTANCES < 2, True),
    "outside a band": ("Mul", DISTANCES >= 2, True),
    "diagonal": ("Mul", np.eye(4), True),
    "identity layer": ("MatMul", np.eye(4), False),
    "fresh bias": ("Add", np.zeros((4, 4)), False),
    "bias by distance": ("Add", -DISTANCES, False),
    "bias with a mask": ("Add", np.where(LOWER, -DISTANCES, -1e4), False),
    "mild": ("Add", (1 - LOWER) * -9999, False),
    "large": ("Add", np.eye(4) * 1e4, False),
    "checks": ("Mul", DISTANCES % 2, False),
}


def save_attention(scores, weights, after="out = MatMul(p, x)"):
    body = f"q = MatMul(x, w) k = Transpose<perm = [0, 2, 1]>(x) {scores} p = Softmax(s) {after}"
    data = {"x": normal(6, 4, 4), "y": normal(6, 4, 4, seed=1)}
    save("float[n, 4, 4] x", body, {"w": normal(4, 4) / 4} | weights, **data)


@pytest.mark.parametrize(("op", "value", "is_mask"), MASKS.values(), ids=MASKS)
def test_masks_are_left_alone_and_position_biases_train(command, op, value, is_mask):
    save_attention(f"r = MatMul(q, k) s = {op}(r, m)", {"m": np.array(value, "f4")})
    trained, left_alone = lists_of_both_formats(command, f"{REGRESSION} --weight-decay 0.1")
    assert (left_alone, "m" in trained) == (({"m": "a mask"}, False) if is_mask else ({}, True))
    assert ("m" in changed()) != is_mask


@pytest.mark.parametrize(
    ("scores", "after", "is_scale"),
    [
        ("r = MatMul(q, k) s = Div(r, c)", "out = MatMul(p, x)", True),
        ("a = Mul(q, c) b = Mul(c, k) s = MatMul(a, b)", "out = MatMul(p, x)", True),
        ("r = MatMul(q, k) d = Sqrt(c) t = Div(r, d) s = Add(t, x)", "out = MatMul(p, x)", True),
        (
            "two = Constant<value_float = 2.0>() a = Mul(q, c) b = Div(a, two) s = MatMul(b, k)",
            "out = MatMul(p, x)",
            True,
        ),
        (
            "a = Mul(q, c) low, high = Split<axis = 2, num_outputs = 2>(a) flipped = Neg(high) "
            "turned = Concat<axis = 2>(flipped, low) cos = Cos(x) sin = Sin(x) u = Mul(a, cos) "
            "v = Mul(turned, sin) rotated = Add(u, v) s = MatMul(rotated, k)",
            "out = MatMul(p, x)",
            True,
        ),
        ("a = Mul(q, c) gated = Add(x, a) s = MatMul(gated, k)", "out = MatMul(p, x)", False),
        ("r = MatMul(q, k) s = Mul(r, c)", "out = Identity(p)", False),
        ("s = Mul(q, c)", "out = MatMul(p, x)", False),
        ("r = MatMul(q, k) gated = Mul(x, c) s = Add(r, gated)", "out = MatMul(p, x)", False),
        ("a = PRelu(q, c) s = MatMul(a, k)", "out = MatMul(p, x)", False),
        ("s = MatMul(q, k)", "o = MatMul(p, x) out = Add(o, c)", False),
    ],
)
def test_of_one_element_only_attentions_scale_is_left_alone(command, scores, after, is_scale):
    save_attention(scores, {"c": [0.5]}, after)
    _, left_alone = lists_of_both_formats(command, REGRESSION)
    assert left_alone == ({"c": "attention's scale"} if is_scale else {})
    assert changed() == ({"w"} if is_scale else {"w", "c"})
    assert len(weights_of("out.onnx")) == 2


@pytest.mark.parametrize(
    ("scores", "weights"),
    [
        ("root = Sqrt(d) c = Div(one, root) s = Mul(r, c)", {"d": [4], "one": [1]}),
        ("s = Div(r, c)", {"c": 2}),
    ],
)
def test_all_that_attentions_scale_is_made_from_is_listed(command, scores, weights):
    save_attention(f"r = MatMul(q, k) {scores}", weights)
    _, left_alone = lists_of_both_formats(command, REGRESSION)
    assert left_alone == dict.fromkeys(weights, "attention's scale")


@pytest.mark.parametrize(
    ("scores", "fill"),
    [
        ("keep = Cast<to = 9>(m) s = Where(keep, r, fill)", [-np.inf]),
        ("keep = Cast<to = 9>(m) s = Where(keep, r, fill)", np.full((4, 4), -1e9, "f4")),
        ("hidden = Mul(m, fill) s = Add(r, hidden)", [-1e4]),
        ("hidden = Mul(m, fill) s = Sub(r, hidden)", [1e4]),
    ],
)
def test_the_score_that_a_mask_fills_in_is_left_alone(command, scores, fill):
    save_attention(f"r = MatMul(q, k) {scores}", {"m": LOWER, "fill": fill})
    _, left_alone = lists_of_both_formats(command, f"{REGRESSION} --weight-decay 0.1")
    assert left_alone == {"m": "a mask", "fill": "the score that a mask fills in"}
    assert changed() == {"w"}


def test_a_very_low_bias_of_a_regression_trains(command):
    save("float[n, 1] x", "out = Add(x, b)", {"b": [-2e4]}, x=normal(6, 1), y=normal(6, 1))
    command(*train(REGRESSION))
    assert_weights({"b": [0]}, atol=0.01)


def test_a_slope_that_was_merged_with_attentions_scale_trains(command):
    after = "o = MatMul(p, x) out = PRelu(o, c)"
    save_attention("r = MatMul(q, k) s = Mul(r, c)", {"c": [0.25]}, after)
    assert lists_of_both_formats(command, REGRESSION) == (
        {"w": "", "out.c": ""},
        {"c": "attention's scale"},
    )


def test_a_scalar_trains_only_if_it_is_named(command):
    body = "a = Mul(x, w) out = Mul(a, gain)"
    save("float[n, 2] x", body, {"w": [1, 2], "gain": 0.5}, x=normal(6, 2), y=normal(6, 2, seed=1))
    assert (
        "scalars are left alone, unless --only names them: gain"
        in command(*train(REGRESSION)).stderr
    )
    assert changed() == {"w"}
    lists_of_both_formats(command, f"{REGRESSION} --only gain|w")
    assert changed() == {"w", "gain"}


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--only query", {"onnx::MatMul_1"}),
        ("--only attention", {"onnx::MatMul_1", "attention.position"}),
        ("--only query|scale", {"onnx::MatMul_1", "attention.scale"}),
        ("--only mask", {"attention.mask"}),
        ("--only attention/Mul", {"attention.scale"}),
        ("--only norm2", {"norm2.weight", "norm2.bias"}),
        ("--only /head/", {"embed.weight", HEAD}),
        ("--freeze norm|/head/", {"onnx::MatMul_1", "attention.position"}),
        ("--only .", {*LEARNED, *CONSTANTS, HEAD}),
    ],
)
def test_only_and_freeze_match_names_and_paths(command, flags, names):
    save_transformer()
    assert set(lists_of_both_formats(command, f"{ONE_STEP} {flags}")[0]) == names


KIND = "pkg.torch.export.graph_signature.InputSpec.kind"
FOLDED = "pkg.onnxscript.optimizer.folded_from"


def add_dynamo_notes(parameters, initializers, nodes):
    """`initializers` maps names to a key and its value. `nodes` maps the first outputs of nodes to
    their modules and to the calls of PyTorch that they come from."""
    model = onnx.load("model.onnx")
    graph = model.graph
    graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="\n".join(f"p_{name}: PARAMETER target='{name}'" for name in parameters),
    )
    for name, (key, value) in initializers.items():
        graph.value_info.add(name=name).metadata_props.add(key=key, value=value)
    for node in graph.node:
        if node.output[0] not in nodes:
            continue
        module, op, arguments = nodes[node.output[0]]
        call = f"%y : call_function[target=torch.ops.aten.{op}.default](args = ({arguments}))"
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=str(["", module, op]))
        node.metadata_props.add(key="pkg.torch.onnx.fx_node", value=call)
    onnx.save(model, "model.onnx")


def test_the_ones_that_dynamo_makes_up_are_told_from_the_parameters_merged_with_them(command):
    body = """a = InstanceNormalization(x, gain, shift) b = Div(a, gain)
        c = InstanceNormalization(b, gain, shift) out = InstanceNormalization(c, gain, shift)"""
    weights = {"gain": [1, 1], "shift": [0, 0]}
    save("float[n, 2, 2] x", body, weights, x=normal(6, 2, 2), y=normal(6, 2, 2, seed=1))
    nodes = {
        "a": ("plain", "instance_norm", "%x, None, None"),
        "b": ("", "div", "%a, %b_std"),
        "c": ("groups", "group_norm", "%b, 2, %p_groups_weight, %p_groups_bias"),
        "out": ("affine", "instance_norm", "%c, %p_gain, %p_shift"),
    }
    add_dynamo_notes(weights, dict.fromkeys(weights, (KIND, "PARAMETER")), nodes)
    trained, left_alone = lists_of_both_formats(command, REGRESSION)
    assert (set(trained), set(left_alone)) == ({"gain", "shift"}, {"gain_2", "shift_2"})
    assert onnx.load("out.onnx").graph.node[3].input == ["c", "gain", "shift"]


def test_a_parameter_that_dynamo_has_folded_and_merged_with_a_buffer_trains(command):
    body = "a = Mul(x, std) b = Div(a, std) out = Mul(b, w)"
    save("float[n, 2] x", body, {"std": [1, 1], "w": [2, 3]}, x=normal(6, 2), y=normal(6, 2))
    nodes = {"a": ("norm", "mul", "%x, %one_plus_weight"), "b": ("", "div", "%a, %b_std")}
    add_dynamo_notes(
        ["norm.weight", "w"], {"std": (KIND, "BUFFER"), "w": (KIND, "PARAMETER")}, nodes
    )
    trained, left_alone = lists_of_both_formats(command, REGRESSION)
    assert (set(trained), set(left_alone)) == ({"norm.std", "w"}, {"std"})


def test_the_notes_of_the_dynamo_exporter_give_paths_and_buffers(command):
    body = (
        "a = Mul(x, first) b = Add(a, table) c = Add(b, val_1) d = Mul(c, val_2) e = Mul(d, gain)"
    )
    weights = {"first": [1, 1], "table": [1, 2], "val_1": [3, 4], "val_2": [5, 6], "gain": 0.1}
    save("float[n, 2] x", f"{body} out = Mul(e, first)", weights, x=normal(6, 2), y=normal(6, 2))
    initializers = {
        "table": (KIND, "BUFFER"),
        "gain": (KIND, "PARAMETER"),
        "val_1": (FOLDED, "['val_0', 'table']"),
        "val_2": (FOLDED, "['fc.weight', 'val_0']"),
    }
    nodes = {"d": ("body.fc", "mul", "%c, %view"), "out": ("body.norm", "mul", "%e, %p_first")}
    add_dynamo_notes(["gain", "fc.weight"], initializers, nodes)

    trained, left_alone = lists_of_both_formats(command, REGRESSION)
    assert set(trained) == {"first", "body.norm.first", "val_2", "gain"}
    assert set(left_alone) == {"table", "val_1"}
    assert set(lists_of_both_formats(command, f"{REGRESSION} --only body.fc")[0]) == {"val_2"}


def test_a_model_of_constants_alone_is_refused(command):
    save("float[n, 2] x", "out = Add(x, m)", {"m": [0, -1e9]}, x=normal(6, 2), y=np.zeros(6, "i8"))
    assert 'only constants such as "m" (a mask)' in command.refuses(*train())


RESUMED = "--optimizer adamw --lr 0.05 --seed 7"


@pytest.mark.parametrize(
    ("model", "checkpoint"),
    [("model.onnx", "version_1_transformer"), (MERGED_PLAIT, "version_1_transformer_plait")],
    ids=["onnx", "plait"],
)
def test_a_version_1_checkpoint_resumes_with_the_weights_that_it_lists(command, model, checkpoint):
    """Written after 3 steps. Never make these again: users have such files."""
    save_transformer()
    shutil.copy(CHECKPOINTS / f"{checkpoint}.safetensors", "saved")
    flags = f"{RESUMED} --resume saved --checkpoint saved -o out.plait"
    assert "only or freeze rule out" in command.refuses(*train(f"{flags} --freeze mask", model))
    trained, left_alone = listed(command(*train(f"{flags} --steps 5", model)).stdout)
    assert (set(trained), left_alone) == (set(STORED), {})
    # That run has written a newer checkpoint, which must go on in the same way.
    command(*train(f"{flags} --steps 7", model))
    # The losses and the weights that the earlier release went on to.
    expected = safetensors.numpy.load_file(CHECKPOINTS / "version_1_transformer_ending.safetensors")
    np.testing.assert_allclose(losses(), expected.pop("losses")[3:], rtol=1e-5)
    assert_weights(expected, "out.plait", atol=1e-4)


@pytest.mark.parametrize(
    ("version", "recipe"), [(2, ""), (3, "--warmup 2 --schedule cosine --clip 0.5 --accumulate 2")]
)
def test_a_checkpoint_of_each_later_version_resumes(command, version, recipe):
    """Written after 3 steps. Never make these again: users have such files."""
    save_transformer()
    shutil.copy(CHECKPOINTS / f"version_{version}_transformer.safetensors", "saved")
    command(*train(f"{RESUMED} {recipe} --steps 7 --resume saved"))
    command(*train(f"{RESUMED} {recipe} --steps 7 --log whole"))
    np.testing.assert_allclose(losses(), losses("whole")[3:], rtol=1e-5)


def test_a_run_with_split_and_tied_weights_resumes_from_its_own_output(command):
    save_transformer()
    flags = f"{RESUMED} --device reference"
    command(*train(f"{flags} --steps 5 -o whole.onnx"))
    command(*train(f"{flags} --steps 2 --checkpoint saved"))
    command(*train(f"{flags} --steps 5 --resume saved", "out.onnx"))
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()
