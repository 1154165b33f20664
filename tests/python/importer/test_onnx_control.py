"""If, Loop, Scan, sequences and optionals, against ONNX Runtime."""

import numpy as np
import onnx
import plait
import pytest

from onnx_graphs import assert_agrees, floats, model_of
from onnx_models import assert_same, load, run

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1},
    int64[1] first_axis = {0}, int64[1] second_axis = {1}, bool yes = {1}, float limit = {20}>"""
TRIPS = [[n, floats(3)] for n in (4, 1, 0, -2)]
SOME_TRIPS = [[n, floats(2, 3, 2)] for n in (3, 1, 2)]


def graph(inputs, outputs, body, opset=18):
    return model_of(f"({inputs}) => ({outputs}) {NUMBERS} {{{body}}}", opset)


def branches(then, otherwise, outputs="r"):
    return (
        f"<then_branch = t () => ({outputs}) {{{then}}},"
        f" else_branch = e () => ({outputs}) {{{otherwise}}}>"
    )


def body(carried, outputs, nodes, goes_on="go_on = Identity(go)"):
    return (
        f"<body = b (int64 i, bool go, {carried}) => (bool go_on, {outputs}) {{{nodes} {goes_on}}}>"
    )


def appending(element, then):
    """A loop of `n` steps that appends `e` to a list, as PyTorch's scripts do."""
    step = body("list", "longer", f"{element} longer = SequenceInsert(list, e)")
    return f"none = SequenceEmpty() s = Loop{step}(n, yes, none) {then}"


def prefix(axis):
    """`e` is the first `i + 1` positions of one axis of `x`."""
    return f"""j = Add(i, one) end = Unsqueeze(j, first_axis)
        axes = Constant<value_ints = [{axis}]>() e = Slice(x, first_axis, end, axes)"""


SQUEEZE_IF_ONE = f"""shape = Shape(x) extent = Gather(shape, one) is_one = Equal(extent, one)
    y = If{branches("r = Squeeze(x, second_axis)", "r = Identity(x)")}(is_one)"""
SUM_AND_RANK = """sum = ReduceSum<keepdims = 0>(y) extents = Shape(y) rank = Size(extents)
    e = Sub(sum, rank)"""
BELOW_LIMIT = "total = ReduceL1<keepdims = 0>(next) go_on = Less(total, limit)"

