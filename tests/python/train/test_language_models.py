"""Training on `input_ids` alone: shifted labels, padding, positions and an empty past."""

import shlex

import numpy as np
import plait as pl
import pytest

from training_runs import assert_weights, cross_entropy, descend, losses, normal, save, validations

WEIGHTS = {"table": normal(5, 2), "places": normal(6, 2), "head": normal(2, 5, seed=1)}
IDS = np.array([[1, 2, 3, 4], [4, 0, 2, 2], [3, 1, 0, 0]])
MASK = np.array([[1, 1, 1, 1], [0, 1, 1, 1], [1, 1, 0, 0]])
TRAIN = shlex.split(
    "train model.onnx --data data.npz -o out.onnx --log log --optimizer sgd --lr 0.5"
)

SIGNATURE = """int64[n, t] input_ids, int64[n, total] attention_mask, int64[n, t] position_ids,
    float[n, past, 2] past_0"""
# Each position sums the embeddings of the past and of the tokens so far.
BODY = """a = Gather(table, input_ids) b = Gather(places, position_ids) x = Add(a, b)
    all = Concat<axis = 1>(past_0, x) on = Cast<to = 1>(attention_mask)
    last = Constant<value_ints = [2]>() factor = Unsqueeze(on, last) kept = Mul(all, factor)
    one = Constant<value_int = 1>() sums = CumSum(kept, one) out = MatMul(sums, head)"""


def logits_of(v, ids):
    return np.cumsum(v["table"][ids] + v["places"][: len(ids)], axis=0) @ v["head"]


def next_token_loss(texts):
    labels = np.concatenate([text[1:] for text in texts])
    return lambda v: cross_entropy(np.vstack([logits_of(v, text)[:-1] for text in texts]), labels)


@pytest.mark.parametrize("kind", ["onnx", "plait"])
def test_tokens_alone_train_on_the_next_ones_in_texts_of_any_length(command, kind):
    save(SIGNATURE, BODY, WEIGHTS, input_ids=IDS.astype("i4"), labels=IDS)
    np.savez("short.npz", input_ids=IDS[:2, 1:])
    command("convert", "model.onnx", "-o", "model.plait")
    flags = ["--data", "short.npz", "--accumulate", "2", "--validation", "data.npz"]
    notes = command("train", f"model.{kind}", *TRAIN[2:], *flags).stderr
    assert 'the array "labels" is ignored' in notes
    loss = next_token_loss([*IDS, *IDS[:2, 1:]])
    np.testing.assert_allclose(losses(), [loss(WEIGHTS)], rtol=1e-5)
    tuned = descend(loss, WEIGHTS, 0.5)
    assert validations()[0]["validation_loss"] == pytest.approx(next_token_loss(IDS)(tuned), 1e-5)


def test_padding_on_either_side_changes_nothing(command):
    save(SIGNATURE, BODY, WEIGHTS, input_ids=IDS, attention_mask=MASK)
    command(*TRAIN, "--device", "reference")
    texts = [ids[mask == 1] for ids, mask in zip(IDS, MASK, strict=True)]
    assert_weights(descend(next_token_loss(texts), WEIGHTS, 0.5))


def test_a_mask_tells_the_padding_even_if_the_model_takes_none(command):
    weights = {name: WEIGHTS[name] for name in ("table", "head")}
    body = "a = Gather(table, input_ids) out = MatMul(a, head)"
    save("int64[n, t] input_ids", body, weights, input_ids=IDS, attention_mask=MASK.astype(bool))
    command(*TRAIN, "--device", "reference")
    labels = np.where(MASK[:, 1:] & MASK[:, :-1], IDS[:, 1:], -100)
    expected = cross_entropy(weights["table"][IDS[:, :-1]] @ weights["head"], labels)
    np.testing.assert_allclose(losses(), [expected], rtol=1e-5)


def test_labels_that_are_given_are_not_shifted(command):
    save(SIGNATURE, BODY, WEIGHTS, input_ids=IDS, labels=IDS)
    command(*TRAIN, "--label", "labels", "--device", "reference")
    expected = cross_entropy(np.stack([logits_of(WEIGHTS, ids) for ids in IDS]), IDS)
    np.testing.assert_allclose(losses(), [expected], rtol=1e-5)


def test_python_takes_the_array_called_labels_if_there_is_one(command):
    save(SIGNATURE, BODY, WEIGHTS)
    model, data = pl.load("model.onnx"), {"input_ids": IDS}
    shifted = pytest.approx(next_token_loss(IDS)(WEIGHTS), rel=1e-5)
    trainer = pl.Trainer(model, data)
    assert trainer.step() == shifted
    assert 'the labels are "input_ids", shifted by one' in trainer.notes
    assert pl.Trainer(model, data | {"labels": IDS}, label="").step() == shifted
    assert pl.Trainer(model, data | {"labels": IDS}).step() != shifted


