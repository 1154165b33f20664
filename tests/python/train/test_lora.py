"""`plait train --lora`: what the adapters learn, and where they end up."""

from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
import safetensors
import safetensors.numpy

from adapted_models import four_bits, op_types, outputs_of, save_typed
from small_transformer import HEAD, save_transformer
from training_runs import changed, descend, losses, normal, train, weights_of

X, Y = normal(6, 4), normal(6, 3)
FIRST, SECOND = normal(32, 4) / 2, normal(3, 32) / 4
CODES, SCALES, FOUR_BITS = four_bits(3, 32)
GROUPS = np.arange(32, dtype="i4") % 2
BYTES = np.round(SECOND * 100).astype("i1")
STEPS = np.array([0.01, 0.02, 0.005], "f4")
NBITS = "com.microsoft.MatMulNBits<K = 32, N = 3, bits = 4, block_size = 16"

# Spellings of `out = h @ matrix.T`: the nodes, their weights, the matrix, and whether an adapter
# can be merged in.
LAYERS = {
    "MatMul": ('["/b/MatMul"] out = MatMul(h, w)', {"w": SECOND.T}, SECOND, True),
    "Gemm": ('["/b/Gemm"] out = Gemm<transB = 1>(h, w)', {"w": SECOND}, SECOND, True),
    "from the left": (
        '["/b/Gemm"] t = Gemm<transB = 1>(w, h) out = Transpose(t)',
        {"w": SECOND},
        SECOND,
        True,
    ),
    "a slice": (
        'part = Slice(w, start, end) ["/b/Gemm"] out = Gemm<transB = 1>(h, part)',
        {"w": np.concatenate([SECOND[::-1], SECOND]), "start": np.array([3]), "end": np.array([6])},
        SECOND,
        True,
    ),
    "in a branch": (
        """total = ReduceSumSquare<keepdims = 0>(h) holds = Cast<to = 9>(total)
        out = If(holds) <
            then_branch = yes () => (float[n, 3] p) { ["/b/MatMul"] p = MatMul(h, w) },
            else_branch = no () => (float[n, 3] q) { ["/b/MatMul_1"] q = MatMul(h, w) }>""",
        {"w": SECOND.T},
        SECOND,
        True,
    ),
    "fused": (
        '["/b/Gemm"] out = com.microsoft.FusedGemm<activation = "LeakyRelu", '
        "activation_alpha = 1.0>(h, w)",
        {"w": SECOND.T},
        SECOND,
        True,
    ),
    "read twice": (
        """total = ReduceSum(w) nothing = Sub(total, total)
        ["/b/MatMul"] p = MatMul(h, w) out = Add(p, nothing)""",
        {"w": SECOND.T},
        SECOND,
        False,
    ),
    "MatMulNBits": (
        f'["/b/MatMul_Q4"] out = {NBITS}>(h, w, s)',
        {"w": CODES, "s": SCALES},
        FOUR_BITS,
        False,
    ),
    "reordered": (
        f'["/b/MatMul_Q4"] out = {NBITS}>(h, w, s, , g)',
        {"w": CODES, "s": SCALES, "g": GROUPS},
        FOUR_BITS / SCALES.repeat(16, axis=1) * SCALES[:, GROUPS],
        False,
    ),
    "DequantizeLinear": (
        """d = DequantizeLinear<axis = 0>(w, s) t = Transpose(h)
        ["/b/Gemm"] out = Gemm<transA = 1, transB = 1>(t, d)""",
        {"w": BYTES, "s": STEPS},
        BYTES * STEPS[:, None],
        False,
    ),
    "quantized, from the left": (
        """d = DequantizeLinear<axis = 0>(w, s)
        ["/b/Gemm"] t = Gemm<transB = 1, alpha = 2.0>(d, h) p = Transpose(t) out = Div(p, two)""",
        {"w": BYTES, "s": STEPS, "two": np.float32(2)},
        BYTES * STEPS[:, None],
        False,
    ),
}


def sgd(flags="", model="model.onnx", rate=0.5, rank=2, device="reference"):
    recipe = f"--loss mse --optimizer sgd --lr {rate} --batch 6 --device {device}"
    return train(f"{recipe} --lora {rank} --lora-alpha 3 --adapters a.safetensors {flags}", model)