MODELS = {
    "branches_give_different_extents": (
        ("bool c, float[n, 2] x", "float[?, 2] y"),
        f"y = If{branches('r = Concat<axis = 0>(x, x)', 'r = Neg(x)')}(c)",
        [[c, floats(n, 2)] for c in (True, False) for n in (3, 0)],
    ),
    "a_branch_not_taken_constrains_no_shape": (
        ("bool[1] c, float[n, k] x, float[m, 2] w", "float[?, ?] y"),
        f"y = If{branches('r = MatMul(x, w)', 'r = Relu(x)')}(c)",
        [[[True], floats(2, 3), floats(3, 2)], [[False], floats(2, 3), floats(5, 2)]],
    ),
    "a_branch_binds_an_extent": (
        ("bool c, float[n] x", "int64[1, ?] y"),
        f"y = If{branches('r = NonZero(x)', 'p = Relu(x) r = NonZero(p)')}(c)",
        [[c, floats(7)] for c in (True, False)],
    ),
    "a_known_condition_chooses_the_rank": (
        ("float[n, 1] x", "float[] y"),
        SQUEEZE_IF_ONE,
        [[floats(3, 1)]],
    ),
    "an_extent_chooses_the_rank": (
        ("float[n, m] x", "float[] y"),
        SQUEEZE_IF_ONE,
        [[floats(*shape)] for shape in [(3, 1), (3, 2), (4, 5), (1, 1), (2, 0)]],
    ),
    "an_input_chooses_the_rank": (
        ("bool c, float[n] x", "float[] y"),
        f"d = Not(c) y = If{branches('r = Unsqueeze(x, first_axis)', 'r = Neg(x)')}(d)",
        [[True, floats(3)], [False, floats(2)], [True, floats(1)]],
    ),
    "a_subgraph_reads_a_later_node": (
        ("bool c, float[3] x", "float[3] y"),
        f"y = If{branches('r = Neg(late)', 'r = Abs(x)')}(c) late = Exp(x)",
        [[True, floats(3)]],
    ),
    "a_counted_loop": (
        ("int64 n, float[3] x", "float[3] y, float[?, 3] all"),
        "y, all = Loop"
        + body(
            "float[3] s",
            "float[3] next, float[3] e",
            "k = Cast<to = 1>(i) e = Mul(s, k) next = Add(e, x)",
        )
        + '(n, "", x)',
        TRIPS,
    ),
    "a_loop_that_stops_early": (
        ("int64 n, bool c, float[3] x", "float[3] y, float[?, 3] all"),
        "y, all = Loop"
        + body(
            "float[3] s", "float[3] next, float[3] e", "next = Add(s, s) e = Neg(s)", BELOW_LIMIT
        )
        + "(n, c, x)",
        [[n, c, floats(3)] for n in (50, 2, 0, -1) for c in (True, False)],
    ),
    "a_loop_without_a_count": (
        ("float[n] x", "float[n] y, int64[?] steps"),
        "y, steps = Loop"
        + body("float[n] s", "float[n] next, int64 e", "next = Add(s, s) e = Neg(i)", BELOW_LIMIT)
        + '("", yes, x)',
        [[floats(3)], [floats(100)]],
    ),
    "carried_values_swap_and_grow": (
        ("int64 n, float[3] x", "float[?] y, float[?] z"),
        "y, z = Loop"
        + body("float[?] a, float[?] b", "c, d", "c = Identity(b) d = Concat<axis = 0>(b, a)")
        + "(n, yes, x, x)",
        TRIPS,
    ),
    "a_carried_extent_ends_the_loop": (
        ("float[n] x", "float[?] y"),
        "y = Loop"
        + body(
            "float[?] s",
            "next",
            "next = Concat<axis = 0>(s, x)",
            "size = Size(next) k = Cast<to = 1>(size) go_on = Less(k, limit)",
        )
        + '("", yes, x)',
        [[floats(3)], [floats(30)]],
    ),
    "a_scan_output_has_an_extent_of_the_body": (
        ("int64 n, float[5] x", "float[5] y, float[?, 2] all"),
        "y, all = Loop"
        + body(
            "float[5] s",
            "float[5] next, float[2] e",
            """next = Neg(s) j = Add(i, two) start = Unsqueeze(i, first_axis)
            end = Unsqueeze(j, first_axis) e = Slice(s, start, end)""",
        )
        + "(n, yes, x)",
        [[n, floats(5)] for n in (4, 1, 0)],
    ),
    "a_carried_value_gains_rank": (
        ("int64 n, float[3] x", "float[] y"),
        f"y = Loop{body('float[] s', 'next', 'next = Unsqueeze(s, first_axis)')}(n, yes, x)",
        TRIPS,
    ),
    "a_sum_starts_from_a_scalar": (
        ("int64 n, float[3] x", "float[] y, int64[?] steps"),
        "y, steps = Loop"
        + body("float[] s", "next, int64 step", "next = Add(s, x) step = Add(i, one)")
        + "(n, yes, limit)",
        [[n, floats(3)] for n in (300, 1, 0)],
    ),
    "a_while_loop_starts_from_a_scalar": (
        ("float first, float[n] x", "float[] y"),
        "y = Loop"
        + body("float[] s", "next", "size = Abs(x) next = Add(s, size)", BELOW_LIMIT)
        + '("", yes, first)',
        [[np.float32(first), floats(3)] for first in (0, 50)],
    ),
    "a_body_declares_its_number_with_rank_1": (
        ("int64 n, bool[1] c", "int64[?] y"),
        """y = Loop<body = b (int64[1] i, bool[1] go, int64[?] s) => (bool[1] go_on, next)
            {go_on = Identity(go) next = Concat<axis = 0>(s, i)}>(n, c, second_axis)""",
        [[3, [True]], [3, [False]]],
    ),
    "data_chooses_a_rank_for_a_while": (
        ("float[n] u", "int64 e"),
        f"x = NonZero(u) {SQUEEZE_IF_ONE} {SUM_AND_RANK}",
        [[np.array(u, "f4")] for u in ([0, 1, 2], [0, 3], [0, 0])],
    ),
    "data_chooses_a_rank_in_a_loop": (
        ("float[3, n] u", "int64[2] z"),
        "last_u, z = Loop"
        + body(
            "s",
            "next, e",
            f"next = Neg(s) row = Gather(s, i) x = NonZero(row) {SQUEEZE_IF_ONE} " + SUM_AND_RANK,
        )
        + "(two, yes, u)",
        [[np.array([[0, 1, 2], [0, 0, 3], [0, 0, 0]], "f4")]],
    ),
    "nested_loops_shadow_names": (
        ("int64 n, float[3] x", "float[3] y"),
        "y = Loop"
        + body(
            "float[3] s",
            "float[3] sum",
            "sum = Loop"
            + body(
                "float[3] s",
                "float[3] next",
                "k = Cast<to = 1>(i) e = Mul(x, k) next = Add(s, e)",
                "again = Identity(go)",
            ).replace("go_on", "again")
            + "(i, go, s)",
        )
        + "(n, yes, x)",
        TRIPS,
    ),
    "carried_values_are_read_before_and_after_they_change": (
        (
            "int64 n, float[3, 3] x",
            "float[3, 3] y, float[3, 3] z, float[3, 3] w, float[?, 3, 3] all",
        ),
        "y, z, w, all = Loop"
        + body(
            "float[3, 3] p, float[3, 3] q, float[3, 3] r",
            "float[3, 3] p2, float[3, 3] q2, float[3, 3] r2, float[3, 3] seen",
            """p2 = Sin(p) u = MatMul(p2, q) q2 = Tanh(u) r2 = Cos(r) v = MatMul(r2, q2)
            seen = Add(v, r)""",
        )
        + "(n, yes, x, x, x)",
        [[n, floats(3, 3)] for n in (4, 1)],
    ),
    "a_carried_value_is_a_wide_concat_of_itself": (
        ("int64 n, float[20, 3] x", "float[20, 3] y"),
        "y = Loop"
        + body(
            "float[20, 3] s",
            "float[20, 3] next",
            f"""{", ".join(f"p{i}" for i in range(20))} = Split<num_outputs = 20>(s) q = Sin(p0)
            next = Concat<axis = 0>({", ".join(f"p{i}" for i in range(19, 0, -1))}, q)""",
        )
        + "(n, yes, x)",
        [[n, floats(20, 3)] for n in (3, 0)],
    ),
    "a_scan_has_axes_and_directions": (
        ("float[2] s, float[2, n] x, float[n, 2] w", "float[2] y, float[2, n] a, float[n, 2] b"),
        """y, a, b = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [1, 0],
            scan_output_directions = [0, 1],
            body = g (float[2] h, float[2] u, float[2] v) => (float[2] next, float[2] p, float[2] q)
            {p = Mul(h, u) next = Add(p, v) q = Neg(next)}>(s, x, w)""",
        [[floats(2), floats(2, n), floats(n, 2)] for n in (4, 1)],
    ),
    "a_list_is_edited": (
        ("float[n] x, float[2] w", "float[?] y, float[?] z, int64 count"),
        """a = SequenceConstruct(x, w) u = Neg(x) b = SequenceInsert(a, u, last)
        c = SequenceInsert(b, w) d = SequenceErase(c, zero) e = SequenceErase(d) f = Identity(e)
        y = ConcatFromSequence<axis = -1>(f) z = SequenceAt(f, last) count = SequenceLength(f)""",
        [[floats(3), floats(2)]],
    ),
    "a_list_is_edited_at_run_time_positions": (
        ("int64 k, float[n] x, float[2] w", "float[?] y, float[?] z"),
        """a = SequenceConstruct(x, w, x) u = Neg(w) b = SequenceInsert(a, u, k)
        c = SequenceErase(b, zero) y = ConcatFromSequence<axis = 0>(c) z = SequenceAt(a, k)""",
        [[k, floats(3), floats(2)] for k in (0, 1, 2, -1, -3)],
    ),
    "a_position_chooses_among_ranks": (
        ("int64 k, float[3] x, float[2, 2] w", "float[] y"),
        "a = SequenceConstruct(x, w) y = SequenceAt(a, k)",
        [[k, floats(3), floats(2, 2)] for k in (0, -1)],
    ),
    "splits": (
        ("float[n, 5] x, int64[2] parts", "float[5, n] a, float[n, ?] b, float[?, 5] c, float[] d"),
        """rows = SplitToSequence<keepdims = 0>(x, one)
        a = ConcatFromSequence<axis = 1, new_axis = 1>(rows)
        columns = SplitToSequence<axis = -1>(x, parts) b = SequenceAt(columns, one)
        pairs = SplitToSequence(x, two) c = SequenceAt(pairs, last)
        kept = SplitToSequence<axis = 1>(x) d = ConcatFromSequence<axis = 0>(kept)""",
        [[floats(n, 5), [k, 5 - k]] for n, k in [(3, 1), (4, 4)]],
    ),
    "a_split_into_any_number_of_parts_is_visited": (
        ("float[2, t, 3] x, int64[n] lengths", "float[2, ?, 3] y, float[2, ?, 3] z, float[] w"),
        "parts = SplitToSequence<axis = 1>(x, lengths) n = SequenceLength(parts) "
        + appending(
            "u = SequenceAt(parts, i) e = Softmax<axis = 1>(u)",
            """y = ConcatFromSequence<axis = 1>(s) fewer = SequenceErase(parts, zero)
            z = ConcatFromSequence<axis = 1>(fewer) w = SequenceAt(parts, last)""",
        ),
        [[floats(2, sum(lengths), 3), lengths] for lengths in ([2, 1], [1, 4, 2], [1, 2, 3] * 400)],
    ),
    "chunks_with_a_remainder_are_mapped": (
        ("float[3, t] x, int64 size", "float[3, ?] y, float[?, ?] z, float[3, t] w"),
        """parts = SplitToSequence<axis = 1>(x, size)
        s = SequenceMap<body = g (float[3, ?] u) => (float[3, ?] r) {r = Softmax(u)}>(parts)
        y = ConcatFromSequence<axis = 1>(s) most = SequenceErase(parts)
        z = ConcatFromSequence<axis = 0>(most) w = ConcatFromSequence<axis = -1>(parts)""",
        [[floats(3, t), size] for t, size in [(5, 2), (6, 3), (2201, 2)]],
    ),
    "many_fixed_chunks_are_mapped": (
        ("float[601, 2] x", "float[?, 2] y, float[?, 2] z"),
        """parts = SplitToSequence(x, two) z = SequenceAt(parts, last)
        s = SequenceMap<body = g (float[?, 2] u) => (float[?, 2] r) {r = Softmax<axis = 0>(u)}>
            (parts)
        y = ConcatFromSequence<axis = 0>(s)""",
        [[floats(601, 2)]],
    ),
    "a_loop_appends_rows": (
        ("int64 n, float[2, 3, 2] x", "float[2, ?, 2] y, float[2, ?] z, float[2, 2] end"),
        appending(
            "e = Gather<axis = 1>(x, i)",
            """y = ConcatFromSequence<axis = 1, new_axis = 1>(s)
            z = ConcatFromSequence<axis = 1>(s) end = SequenceAt(s, last)""",
        ),
        SOME_TRIPS,
    ),
    "a_loop_appends_parts_of_different_extents": (
        ("int64 n, float[2, 3, 2] x", "float[2, ?, 2] y, float[2, ?, 2] z"),
        appending(prefix(1), "y = ConcatFromSequence<axis = 1>(s) z = SequenceAt(s, last)"),
        SOME_TRIPS,
    ),
    "a_loop_reads_the_list_that_it_grows": (
        ("int64 n, float[3] x", "float[?, 3] y"),
        "start = SequenceConstruct(x) s = Loop"
        + body(
            "list",
            "longer",
            "u = SequenceAt(list, last) e = Sin(u) longer = SequenceInsert(list, e)",
        )
        + "(n, yes, start) y = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
        TRIPS,
    ),
    "a_loop_appends_to_a_list_that_has_elements": (
        ("int64 n, float[3] x", "float[?] y"),
        "u = Concat<axis = 0>(x, x) start = SequenceConstruct(u) s = Loop"
        + body("list", "longer", "longer = SequenceInsert(list, x)")
        + "(n, yes, start) y = ConcatFromSequence<axis = 0>(s)",
        TRIPS,
    ),
    "branches_give_lists_of_different_lengths": (
        ("bool c, float[n, 2] x", "float[?, 2] y"),
        f"""s = If{branches("r = SequenceConstruct(x, x)", "r = SequenceEmpty()")}(c)
        u = Neg(x) t = SequenceInsert(s, u) y = ConcatFromSequence<axis = 0>(t)""",
        [[c, floats(3, 2)] for c in (True, False)],
    ),
    "sequences_are_mapped": (
        ("float[n, 2] x, float[2] w", "float[?, 2] y, float[?] z"),
        """rows = SplitToSequence(x)
        a = SequenceMap<body = g (float[1, 2] u, float[2] v) => (float[1, 2] r) {r = Mul(u, v)}>
            (rows, w)
        y = ConcatFromSequence<axis = 0>(a) flat = ReduceSum<keepdims = 0>(x, second_axis)
        mixed = SequenceConstruct(flat, w)
        b = SequenceMap<body = g (float[?] u) => (float[?] r) {r = Softmax(u)}>(mixed)
        z = ConcatFromSequence<axis = 0>(b)""",
        [[floats(n, 2), floats(2)] for n in (3, 1)],
    ),
    "an_optional_is_filled_at_run_time": (
        ("bool c, float[3] x", "float[3] y, bool has"),
        f"""o = If{branches("r = Optional<type = float[3]>()", "u = Exp(x) r = Optional(u)")}(c)
        has = OptionalHasElement(o)
        y = If{branches("r = OptionalGetElement(o)", "r = Neg(x)")}(has)""",
        [[c, floats(3)] for c in (True, False)],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_one_session_agrees_with_onnxruntime(name):
    ports, nodes, runs = MODELS[name]
    assert_agrees(graph(*ports, nodes), runs)


@pytest.mark.parametrize(
    ("lengths", "fault"),
    [([1, 2], "the parts' extents"), ([5, -1], "split"), ([2**62] * 4 + [4], "the parts' extents")],
)
def test_a_splits_lengths_must_add_up(lengths, fault):
    nodes = "parts = SplitToSequence(x, lengths) y = SequenceLength(parts)"
    session = load(graph("float[4] x, int64[n] lengths", "int64 y", nodes))
    with pytest.raises(plait.Error, match=fault):
        run(session, [floats(4), np.array(lengths)])


def test_a_scan_of_opset_8_has_a_batch_and_lengths():
    nodes = """y, all = Scan<num_scan_inputs = 2, directions = [0, 1],
        body = g (float[2] h, float[2] u, float[2] v) => (float[2] next, float[2] p)
        {p = Mul(h, u) next = Add(p, v)}>(lengths, s, x, x)"""
    model = graph(
        "int64[b] lengths, float[b, 2] s, float[b, n, 2] x",
        "float[b, 2] y, float[b, n, 2] all",
        nodes,
        opset=8,
    )
    assert_agrees(model, [[[4, 1, 3], floats(3, 2), floats(3, 4, 2)]])


def test_a_counted_loop_without_a_condition_ignores_that_of_its_body():
    step = body("float s", "float next", "next = Add(s, s)", "go_on = Not(go)")
    session = load(graph("int64 n, float x", "float y", f'y = Loop{step}(n, "", x)'))
    assert run(session, [np.array(3), np.float32(1)]) == [8]


@pytest.mark.parametrize("misfit", ["then", "else", "body"])
def test_what_cannot_fit_fails_only_if_it_runs(misfit):
    bad, good = "r = MatMul(x, x)", "r = Neg(x)"
    nodes = {
        "then": f"y = If{branches(bad, good)}(c)",
        "else": f"d = Not(c) y = If{branches(good, bad)}(d)",
        "body": f"u = Neg(x) y = Loop{body('s', 'r', bad)}(two, c, u)",
    }
    session = load(graph("bool c, float[2, 3] x", "float[2, 3] y", nodes[misfit]))
    x = floats(2, 3)
    assert_same(run(session, [np.array(False), x]), [-x])
    with pytest.raises(plait.Error, match="MatMul"):
        run(session, [np.array(True), x])


@pytest.mark.parametrize("seed", ["", "<seed = 1.0>"])
def test_each_step_draws_its_own_numbers(seed):
    step = body("s", "next, float[3] e", f"next = Neg(s) e = RandomUniformLike{seed}(s)")
    session = load(graph("float[3] x", "float[2, 3] y", f'z, y = Loop{step}(two, "", x)'))
    assert len(set(run(session, [floats(3)])[0].flat)) == 6


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (appending(prefix(1), "y = ConcatFromSequence<axis = 0>(s)"), "axis 1 of the tensors"),
        (appending("e = Neg(x)", "y = SequenceAt(s, n)"), "range"),
        (f"z, y = Loop{body('s', 'r, e', 'r = Neg(s) ' + prefix(1))}(n, yes, x)", "axis 1"),
    ],
)
def test_a_fault_that_depends_on_data_is_an_error(nodes, message):
    session = load(graph("int64 n, float[2, 3] x", "float[] y", nodes))
    with pytest.raises(plait.Error, match=message):
        run(session, [np.array(2), floats(2, 3)])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (f"y = If{branches('r = Neg(x)', 'r = Neg(ghost)')}(c)", '"ghost" is not defined'),
        (f"y = If{branches('r = Neg(y)', 'r = Neg(x)')}(c)", "cycle"),
        (f"y = If{branches('r = Neg(x)', 'r = Neg<a = 1>(x)')}(c)", '"a" is not supported'),
        (f"y = If{branches('r = MatMul(x, x)', 'r = Add(x, one)')}(c)", r"\(If\): .*\(MatMul\)"),
        (f"y = If{branches('r = local.A(x)', 'r = local.B(x)')}(c)", "A .domain local.*B .domain"),
        (f"y = If{branches('r = Neg(x)', 'r = Neg(x)')}(one)", "must be a bool"),
        (f'y = Loop{body("s", "r", "r = Neg(s)")}("", "", x)', "never ends"),
        (f"y = Loop{body('s', 'r', 'r = Neg(s)')}(two, yes)", "must have 2 inputs"),
        ("y = SequenceConstruct(x)", 'output "y": only tensors'),
        ("s = SequenceConstruct(x) y = Neg(s)", "must be a tensor"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, one)", "out of range"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "empty"),
    ],
)
def test_bad_control_flow_is_refused_with_its_cause(nodes, message):
    with pytest.raises(plait.Error, match=message):
        load(graph("bool c, float[2, 3] x", "float[] y", nodes))