@pytest.mark.parametrize(
    ("body", "data", "flags", "words"),
    [
        (BODY, {}, "--label labels", 'no array "labels" for the labels; they have [input_ids]'),
        (BODY, {}, "--loss mse", "only cross-entropy learns the next tokens"),
        (BODY, {"input_ids": IDS[:, :1]}, "", "has another after it"),
        (BODY, {"input_ids": IDS + 1}, "", 'label 5 of example 0 in "input_ids" is out of range'),
        (BODY, {"attention_mask": MASK[:, :3]}, "", 'must have the shape of "input_ids"'),
        (BODY, {"past_0": normal(3, 1, 2)}, "", 'no array "attention_mask"'),
        (
            BODY.replace("out =", "z =") + " out = ReduceMax<axes = [1], keepdims = 0>(z)",
            {},
            "",
            "with no scores for each token: name the array of labels with --label",
        ),
    ],
)
def test_what_is_not_a_language_models_task_is_refused(command, body, data, flags, words):
    save(SIGNATURE, body, WEIGHTS, **{"input_ids": IDS} | data)
    assert words in command.refuses(*TRAIN, *flags.split())


def test_a_model_without_tokens_needs_a_label(command):
    save("float[n, 2] x", "out = MatMul(x, head)", {"head": WEIGHTS["head"]}, x=normal(3, 2))
    assert "name the array of labels with --label" in command.refuses(*TRAIN)


def save_classifier(ids="int64", mask="int64"):
    body = """a = Gather(table, input_ids) on = Cast<to = 1>(attention_mask)
        last = Constant<value_ints = [2]>() factor = Unsqueeze(on, last) kept = Mul(a, factor)
        pooled = ReduceMean<axes = [1], keepdims = 0>(kept) out = MatMul(pooled, head)"""
    weights = {name: WEIGHTS[name] for name in ("table", "head")}
    save(f"{ids}[n, t] input_ids, {mask}[n, t] attention_mask", body, weights)
    pooled = (weights["table"][IDS] * MASK[..., None]).mean(axis=1)
    return cross_entropy(pooled @ weights["head"], IDS[:, 0])


@pytest.mark.parametrize(
    ("stated", "stored"),
    [("int64 int64", "u2 bool"), ("int32 bool", "i8 i4"), ("int64 float", ">i4 u1")],
)
def test_tokens_and_masks_may_be_stored_in_any_dtype_and_layout(command, stated, stored):
    expected = save_classifier(*stated.split())
    ids, mask = (
        np.asfortranarray(x, kind) for x, kind in zip((IDS, MASK), stored.split(), strict=True)
    )
    np.savez_compressed("data.npz", input_ids=ids, attention_mask=mask, y=IDS[:, 0].astype("i4"))
    assert "converted" in command(*TRAIN, "--label", "y", "--device", "reference").stderr
    np.testing.assert_allclose(losses(), [expected], rtol=1e-5)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"input_ids": IDS << 30}, "whose element 1 cannot be converted: 2147483648"),
        ({"attention_mask": (MASK - 1) * 1e4}, "whose element 4 cannot be converted: -1"),
        ({"input_ids": IDS.astype("f4")}, "takes i32[n, t], but the data have f32[3, 4]"),
    ],
)
def test_numbers_that_a_conversion_would_change_are_refused(command, data, words):
    save_classifier("int32")
    np.savez("data.npz", **{"input_ids": IDS, "attention_mask": MASK, "y": IDS[:, 0]} | data)
    assert words in command.refuses(*TRAIN, "--label", "y")


def test_python_ignores_what_the_model_does_not_read(command):
    expected = save_classifier()
    data = {"input_ids": IDS, "attention_mask": MASK, "labels": IDS[:, 0], "text": ["a", "b", "c"]}
    assert pl.Trainer(pl.load("model.onnx"), data).step() == pytest.approx(expected, rel=1e-5)


def test_a_past_of_the_datas_own_has_a_longer_mask(command):
    mask = np.hstack([np.zeros((3, 1), "i8"), MASK])
    data = {"attention_mask": mask, "position_ids": IDS, "past_0": normal(3, 1, 2), "y": mask}
    save(SIGNATURE, BODY, WEIGHTS, input_ids=IDS, **data)
    command(*TRAIN, "--label", "y", "--class-axis", "2", "--device", "reference")
    x = np.hstack([data["past_0"], WEIGHTS["table"][IDS] + WEIGHTS["places"][IDS]])
    logits = np.cumsum(x * mask[..., None], axis=1) @ WEIGHTS["head"]
    np.testing.assert_allclose(losses(), [cross_entropy(logits, mask)], rtol=1e-5)
