"""ONNX's random ops draw anew at each call, and repeat a sequence only with a seed."""

import gzip
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest

from folders import ROOT
from onnx_models import load, parse, run

# MIXED, as it was converted before calls had keys.
FIXED_DRAWS = ROOT / "tests" / "cases" / "plait" / "fixed_draws.plait.gz"
X = np.full((1, 128), 0.5, "f4")
CONSTANTS = "yes = Constant<value = bool {1}>() two = Constant<value = int64 {2}>()"

# SEED stands where a seed would go.
BODIES = {
    "RandomNormal": "out = RandomNormal<SEED shape = [4]>()",
    "RandomUniform": "out = RandomUniform<SEED shape = [4]>()",
    "RandomNormalLike": "out = RandomNormalLike<SEED dtype = 1>(x)",
    "RandomUniformLike": "out = RandomUniformLike<SEED dtype = 11>(x)",
    "Bernoulli": "out = Bernoulli<SEED dtype = 6>(x)",
    "Multinomial": "out = Multinomial<SEED sample_size = 16>(x)",
    "extent": "b = Bernoulli<SEED dtype = 9>(x) out = NonZero(b)",
    "branch in a loop": """total = ReduceSum<keepdims = 0>(x) odd = IsNaN(total)
        out = Loop(two, yes) <body = step (int64 i, bool on) => (bool more, float[4] e) {
          more = Identity(on)
          e = If(odd) <then_branch = a () => (float[4] p) {p = RandomUniform<shape = [4]>()},
                       else_branch = b () => (float[4] q) {q = RandomNormal<SEED shape = [4]>()}>
        }>""",
}
MIXED = """out1 = RandomNormalLike<seed = 3.0>(x) out2 = RandomUniformLike(x)
    out3 = Loop(two, yes) <body = step (int64 i, bool on) => (bool more, float[4] e) {
      more = Identity(on) e = RandomUniform<shape = [4]>()}>"""


def model_of(body, seed=""):
    return parse("float[1, n] x", f"{CONSTANTS} {body.replace('SEED', seed)}")


def sequence(session, inputs=(X,), output=0):
    return [run(session, inputs)[output].tobytes() for _ in range(3)]


def assert_anew(first, second, repeats):
    """`first` and `second` are the draws of two sessions."""
    assert len(set(first)) == len(first)
    assert first == second if repeats else set(first).isdisjoint(second)


@pytest.mark.parametrize("seed", ["", "seed = 1.5,"])
@pytest.mark.parametrize("name", BODIES)
def test_each_call_draws_anew_and_a_seed_repeats_the_sequence(name, seed):
    model = model_of(BODIES[name], seed)
    assert_anew(sequence(load(model)), sequence(load(model)), repeats=bool(seed))


@pytest.mark.parametrize("seed", ["", "<seed = 7>"])
def test_dropout_draws_anew_only_in_training(seed):
    model = parse("float[1, n] x, bool training", f'out = Dropout{seed}(x, "", training)')
    training = [X, np.array(True)]
    assert_anew(sequence(load(model), training), sequence(load(model), training), bool(seed))
    assert sequence(load(model), [X, np.array(False)]) == [X.tobytes()] * 3


def test_a_gpu_draws_the_same_sequence():
    model = model_of(BODIES["Bernoulli"], "seed = 1.0,")
    session = plait.InferenceSession(
        model.SerializeToString(), providers=["OpenCLExecutionProvider"]
    )
    assert_anew(sequence(session), sequence(load(model)), repeats=True)


def test_concurrent_calls_share_out_one_sequence():
    model = model_of(BODIES["RandomUniform"], "seed = 1.0,")
    shared, alone = load(model), load(model)
    with ThreadPoolExecutor(4) as pool:
        draws = [draw for some in pool.map(sequence, [shared] * 20) for draw in some]
    assert_anew(sorted(draws), sorted(x for _ in range(20) for x in sequence(alone)), repeats=True)


def test_the_variants_of_a_model_share_one_sequence():
    body = BODIES["RandomUniform"].replace("SEED", "seed = 1.0,")
    model = parse("float[1, n] x, int64[1] axes", f"{body} out2 = Unsqueeze(x, axes)")
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    session = load(model)
    draws = [run(session, [X, np.array([axis])])[0].tobytes() for axis in (0, 2, 0)]
    assert_anew(draws, sequence(load(model_of(body))), repeats=True)


def test_the_children_of_a_fork_draw_their_own_numbers():
    session = load(model_of(BODIES["RandomUniform"]))
    draws = sequence(session)
    for _ in range(2):
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                os.write(writing, sequence(session)[0])
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            draws.append(pipe.read())
        os.waitpid(child, 0)
    assert len({draw for draw in draws + sequence(session) if draw}) == 8


def test_a_copy_or_a_reset_of_a_stateful_session_goes_on_drawing():
    model = parse(
        "float[n] past",
        "out = RandomUniform<seed = 1.0, shape = [4]>() out_all = Concat<axis = 0>(past, out)",
    )

    def draws():
        session = plait.StatefulSession(model.SerializeToString(), keep={"out_all": "past"})
        first = sequence(session, ())
        assert session.get_state("past").tobytes() == b"".join(first)
        copy = session.fork()
        session.reset_state()
        return first + sequence(copy, ()) + sequence(session, ())

    assert_anew(draws(), draws(), repeats=True)


def test_code_from_the_cache_draws_anew(command, monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PLAIT_CACHE_MIB", "64")
    onnx.save(model_of(MIXED), "model.onnx")
    np.save("x.npy", X)
    for name in ("first.npz", "second.npz"):
        command("run", "model.onnx", "-i", "x=x.npy", "-o", name)
    assert any((tmp_path / "cache").iterdir())
    with np.load("first.npz") as first, np.load("second.npz") as second:
        assert [np.array_equal(first[name], second[name]) for name in first] == [True, False, False]


def test_a_converted_model_draws_as_its_source_even_if_it_was_written_with_fixed_keys(command):
    onnx.save(model_of(MIXED), "model.onnx")
    command("convert", "model.onnx", "-o", "new.plait")
    Path("old.plait").write_bytes(gzip.decompress(FIXED_DRAWS.read_bytes()))
    command("convert", "old.plait", "-o", "again.plait")
    source = plait.InferenceSession("model.onnx")
    seeded = sequence(source)
    for path in ("new.plait", "old.plait", "again.plait"):
        first, second = plait.InferenceSession(path), plait.InferenceSession(path)
        assert [port.name for port in first.get_inputs()] == ["x"]
        assert_anew(sequence(first), seeded, repeats=True)
        sequence(second)
        for output in (1, 2):
            assert_anew(sequence(first, output=output), sequence(second, output=output), False)


def test_every_stage_of_a_model_that_draws_can_be_shown(command):
    onnx.save(model_of(MIXED), "model.onnx")
    assert "call_keys" in command("show", "model.onnx", "--stage", "graph").stdout
    for form in ("text", "json", "dot"):
        shown = command("show", "model.onnx", "--stage", "optimized", "--format", form)
        assert "call keys" in shown.stdout
    assert command("rewrites", "model.onnx").stdout
