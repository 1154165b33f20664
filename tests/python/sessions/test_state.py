from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest

from onnx_graphs import floats, model_of, with_onnxruntime

ATTEND = """
    turned = Transpose<perm = [0, 1, 3, 2]>(keys)
    scores = MatMul(x, turned)
    shares = Softmax(scores)
    y = MatMul(shares, values)
"""

# Each has the inputs x and past.*, and the outputs y and present.*. With it, its first states.
DECODERS = {
    "keys and values": (
        f"""(float[b, 2, n, 5] x, float[b, 2, p, 5] "past.k", float[b, 2, p, 5] "past.v")
            => (float[] y, float[] "present.k", float[] "present.v") {{
            v = Tanh(x)
            keys = Concat<axis = 2>("past.k", x)
            values = Concat<axis = -2>("past.v", v)
            "present.k" = Identity(keys)
            "present.v" = Identity(values)
            {ATTEND} }}""",
        {"k": (3, 2, 0, 5), "v": (3, 2, 0, 5)},
    ),
    "stacked": (
        f"""(float[b, 2, n, 5] x, float[2, b, 2, p, 5] "past.kv")
            => (float[] y, float[] "present.kv") <int64[1] zero = {{0}}> {{
            k1, v1 = Split<num_outputs = 2>("past.kv")
            k = Squeeze(k1, zero)
            v = Squeeze(v1, zero)
            new = Tanh(x)
            keys = Concat<axis = 2>(k, x)
            values = Concat<axis = 2>(v, new)
            k2 = Unsqueeze(keys, zero)
            v2 = Unsqueeze(values, zero)
            "present.kv" = Concat<axis = 0>(k2, v2)
            {ATTEND} }}""",
        {"kv": (2, 3, 2, 0, 5)},
    ),
    "a window that slides": (
        f"""(float[b, 2, n, 5] x, float[b, 2, p, 5] "past.k") => (float[] y, float[] "present.k")
            <int64[1] first = {{-3}}, int64[1] end = {{999}}, int64[1] two = {{2}}> {{
            keys = Concat<axis = 2>("past.k", x)
            values = Neg(keys)
            "present.k" = Slice(keys, first, end, two)
            {ATTEND} }}""",
        {"k": (3, 2, 0, 5)},
    ),
    "a hidden state": (
        """(float[b, 2, n, 5] x, float[b, 2, 1, 5] "past.h") => (float[] y, float[] "present.h")
            <int64[1] two = {2}> {
            y = Add(x, "past.h")
            "present.h" = ReduceSum(y, two) }""",
        {"h": (3, 2, 1, 5)},
    ),
    "an input that decides an axis": (
        """(float[b, 2, n, 5] x, float[b, 2, p, 5] "past.k", int64[1] axes)
            => (float[] y, float[] "present.k") {
            "present.k" = Concat<axis = 2>("past.k", x)
            y = ReduceSum<keepdims = 0>("present.k", axes) }""",
        {"k": (3, 2, 0, 5)},
    ),
}

HISTORY = model_of("""(int64[n] ids, float[p] past) => (float y, float[] present)
    <float[3] table = {10, 20, 30}> {
    new = Cast<to = 1>(ids)
    present = Concat<axis = 0>(past, new)
    places = Cast<to = 7>(present)
    found = Gather(table, places)
    y = ReduceSum<keepdims = 0>(found) }""").SerializeToString()


def total(session, *ids):
    return session.run(None, {"ids": list(ids)})[0]


@pytest.fixture(scope="module")
def empty_history():
    return plait.StatefulSession(HISTORY, keep={"present": "past"})


@pytest.fixture
def history(empty_history):
    return empty_history.fork()


