"""Decoders as exporters write them: two branches in one file, and inputs without a batch axis."""

import shlex

import numpy as np
import onnx
import plait
import pytest
from onnx import numpy_helper

from onnx_models import parse
from training_runs import assert_weights, cross_entropy, descend, losses, normal, save, validations

IDS = np.array([[1, 2, 3, 4], [4, 0, 2, 2], [3, 1, 0, 0]])
WEIGHTS = {
    "table": normal(5, 2),
    "places": normal(6, 2),
    "head": normal(2, 5, seed=1),
    "gain": np.ones(2, "f4"),
}
FLAGS = shlex.split("--data data.npz --log log --optimizer sgd --lr 0.5")


def logits_of(v, ids):
    x = (v["table"][ids] + v["places"][: ids.shape[1]]) * v["gain"]
    return (np.cumsum(x, axis=1) * v.get("other", 1)) @ v["head"]


def loss_of(v):
    return cross_entropy(logits_of(v, IDS)[:, :-1], IDS[:, 1:])


def branch(has_past, start):
    """One initializer is the gain of two layers, as after an exporter has merged equal ones."""
    side = "yes" if has_past else "no"
    return f"""{side} () => (float[n, t, 5] scores, float[n, length, 2] all) {{
        {start} a = Gather(table, input_ids) b = Gather(places, cache_position) c = Add(a, b)
        x = Mul(c, gain) all = {"Concat<axis = 1>(past_0, x)" if has_past else "Identity(x)"}
        one = Constant<value_int = 1>() sums = CumSum(all, one)
        own = Gather<axis = 1>(sums, cache_position) y = Mul(own, gain) scores = MatMul(y, head)
    }}"""


def save_merged(start="", weights=WEIGHTS):
    signature = """int64[n, t] input_ids, float[n, past, 2] past_0, bool[1] use_cache_branch,
        int64[t] cache_position"""
    branches = f"then_branch = {branch(True, start)}, else_branch = {branch(False, start)}"
    body = f"out, out_present = If<{branches}>(use_cache_branch)"
    save(signature, body, weights, input_ids=IDS)


def decode(path):
    """The logits of a prompt, and those of its last token again by way of the past."""
    session = plait.InferenceSession(path)

    def call(ids, past, start):
        feed = {"input_ids": ids, "past_0": past, "use_cache_branch": np.array([start > 0])}
        return session.run(None, feed | {"cache_position": start + np.arange(ids.shape[1])})

    logits, present = call(IDS, np.zeros((3, 0, 2), "f4"), 0)
    return logits, call(IDS[:, 3:].copy(), present[:, :3].copy(), 3)[0]


@pytest.mark.parametrize(
    ("source", "output", "flags"),
    [
        ("onnx", "onnx", ""),
        ("onnx", "plait", ""),
        ("plait", "plait", ""),
        ("onnx", "onnx", "--lora 2"),
    ],
)
def test_a_merged_decoder_trains_both_of_its_branches(command, source, output, flags):
    save_merged()
    command("convert", "model.onnx", "-o", "model.plait")
    flags = [*FLAGS, *flags.split(), "--validation", "data.npz"]
    command("train", f"model.{source}", "-o", f"out.{output}", *flags)
    np.testing.assert_allclose(losses(), [loss_of(WEIGHTS)], rtol=1e-5)
    logits, last = decode(f"out.{output}")
    np.testing.assert_allclose(last, logits[:, 3:], atol=1e-5)
    after = cross_entropy(logits[:, :-1], IDS[:, 1:])
    assert validations()[0]["validation_loss"] == pytest.approx(after, rel=1e-5)
    assert after != pytest.approx(losses()[0], rel=1e-3)
    if "--lora" not in flags:
        tuned = descend(loss_of, WEIGHTS | {"other": np.ones(2)}, 0.5)
        np.testing.assert_allclose(logits, logits_of(tuned, IDS), rtol=1e-4, atol=1e-5)


def test_adapters_over_quantized_weights_go_into_both_branches(command):
    weights = {name: value for name, value in WEIGHTS.items() if name != "head"}
    weights |= {"codes": (WEIGHTS["head"] * 32).astype("i1"), "scale": np.float32(1 / 32)}
    save_merged("head = DequantizeLinear(codes, scale)", weights)
    flags = shlex.split("--lora 2 --only scores --validation data.npz")
    command("train", "model.onnx", "-o", "out.onnx", *FLAGS, *flags)
    logits, last = decode("out.onnx")
    np.testing.assert_allclose(last, logits[:, 3:], atol=1e-5)
    after = cross_entropy(logits[:, :-1], IDS[:, 1:])
    assert validations()[0]["validation_loss"] == pytest.approx(after, rel=1e-5)
    assert after != pytest.approx(losses()[0], rel=1e-3)