def save_mlp(kind="MatMul"):
    nodes, weights, matrix, _ = LAYERS[kind]
    body = f'z = Gemm<transB = 1>(x, "a.weight") h = Tanh(z) {nodes}'
    save_typed("float[n, 4] x", body, {"a.weight": FIRST} | weights, [("f4", ["n", 3])], x=X, y=Y)
    return matrix


def adapters():
    stored = safetensors.numpy.load_file("a.safetensors")
    return {name.removeprefix("base_model.model."): value for name, value in stored.items()}


def predict(factors, second, first=FIRST):
    def layer(x, matrix, name):
        a, b = (factors[f"{name}.lora_{letter}.weight"] for letter in "AB")
        return x @ matrix.T + x @ a.T @ b.T * 1.5

    return layer(np.tanh(layer(X, first, "a")), second, "b")


def two_steps(command, matrix):
    """The adapters after two steps, of which only the second changes A."""
    command(*sgd("--steps 0"))
    factors = adapters()
    for _ in range(2):
        factors = descend(lambda f: np.mean((predict(f, matrix) - Y) ** 2), factors, 0.5)
    return factors


def assert_adapters(expected, atol=1e-5):
    found = adapters()
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=atol, err_msg=name)


@pytest.mark.parametrize("kind", LAYERS)
def test_adapters_learn_and_each_output_computes_what_they_have_learned(command, kind):
    matrix = save_mlp(kind)
    expected = two_steps(command, matrix)
    command("convert", "model.onnx", "-o", "model.plait")
    runs = [("model.onnx", "out.onnx"), ("model.onnx", "out.plait"), ("model.plait", "back.onnx")]
    for model, output in runs:
        command(*sgd(f"--steps 2 -o {output}", model))
        assert_adapters(expected)
        (found,) = outputs_of(command, output)
        np.testing.assert_allclose(found, predict(expected, matrix), atol=2e-5)

    if LAYERS[kind][3]:
        assert op_types("out.onnx") == op_types("model.onnx")
        assert changed() == {"a.weight", "w"}
    else:
        assert changed() == {"a.weight"}
        added = weights_of("out.onnx").keys() - weights_of("model.onnx").keys()
        assert added == {"b.lora_A.weight", "b.lora_B.weight"}


@pytest.mark.parametrize(
    ("device", "level", "atol"), [("cpu", 0, 1e-5), ("cpu", 4, 5e-3), ("opencl", 0, 1e-5)]
)
def test_compiled_gradients_pass_through_four_bit_weights(command, device, level, atol):
    save_mlp("MatMulNBits")
    expected = two_steps(command, FOUR_BITS)
    model = onnx.load("model.onnx")
    model.graph.node[-1].attribute.append(onnx.helper.make_attribute("accuracy_level", level))
    onnx.save(model, "model.onnx")
    command(*sgd("--steps 2", device=device))
    assert_adapters(expected, atol)


@pytest.mark.parametrize("weights", ["int4", "int8", "bf16"])
def test_narrowed_weights_stay_as_they_are(command, weights):
    body = '["/a/MatMul"] z = MatMul(x, v) h = Tanh(z) ["/b/MatMul"] out = MatMul(h, w)'
    stored = {"v": normal(32, 64) / 6, "w": normal(64, 32) / 8}
    y = normal(6, 32, seed=1)
    save_typed("float[n, 32] x", body, stored, [("f4", ["n", 32])], x=normal(6, 32), y=y)
    command("convert", "model.onnx", "-o", "model.plait", "--weights", weights)
    command(*sgd("--steps 3 -o out.plait", "model.plait", rate=0.1))
    first, _, third = losses()
    assert third < first
    command(*sgd("--steps 2 -o out.plait", "model.plait", rate=0.1))
    assert np.mean((outputs_of(command, "out.plait")[0] - y) ** 2) == pytest.approx(third, 1e-5)
    before, after = (
        {name: tensor["data"] for name, tensor in safetensors.deserialize(Path(path).read_bytes())}
        for path in ("model.plait", "out.plait")
    )
    assert (after["v"], after["w"]) == (before["v"], before["w"])
    assert {"a.lora_A.weight", "b.lora_B.weight"} < after.keys()


