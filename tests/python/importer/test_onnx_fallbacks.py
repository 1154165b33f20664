"""Calls that a model's usual function cannot serve: odd shapes, and ranks that data decide."""

import numpy as np
import onnx
import plait
import pytest

from onnx_graphs import assert_agrees, floats, model_of, with_onnxruntime
from onnx_models import assert_same, load, run

NUMBERS = """<int64[1] zeros = {0}, int64[1] ones = {1}, int64[1] flat = {-1}, float limit = {0},
    int64 two = {2}, bool yes = {1}>"""


def graph(inputs, body):
    return model_of(f"({inputs}) => (float[] y) {NUMBERS} {{{body}}}")


def squeezing_if(x, result):
    """As PyTorch exports `x.squeeze(0)`."""
    return f"""{result}_n = Shape<end = 1>({x}) {result}_c = Equal({result}_n, ones)
        {result} = If<then_branch = t () => (a) {{a = Squeeze({x}, zeros)}},
                      else_branch = e () => (b) {{b = Identity({x})}}>({result}_c)"""


def above(i):
    """The elements of `x` above `i`, as `kept{i}`."""
    return f"""k{i} = Constant<value_float = {i}.0>() is{i} = Greater(x, k{i})
        kept{i} = Compress<axis = 0>(x, is{i})"""


def each(line):
    return " ".join(line(i) for i in range(7))


TOTAL = f"y = Sum({', '.join(f't{i}' for i in range(7))})"
PICKS = "big = Greater(x, limit) found = NonZero(big) picks = Squeeze(found)"
MATCHES = [[np.array(x, "f4")] for x in ([1, -1, 2], [-1, 3, -1], [-1, -1], [4, 5, 6], [7])]
LADDERS = [[np.arange(n, dtype="f4")] for n in (9, 4, 9)]

ONE_GRAPH = {
    "squeeze_then_flatten": (
        graph("float[n] x", f"{PICKS} g = Gather(x, picks) y = Reshape(g, flat)"),
        MATCHES,
    ),
    "squeeze_of_two_extents": (
        graph(
            "float[n] x",
            f"""{above(0)} {above(2)} column = Unsqueeze(kept0, ones) m = Mul(column, kept2)
            u = Squeeze(m) shape = Shape(u) rank = Size(shape) y = Cast<to = 1>(rank)""",
        ),
        MATCHES,
    ),
    "many_ifs_that_each_end_soon": (
        graph(
            "float[n] x",
            each(
                lambda i: (
                    f"""{above(i)} {squeezing_if(f"kept{i}", f"u{i}")}
                t{i} = ReduceSum<keepdims = 0>(u{i})"""
                )
            )
            + TOTAL,
        ),
        LADDERS,
    ),
    "a_squeeze_in_a_loop": (
        graph(
            "float[n] x",
            """y = Loop<body = b (int64 i, bool go, s) => (bool go_on, r) {go_on = Identity(go)
            big = Greater(s, limit) found = NonZero(big) picks = Squeeze(found) g = Gather(s, picks)
            t = ReduceSum<keepdims = 0>(g) r = Sub(t, s)}>(two, yes, x)""",
        ),
        MATCHES,
    ),
    "placeholders_are_no_names": (graph("float[None, None] x", "y = Neg(x)"), [[floats(2, 3)]]),
    "a_name_cannot_be_meant": (
        graph(
            "float[n] a, float[n] b",
            "c = Concat<axis = 0>(a, one) y = MatMul(c, b) one = Cast<to = 1>(ones)",
        ),
        [[floats(2), floats(3)]],
    ),
    "a_placeholder_is_fixed": (
        graph(
            "float[n, m] x",
            "none = Constant<value = float[0, 0] {}>() y = Concat<axis = 0>(none, x)",
        ),
        [[floats(2, 3)]],
    ),
    "a_list_starts_with_a_placeholder": (
        graph(
            "float[r, c] start, float[n, 3] x, int64 count",
            """first = SequenceConstruct(start)
            all = Loop<body = b (int64 i, bool go, s) => (bool go_on, more)
                {go_on = Identity(go) more = SequenceInsert(s, x)}>(count, yes, first)
            y = ConcatFromSequence<axis = 0>(all)""",
        ),
        [[floats(*start), floats(2, 3), 2] for start in [(0, 0), (1, 3), (0, 5)]],
    ),
}

CHOICE = """total = ReduceSum<keepdims = 0>(x) big = Greater(total, limit)
    y = If<then_branch = t () => (a) {a = Neg(total)},
           else_branch = e () => (b) {b = Neg(x)}>(big)"""