@pytest.mark.parametrize("provider", ["CPUExecutionProvider", "OpenCLExecutionProvider"])
@pytest.mark.parametrize("name", DECODERS)
def test_kept_outputs_are_as_if_passed_by_hand(name, provider):
    text, shapes = DECODERS[name]
    model = model_of(text)
    session = plait.StatefulSession(
        model.SerializeToString(), providers=[provider], keep={"present.*": "past.*"}
    )
    theirs = with_onnxruntime(model)
    states = {f"past.{key}": np.zeros(shape, np.float32) for key, shape in shapes.items()}
    assert [port.name for port in session.get_states()] == list(states)
    assert [port.name for port in session.get_outputs()] == ["y"]
    others = {port.name: np.array([2]) for port in session.get_inputs()[1:]}
    for step, count in enumerate([3, 1, 1, 1, 1, 20, 1]):
        feed = {"x": floats(3, 2, count, 5) + np.float32(step / 8), **others}
        y, *presents = theirs.run(None, feed | states)
        states = dict(zip(states, presents, strict=True))
        np.testing.assert_allclose(session.run(None, feed)[0], y, rtol=1e-5, atol=1e-5)
        for key, present in states.items():
            np.testing.assert_allclose(session.get_state(key), present, rtol=1e-5, atol=1e-5)

    session.reset_state()
    assert len(session.run(["y"], {"x": floats(1, 2, 4, 5), **others})[0]) == 1


def test_a_state_can_be_read_set_and_reset(history):
    assert history.get_state("past").shape == (0,)
    given = np.array([2, 2], np.float32)
    history.set_state("past", given)
    given[:] = history.get_state("past")[:] = 0
    assert total(history) == 60
    assert total(history, 1) == 80
    history.reset_state()
    assert total(history, 1) == 20


def test_a_state_goes_along_to_another_device_and_stays_apart_from_a_forks(history):
    total(history, 0, 1)
    history.set_providers(["OpenCLExecutionProvider"])
    assert total(history, 2) == 60
    fork = history.fork()
    with pytest.raises(plait.Error, match="out of range"):
        total(history, 7)
    assert [total(history, 0), total(fork, 2), total(history)] == [70, 90, 70]


def test_a_call_that_fails_leaves_the_state_whole(history):
    total(history, 0, 1)
    total(history, 2)
    for ids in ([7], [1] * 50 + [7]):
        with pytest.raises(plait.Error, match="out of range"):
            total(history, *ids)
    with pytest.raises(plait.Error, match='input "ids" has the wrong rank'):
        total(history, [1])
    assert history.get_state("past").tolist() == [0, 1, 2]
    assert total(history, 0) == 70


def test_forks_go_on_independently_on_their_own_threads(history):
    total(history, 0, 0)
    total(history, 0)

    def go_on(word):
        fork = history.fork()
        return [total(fork, word) for _ in range(200)][-1]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(go_on, range(3))) == [2030, 4030, 6030]
        list(pool.map(lambda _: total(history, 1), range(200)))
    assert total(history) == 4030


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ({"gift": "past"}, 'no output "gift" to keep as "past"; the model has "y", "present"'),
        ({"pre*": "p*"}, 'no input "psent" to keep "present" as; the model has "ids", "past"'),
        ({"y": "past"}, r'"y" is f32\[\], and cannot be kept as input "past", which is f32\[p\]'),
        ({"present": "ids"}, "cannot be kept as"),
        ({"present": "past", "*resent": "*ast"}, '"present" is kept twice'),
        ({"present": "past", "y": "past"}, 'two outputs are kept as input "past"'),
    ],
)
def test_a_pair_that_makes_no_sense_is_refused(keep, message):
    with pytest.raises(plait.Error, match=message):
        plait.StatefulSession(HISTORY, keep=keep)


def test_a_wrong_name_or_state_is_refused(history):
    with pytest.raises(plait.Error, match='unknown input "past"'):
        history.run(None, {"ids": [0], "past": [0]})
    with pytest.raises(plait.Error, match=r'no state "present"; the states are \["past"\]'):
        history.get_state("present")
    with pytest.raises(plait.Error, match=r'"past" must be f32\[p\], but got f64\[2\]'):
        history.set_state("past", np.zeros(2))