@pytest.mark.parametrize(("rate", "is_merged"), [(0.5, True), (1e-3, False)])
def test_f16_weights_take_an_adapter_only_if_rounding_spares_it(command, rate, is_merged):
    body = """low = Cast<to = 10>(x) z = Gemm<transB = 1>(low, "a.weight") h = Tanh(z)
        p = Gemm<transB = 1>(h, "b.weight") out = Cast<to = 1>(p)"""
    first, second = FIRST.astype("f2"), SECOND.astype("f2")
    stored = {"a.weight": first, "b.weight": second}
    save_typed("float[n, 4] x", body, stored, [("f4", ["n", 3])], x=X, y=Y)
    command(*sgd("--steps 2", rate=rate))
    assert changed() == (set(stored) if is_merged else set())
    assert ("Add" in op_types("out.onnx")) != is_merged
    assert all(value.dtype == "f4" and value.any() for value in adapters().values())
    (found,) = outputs_of(command, "out.onnx")
    np.testing.assert_allclose(found, predict(adapters(), second, first), atol=1e-2)


def test_adapters_start_as_in_peft_and_follow_from_the_seed(command):
    save_mlp()
    command(*sgd("--steps 0", rank=64))
    start = adapters()
    shapes = {name: value.shape for name, value in start.items()}
    assert shapes == {
        "a.lora_A.weight": (64, 4),
        "a.lora_B.weight": (32, 64),
        "b.lora_A.weight": (64, 32),
        "b.lora_B.weight": (3, 64),
    }
    scaled = start["b.lora_A.weight"] * np.sqrt(32)
    np.testing.assert_allclose(np.quantile(scaled, [0, 0.25, 0.5, 1]), [-1, -0.5, 0, 1], atol=0.08)
    assert not start["b.lora_B.weight"].any()
    assert changed() == set()
    with safetensors.safe_open("a.safetensors", "np") as file:
        assert file.metadata() == {"format": "pt", "r": "64", "lora_alpha": "3"}

    for seed in (0, 1):
        command(*sgd(f"--steps 0 --only b --seed {seed}", rank=64))
        assert np.array_equal(adapters()["b.lora_A.weight"], start["b.lora_A.weight"]) == (
            seed == 0
        )


@pytest.mark.parametrize(
    ("flags", "matrices"),
    [
        ("", {"onnx::MatMul_1"}),
        ("--only attention.query", {"onnx::MatMul_1"}),
        ("--only head", {HEAD}),
        ("--only query|head --freeze MatMul_1", {HEAD}),
    ],
)
def test_a_tied_head_gets_an_adapter_only_if_it_is_named(command, flags, matrices):
    save_transformer()
    command(*train(f"--lora 2 --device reference {flags}"))
    assert changed() == matrices


def test_an_embedding_is_untouched_by_the_adapter_of_the_head_that_shares_it(command):
    body = 'h = Gather(table, x) t = Transpose(table) ["/head/MatMul"] out = MatMul(h, t)'
    table, ids = normal(5, 4), np.arange(6) % 5
    save_typed("int64[n] x", body, {"table": table}, [("f4", ["n", 5])], x=ids, y=normal(6, 5))
    assert "tied to an embedding, unless only names it" in command.refuses(*sgd())
    command(*sgd("--only head --steps 2"))
    head = table + 1.5 * adapters()["head.lora_B.weight"] @ adapters()["head.lora_A.weight"]
    np.testing.assert_allclose(outputs_of(command, "out.onnx")[0], table[ids] @ head.T, atol=1e-5)


def test_a_run_with_adapters_and_a_new_head_resumes_to_the_same_bits(command):
    save_mlp("MatMulNBits")
    np.savez("data.npz", x=X, y=np.arange(6) % 5)
    flags = "--classes 5 --lora 2 --seed 3 --device reference"
    command(*train(f"{flags} --steps 4 -o whole.onnx"))
    command(*train(f"{flags} --steps 1 --checkpoint run"))
    command(*train(f"{flags} --steps 4 --resume run"))
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()
    for other in (
        "--classes 5 --lora 3",
        "--classes 6 --lora 2",
        "--classes 5 --lora 2 --lora-alpha 4",
    ):
        message = command.refuses(*train(f"{other} --seed 3 --steps 4 --resume run"))
        assert "does not fit this run: its " in message


def test_layers_that_cannot_have_adapters_are_refused_with_the_cause(command):
    body = """q, scale, zero = DynamicQuantizeLinear(x) ["/fc/MatMul"] p = MatMulInteger(q, w, zero)
        f = Cast<to = 1>(p) out = Mul(f, scale)"""
    save_typed("float[n, 4] x", body, {"w": BYTES.T[:4]}, [("f4", ["n", 3])], x=X, y=Y)
    assert 'layer "fc" cannot have an adapter' in command.refuses(*sgd())
    save_mlp()
    assert "leave no linear layer" in command.refuses(*sgd("--freeze ."))
    assert "matches no weight" in command.refuses(*sgd("--only query"))


