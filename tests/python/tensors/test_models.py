"""Models as functions of tensors, files of tensors, and `Trainer`."""

import numpy as np
import plait as pl
import pytest
import safetensors.numpy

from folders import ROOT

CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"
RANDOM = np.random.default_rng(0)


def test_a_called_model_gives_what_a_session_does():
    images = RANDOM.random((2, 1, 28, 28), np.float32)
    session, model = pl.InferenceSession(CLASSIFIER), pl.load_bytes(CLASSIFIER.read_bytes())
    assert (model.inputs, model.outputs) == (session.get_inputs(), session.get_outputs())
    (logits,) = pl.call(model, [images])
    np.testing.assert_allclose(logits, session.run(None, {"image": images})[0], atol=1e-4)
    assert 0 < sum(x.size for x in pl.weights(model).values()) <= model.parameter_count
    with pytest.raises(TypeError, match="expected a list"):
        pl.call(model, images)


def test_a_traced_function_is_a_model(tmp_path):
    w, x = pl.asarray([1.0, 2.0], axes=["i"]), pl.asarray(np.ones((3, 2), "f4"), axes=["n", "i"])
    traced = pl.trace(
        lambda p, k: {"y": p["x"] @ w * k}, {"x": x}, 2, dynamic=["n"], names=["p", "k"]
    )
    pl.save(tmp_path / "f.plait", traced)
    session = pl.InferenceSession(tmp_path / "f.plait")
    assert session.run(["y"], {"p.x": np.ones((1, 2), "f4")})[0].tolist() == [6]
    model = pl.load(tmp_path / "f.plait")
    weights = {name: value * 10 for name, value in pl.weights(model).items()}
    assert pl.call(model, [x], weights)[0].tolist() == [60] * 3


def test_a_tree_goes_to_safetensors_and_back(tmp_path):
    path = tmp_path / "tree.safetensors"
    tree = {"layers": [pl.asarray([[1, 2]], axes=["i", "j"]) + 1, "setting"], "b": np.float32(5)}
    pl.save_safetensors(path, tree)
    assert safetensors.numpy.load_file(path)["layers.0"].tolist() == [[2, 3]]
    assert pl.load_safetensors(path)["layers.0"].axes == ("i", "j")
    like = {"b": pl.asarray(0.0), "layers": [pl.asarray([[0], [0]], axes=["j", "i"]), "kept"]}
    loaded = pl.load_safetensors(path, like)
    assert (loaded["b"].item(), loaded["layers"][0].tolist()) == (5, [[2], [3]])
    assert loaded["layers"][1] == "kept"
    with pytest.raises(pl.Error, match='"c" is missing'):
        pl.load_safetensors(path, {"c": like["b"]})


def test_a_trainer_learns_and_resumes(tmp_path):
    x = RANDOM.normal(size=(8, 3)).astype("f4")
    w = pl.asarray(RANDOM.normal(size=(3, 2)).astype("f4"))
    model = pl.trace(lambda x: x @ w, x[:4], names=["x"])
    data = {"x": x, "y": x[:, :2] * 2}
    options = {"label": "y", "loss": "mse", "optimizer": "sgd", "learning_rate": 0.2, "batch": 4}
    trainer = pl.Trainer(model, data, **options)
    assert (trainer.weights, trainer.steps_per_epoch) == ({"weight0": (3, 2)}, 2)
    losses = [trainer.step() for _ in range(100)]
    assert losses[-1] < losses[0] / 100
    trainer.save_checkpoint(tmp_path / "run")
    trainer.save_model(tmp_path / "tuned.plait")
    tuned = pl.weights(pl.load(tmp_path / "tuned.plait"))["weight0"]
    np.testing.assert_allclose(tuned, 2 * np.eye(3, 2), atol=0.01)
    resumed = pl.Trainer(model, data, resume=tmp_path / "run", **options)
    assert (resumed.steps_done, resumed.step()) == (100, trainer.step())
    with pytest.raises(pl.Error, match='one of "sgd", "adam", "adamw", not "lion"'):
        pl.Trainer(model, data, optimizer="lion")
    with pytest.raises(pl.Error, match=r"the learning rate is -0\.1, but must be finite"):
        pl.Trainer(model, data, label="y", learning_rate=-0.1)


def test_a_model_prints_its_inputs_and_outputs():
    assert repr(pl.load(CLASSIFIER)) == (
        "Model(image: f32[batch, 1, 28, 28]) -> (logits: f32[batch, 10])"
    )
    traced = pl.trace(lambda x, k: {"y": x, "n": k}, pl.ones(2), pl.asarray(1), names=["x", "k"])
    assert repr(traced) == "Model(x: f32[2], k: i64[]) -> (y: f32[2], n: i64[])"


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        (
            {"target": "aarch64-linux-gnu", "cpu": "neoverse-n1", "threads": 2, "precise": True},
            ["--target", "aarch64-linux-gnu", "--cpu", "neoverse-n1", "--threads", 2, "--precise"],
        ),
        ({"compact": True, "fast": True}, ["--compact", "--fast"]),
    ],
)
def test_a_standalone_library_is_the_one_that_the_command_writes(command, tmp_path, options, flags):
    pl.compile_standalone(pl.load(CLASSIFIER), "ours", "net", **options)
    command("compile", CLASSIFIER, "-o", "theirs", "--name", "net", *flags)
    for name in ("net.h", "libnet.a"):
        assert (tmp_path / "ours" / name).read_bytes() == (tmp_path / "theirs" / name).read_bytes()


def test_a_part_of_a_model_is_placed_by_its_node_names(command):
    model, images = pl.load(CLASSIFIER), RANDOM.random((2, 1, 28, 28), np.float32)
    split = pl.placed(model, "^/[0-3]/", "opencl")
    np.testing.assert_allclose(pl.call(split, [images])[0], pl.call(model, [images])[0], atol=1e-4)
    pl.save("split.plait", pl.placed(model, "^/[0-3]/", "opencl", device_index=0))
    assert "opencl:0: send" in command("show", "split.plait", "--stage", "optimized").stdout
    with pytest.raises(pl.Error, match='label matches "nothing"'):
        pl.placed(model, "nothing", "cpu")


def test_a_trainer_remembers_a_validation_that_failed(tmp_path):
    data = {"image": np.zeros((2, 1, 28, 28), "f4"), "labels": np.array([0, 1])}
    held, options = tmp_path / "held.npz", {"label": "labels", "batch": 2}
    np.savez(held, **data)
    trainer = pl.Trainer(pl.load(CLASSIFIER), data, validation=[held, held], **options)
    assert not trainer.has_unfinished_validation
    held.unlink()
    with pytest.raises(pl.Error, match=r"held\.npz"):
        trainer.validate()
    assert trainer.has_unfinished_validation
    trainer.save_checkpoint(tmp_path / "run")
    resumed = pl.Trainer(
        pl.load(CLASSIFIER), data, validation=data, resume=tmp_path / "run", **options
    )
    assert resumed.has_unfinished_validation
    resumed.validate()
    assert not resumed.has_unfinished_validation