def test_a_merged_decoder_takes_texts_of_several_lengths_but_no_past(command):
    save_merged()
    np.savez("short.npz", input_ids=IDS[:2, :2], use_cache_branch=[False])
    flags = ["train", "model.onnx", "-o", "out.onnx", *FLAGS, "--data", "short.npz"]
    assert '"use_cache_branch" is ignored' in command(*flags, "--accumulate", "2").stderr
    short = cross_entropy(logits_of(WEIGHTS, IDS[:2, :1]), IDS[:2, 1:2])
    np.testing.assert_allclose(losses(), [(9 * loss_of(WEIGHTS) + 2 * short) / 11], rtol=1e-5)
    np.savez("short.npz", input_ids=IDS, past_0=normal(3, 1, 2))
    assert "leave the past out of the data" in command.refuses(*flags)


def test_token_types_a_stacked_past_and_the_logits_to_keep_are_made(command):
    signature = """int32[n, t] input_ids, int64[n, t] token_type_ids, float[2, n, past, 2] past_0,
        int64 num_logits_to_keep"""
    body = """a = Gather(table, input_ids) b = Gather(places, token_type_ids) x = Add(a, b)
        one = Constant<value_int = 1>() keys = Gather(past_0, one) all = Concat<axis = 1>(keys, x)
        axis = Constant<value_ints = [1]>() front = Constant<value_ints = [0]>()
        end = Constant<value_ints = [9223372036854775807]>()
        back = Neg(num_logits_to_keep) start = Unsqueeze(back, front)
        kept = Slice(all, start, end, axis) out = MatMul(kept, head)"""
    v = {name: WEIGHTS[name] for name in ("table", "places", "head")}
    save(signature, body, v, input_ids=IDS)
    command("train", "model.onnx", "-o", "out.onnx", *FLAGS)
    logits = (v["table"][IDS[:, :-1]] + v["places"][0]) @ v["head"]
    np.testing.assert_allclose(losses(), [cross_entropy(logits, IDS[:, 1:])], rtol=1e-5)


@pytest.mark.parametrize("sums_mask", [False, True], ids=["lengths as inputs", "from the mask"])
def test_group_query_attention_trains_on_texts_that_are_padded_on_the_left(command, sums_mask):
    signature = (
        "int64[n, t] input_ids, float[n, 1, past, 8] past_key, float[n, 1, past, 8] past_value"
    )
    body = """x = Gather(table, input_ids)
        y, out_key, out_value = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
            x, x, x, past_key, past_value, seqlens_k, total_sequence_length)
        out = MatMul(y, head)"""
    if sums_mask:
        signature += ", int64[n, total] attention_mask"
        body = f"""one = Constant<value_ints = [1]>() sums = ReduceSum(attention_mask, one)
            last = Sub(sums, one) seqlens_k = Cast<to = 6>(last) shape = Shape(attention_mask)
            width = Gather(shape, one) total_sequence_length = Cast<to = 6>(width) {body}"""
    else:
        signature += ", int32[n, 1] seqlens_k, int32 total_sequence_length"
    model = parse(signature, body)
    model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.output.sort(key=lambda output: output.name)
    weights = {"table": normal(5, 8), "head": normal(8, 5)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, "model.onnx")
    mask = np.array([[1, 1, 1, 1], [0, 0, 1, 1], [1, 1, 1, 0]])
    np.savez("data.npz", input_ids=IDS, attention_mask=mask)
    command("train", "model.onnx", "-o", "out.onnx", *FLAGS)

    def attend(x):
        scores = np.tril(np.exp(x @ x.T / np.sqrt(8)))
        return scores / scores.sum(axis=1, keepdims=True) @ x

    def loss(v):
        texts = [ids[row == 1] for ids, row in zip(IDS, mask, strict=True)]
        logits = np.vstack([attend(v["table"][text[:-1]]) @ v["head"] for text in texts])
        return cross_entropy(logits, np.concatenate([text[1:] for text in texts]))

    np.testing.assert_allclose(losses(), [loss(weights)], rtol=1e-5)
    assert_weights(descend(loss, weights, 0.5))