def assert_trained_as_it_runs(command, y, rtol):
    command(*sgd("--steps 3", rate=0.1))
    first, _, third = losses()
    assert third < first * (1 - 10 * rtol)
    command(*sgd("--steps 2", rate=0.1))
    assert np.mean((outputs_of(command, "out.onnx")[0] - y) ** 2) == pytest.approx(third, rtol)


def test_the_projections_inside_a_fused_attention_get_an_adapter(command):
    body = '["/attention/Attention"] out = com.microsoft.Attention<num_heads = 2>(x, w, b)'
    stored, x, y = {"w": normal(4, 12), "b": normal(12)}, normal(6, 3, 4), normal(6, 3, 4, seed=1)
    save_typed("float[n, 3, 4] x", body, stored, [("f4", ["n", 3, 4])], x=x, y=y)
    assert_trained_as_it_runs(command, y, 1e-5)
    assert changed() == {"w"}

    # Neither the codes nor the node have a place for one.
    stored = {"codes": BYTES.reshape(8, 12)[:4], "s": STEPS[0], "b": normal(12), "v": normal(4, 4)}
    body = f"w = DequantizeLinear(codes, s) h = MatMul(x, v) {body.replace('(x,', '(h,')}"
    save_typed("float[n, 3, 4] x", body, stored, [("f4", ["n", 3, 4])], x=x, y=y)
    assert 'layer "attention" gets no adapter' in command(*sgd()).stderr
    assert changed() == {"v"}


def test_four_bit_weights_between_f16_activations_keep_their_adapter_in_f32(command):
    body = f'h = Cast<to = 10>(x) ["/b/MatMul_Q4"] p = {NBITS}>(h, w, s) out = Cast<to = 1>(p)'
    stored = {"w": CODES, "s": SCALES.astype("f2")}
    save_typed("float[n, 32] x", body, stored, [("f4", ["n", 3])], x=normal(6, 32), y=Y)
    assert_trained_as_it_runs(command, Y, 2e-3)
    assert weights_of("out.onnx")["b.lora_B.weight"].dtype == "f4"


def test_an_output_that_has_kept_its_adapters_takes_new_ones(command):
    save_mlp("MatMulNBits")
    command(*sgd("--steps 2", rate=0.1))
    Path("out.onnx").replace("model.onnx")
    assert_trained_as_it_runs(command, Y, 1e-5)
    assert changed() == {"a.weight"}
    assert {name.split(".")[0] for name in adapters()} == {"a", "b"}


def test_gradients_pass_through_activations_that_are_quantized_and_dequantized(command):
    body = """z = MatMul(x, v) q = QuantizeLinear(z, s, zero) h = DequantizeLinear(q, s, zero)
        out = MatMul(h, w)"""
    stored = {"v": FIRST.T, "w": SECOND.T, "s": np.float32(0.03), "zero": np.uint8(128)}
    save_typed("float[n, 4] x", body, stored, [("f4", ["n", 3])], x=X, y=Y)
    command(*sgd())
    assert changed() == {"v", "w"}


def test_a_model_with_external_data_can_be_tuned_in_place(command):
    save_mlp("DequantizeLinear")
    command(*sgd("--steps 2"))
    onnx.save(onnx.load("model.onnx"), "model.onnx", save_as_external_data=True, size_threshold=0)
    command(*sgd("--steps 2 -o model.onnx"))
    assert np.array_equal(outputs_of(command, "model.onnx"), outputs_of(command, "out.onnx"))


def test_adapters_are_refused_before_training_if_only_the_head_trains(command):
    save_typed(
        "float[n, 4] x",
        "out = MatMul(x, w)",
        {"w": normal(4, 3)},
        [("f4", ["n", 3])],
        x=X,
        y=np.arange(6) % 5,
    )
    message = command.refuses(*train("--classes 5 --lora 2 --adapters a.safetensors"))
    assert "only the new head trains" in message
    trainer = plait.Trainer(plait.load("model.onnx"), "data.npz", label="y", classes=5, lora=2)
    assert not trainer.has_adapters
    with pytest.raises(plait.Error, match="only the new head trains"):
        trainer.save_adapters("a.safetensors")
    assert sorted(path.name for path in Path().iterdir()) == ["data.npz", "model.onnx"]
    command(*train("--classes 5 --lora 2 --device reference"))