VARIANTS = {
    "squeeze_gives_the_rank": (graph("float[n] x", f"{PICKS} y = Gather(x, picks)"), MATCHES),
    "if_gives_the_rank": (graph("float[n] x", CHOICE), MATCHES),
    "many_ifs_are_open_at_once": (
        graph(
            "float[n] x",
            each(lambda i: f"{above(i)} {squeezing_if(f'kept{i}', f'u{i}')}")
            + each(lambda i: f"t{i} = ReduceSum<keepdims = 0>(u{i})")
            + TOTAL,
        ),
        LADDERS,
    ),
    "axes_come_from_floats": (
        graph("float[1] x", "axes = Cast<to = 7>(x) y = Unsqueeze(x, axes)"),
        [[np.array([axis], "f4")] for axis in (0, 1, 0)],
    ),
    "a_shape_has_a_length_from_data": (
        graph(
            "float[n] x",
            f"{above(0)} shape = Cast<to = 7>(kept0) y = ConstantOfShape(shape)",
        ),
        MATCHES,
    ),
    "an_index_has_any_number_of_coordinates": (
        graph("float[2, 3] x, int64[n, k] places", "y = GatherND(x, places)"),
        [[floats(2, 3), places] for places in ([[1, 2]], [[1], [0]])],
    ),
    "one_name_is_two_lengths": (
        graph("float[b, n] u, float[b, n] v", "y = Concat<axis = 1>(u, v)"),
        [[floats(2, n), floats(2, m)] for n, m in [(3, 3), (3, 4), (5, 1), (2, 2)]],
    ),
    "one_name_is_a_batch_and_one": (
        graph("float[b, b] u, float[b, b] v", "y = Add(u, v)"),
        [[floats(3, 4), floats(*shape)] for shape in [(3, 4), (1, 4), (3, 1)]],
    ),
    "a_placeholder_is_an_input": (
        graph("float[r, c] u, float[n, m] v", "w = Concat<axis = 0>(u, v) y = Neg(w)"),
        [
            [floats(*u), floats(*v)]
            for u, v in [((0, 0), (2, 3)), ((1, 3), (2, 3)), ((2, 3), (0, 7)), ((0, 5), (0, 4))]
        ],
    ),
    "a_placeholder_starts_a_loop": (
        graph(
            "float[r, c] start, float[n, 3] x",
            """y = Loop<body = b (int64 i, bool go, s) => (bool go_on, more)
                {go_on = Identity(go) more = Concat<axis = 0>(s, x)}>(two, yes, start)""",
        ),
        [[floats(*start), floats(2, 3)] for start in [(0, 0), (1, 3)]],
    ),
    "a_computed_zero_copies_an_extent": (
        graph(
            "float[n, k] x, float[m] other",
            "m = Shape(other) shape = Concat<axis = 0>(m, ones) y = Reshape(x, shape)",
        ),
        [[floats(2, 1), floats(m)] for m in (2, 0)],
    ),
    "an_extent_is_rounded_as_a_float": (
        graph(
            "float[0, n] x",
            """n = Shape<start = 1>(x) real = Cast<to = 1>(n) back = Cast<to = 7>(real)
            shape = Concat<axis = 0>(zeros, back) y = ConstantOfShape(shape)""",
        ),
        [[np.zeros((0, n), "f4")] for n in (5, 2**24 + 1)],
    ),
    "a_scalar_has_axes": (
        graph("float x, float scale", "y = Mul(x, scale)"),
        [[floats(*shape), floats()] for shape in [(1,), (), (1, 1)]],
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_one_session_agrees_with_onnxruntime(name):
    assert_agrees(*VARIANTS[name])


def saved(model, command):
    onnx.save(model, "m.onnx")
    command("convert", "m.onnx", "-o", "m.plait")
    return plait.InferenceSession("m.plait")


@pytest.mark.parametrize("name", ONE_GRAPH)
def test_a_saved_graph_agrees_with_onnxruntime(name, command):
    model, runs = ONE_GRAPH[name]
    ours, theirs = saved(model, command), with_onnxruntime(model)
    for inputs in runs:
        arrays = [np.asarray(x) for x in inputs]
        assert_same(run(ours, arrays), run(theirs, arrays))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("squeeze_gives_the_rank", "the rank depends on whether an extent is 1"),
        ("one_name_is_two_lengths", 'n is 3 in input "u"'),
        ("a_computed_zero_copies_an_extent", "Reshape"),
        ("an_extent_is_rounded_as_a_float", "at most 8388608"),
    ],
)
def test_a_saved_graph_refuses_what_needs_a_variant(name, message, command):
    model, (usual, rare, *_) = VARIANTS[name]
    session = saved(model, command)
    assert_same(run(session, usual), run(with_onnxruntime(model), usual))
    with pytest.raises(plait.Error, match=message):
        run(session, rare)


def test_a_rank_from_data_cannot_be_saved(command):
    onnx.save(graph("float[n] x", CHOICE), "m.onnx")
    message = command.refuses("convert", "m.onnx", "-o", "m.plait")
    assert "no single graph" in message
    assert "(If): a tensor's rank is 0 or 1" in message


def test_a_rank_from_random_numbers_is_refused():
    with pytest.raises(plait.Error, match="rank is 0 or 1"):
        run(load(graph("float[n] like", f"x = RandomNormalLike(like) {CHOICE}")), [floats(3)])


def test_a_saved_graph_takes_a_scalar_with_axes(command):
    session = saved(graph("float[2] x, float scale", "y = Mul(x, scale)"), command)
    assert_same(run(session, [floats(2), floats(1)]), [floats(2) * floats(1)])


def test_a_scalar_loses_its_axes_if_the_model_needs_that():
    session = load(graph("float x", "u = Unsqueeze(x, zeros) y = Transpose<perm = [0]>(u)"))
    assert_same(run(session, [floats(1)]), [floats(1)])
    with pytest.raises(plait.Error, match='input "x" has the wrong rank'):
        run(session, [floats(2)])


@pytest.mark.parametrize(
    ("inputs", "body", "arguments", "message"),
    [
        ("float[n] u, float[n] v", "y = Add(u, v)", [floats(2), floats(3)], 'n is 2 in input "u"'),
        (
            "float[r, c] u, float[n, m] v",
            "y = Concat<axis = 0>(u, v)",
            [floats(2, 0), floats(3, 4)],
            "axis 1",
        ),
        (
            "float[n] x, int64 i",
            f"{PICKS} g = Gather(x, picks) e = Gather(x, i) y = Add(g, e)",
            [np.ones(2, "f4"), np.array(2)],
            "out of range",
        ),
    ],
)
def test_no_variant_takes_a_bad_call(inputs, body, arguments, message):
    session = load(graph(inputs, body))
    for _ in range(2):
        with pytest.raises(plait.Error, match=message):
            run(session, arguments)