def test_a_sequence_input_is_refused_by_name():
    with pytest.raises(plait.Error, match=r'input "s": .*not sequences'):
        load(graph("seq(float[2]) s", "int64 y", "y = SequenceLength(s)"))


def test_graphs_cannot_nest_without_limit():
    model = graph("float x", "float y", "y = Neg(x)")
    inner = model.graph
    for _ in range(33):
        inner = inner.node.add(op_type="If").attribute.add(type=onnx.AttributeProto.GRAPH).g
    inner.name = "deepest"
    with pytest.raises(plait.Error, match="nested more than 32 deep"):
        load(model)


def test_weights_train_through_a_branch_a_loop_and_its_list(command):
    step = body(
        "s, list",
        "next, longer",
        """is_first = Equal(i, zero)
        next = If<then_branch = t () => (r) <float[2] scale = {1, 1}> {r = Mul(s, scale)},
            else_branch = e () => (r) <float[2] bias = {0, 0}> {r = Add(s, bias)}>(is_first)
        longer = SequenceInsert(list, next)""",
    )
    nodes = (
        f"none = SequenceEmpty() z, all = Loop{step}(two, yes, x, none) y = SequenceAt(all, one)"
    )
    onnx.save(graph("float[n, 2] x", "float[n, 2] y", nodes), "m.onnx")
    assert "parameters: 12" in command("show", "m.onnx").stdout
    x = floats(32, 2)
    np.savez("data.npz", x=x, target=x * 3 - 1)
    flags = "--data data.npz --label target --loss mse --optimizer sgd --lr 0.5 --steps 60"
    command("train", "m.onnx", *flags.split(), "-o", "trained.onnx")
    assert_same(run(load(onnx.load("trained.onnx")), [x]), [x * 3 - 1], atol=1e-3)
