"""What ONNX's node tests leave out of the scatters, and of the ops that select and sort."""

import ml_dtypes
import numpy as np
import onnxruntime
import plait
import pytest
from numpy import float32, int32, int64, nan

from onnx_models import assert_same, load, parse, run
from single_ops import Node, fixed

RANDOM = np.random.default_rng(0)
REDUCERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def whole(shape, dtype=float32, low=-3, high=4):
    """So few values that many are equal."""
    return RANDOM.integers(low, high, shape).astype(dtype)


def assert_exact(actual, expected):
    assert_same(actual, [np.asarray(x) for x in expected], rtol=0, atol=0)


@pytest.mark.parametrize("reduction", ["none", *REDUCERS])
def test_scatter_elements_applies_repeated_indices_in_order_within_a_corner(reduction):
    x, indices = whole((4, 5, 11)), whole((3, 7, 9), int32, -5, 5)
    updates = whole(indices.shape)
    updates[0, 0, 0] = nan
    expected = x.copy()
    for (i, j, k), update in np.ndenumerate(updates):
        place = i, indices[i, j, k], k
        with np.errstate(invalid="ignore"):
            expected[place] = REDUCERS.get(reduction, lambda _, new: new)(expected[place], update)
    node = Node("ScatterElements", x, indices, updates, axis=-2, reduction=reduction)
    assert_exact(node.by_plait(symbolic=True), [expected])


@pytest.mark.parametrize("reduction", ["none", "add", "mul"])
def test_scatter_nd_of_bools_takes_any_sizes(reduction):
    model = parse(
        "bool[a, b, c] x, int64[m, n, 2] indices, bool[m, n, c] updates",
        f'out = ScatterND<reduction = "{reduction}">(x, indices, updates)',
    )
    session = load(model)
    for shape, listed in [((3, 4, 9), (2, 5)), ((3, 3, 1), (0, 2)), ((3, 3, 0), (1, 1))]:
        x, indices = whole(shape) > 0, whole((*listed, 2), int64, -3, 3)
        updates = whole((*listed, shape[2])) > 0
        expected = x.copy()
        for i in np.ndindex(listed):
            place = tuple(indices[i])
            expected[place] = REDUCERS.get(reduction, lambda _, new: new)(
                expected[place], updates[i]
            )
        assert_exact(run(session, [x, indices, updates]), [expected])


def test_scatter_nd_without_coordinates_addresses_the_whole_tensor():
    x, updates = whole((2, 3)), whole((4, 2, 3))
    node = Node("ScatterND", x, fixed(np.zeros((4, 0), int64)), updates, reduction="add")
    assert_exact(node.by_plait(symbolic=True), [x + updates.sum(0)])


def test_the_mean_of_scattered_integers_rounds_down_and_does_not_overflow():
    most = np.iinfo(int64).max
    x, indices, updates = int64([most, -1, 5]), int64([0, 0, 1]), int64([most, most - 1, -2])
    node = Node("ScatterElements", x, indices, updates, reduction="mean", opset=29)
    assert_exact(node.by_plait(symbolic=True), [int64([most - 1, -2, 5])])


OUT_OF_RANGE = {
    "elements": Node("ScatterElements", whole(3), int64([0, 3]), whole(2)),
    "old scatter": Node("Scatter", whole(3), int64([-4]), whole(1), opset=9),
    "one coordinate": Node("ScatterND", whole((3, 2)), fixed([[0, 2]]), whole(1)),
    "full cache": Node("TensorScatter", whole((1, 4, 2)), whole((1, 2, 2)), int64([3]), opset=24),
    "before cache": Node(
        "TensorScatter", whole((1, 4, 2)), whole((1, 1, 2)), int64([-1]), opset=24
    ),
    "long sequence": Node("ReverseSequence", whole((3, 2)), int64([1, 4])),
    "negative length": Node("ReverseSequence", whole((3, 2)), int64([1, -1])),
    "long condition": Node("Compress", whole(2), np.array([True, False, True])),
}


@pytest.mark.parametrize("name", OUT_OF_RANGE)
def test_an_index_out_of_range_fails_the_run(name):
    session = load(OUT_OF_RANGE[name].model(symbolic=True))
    with pytest.raises(plait.Error, match="out of range"):
        session.run(None, OUT_OF_RANGE[name].feeds)


def test_non_zero_follows_the_data_and_feeds_gathers_and_scatters():
    model = parse(
        "float[a, b, c] x",
        """out_places = NonZero(x)
           places = Transpose(out_places)
           out_values = GatherND(x, places)
           negated = Neg(out_values)
           out_negated = ScatterND(x, places, negated)""",
    )
    session = load(model)
    awkward = float32([[[nan, -0.0, 1e-45]]])
    for x in [whole((3, 4, 5)), np.zeros((2, 1, 2), float32), whole((2, 0, 3)), awkward]:
        assert_exact(run(session, [x]), [np.array(x.nonzero()), x[x != 0], -x])


def test_non_zero_of_a_scalar_has_no_coordinates():
    assert Node("NonZero", np.array(2.0)).by_plait(symbolic=True)[0].shape == (0, 1)


def test_non_zero_of_ones_has_a_known_length():
    model = parse(
        "float[n] x",
        """shape = Shape(x)
           ones = ConstantOfShape<value = int64[1] {1}>(shape)
           out = NonZero(ones)""",
    )
    session = load(model)
    assert session.get_outputs()[0].shape == [1, "n"]
    assert_exact(run(session, [whole(3)]), [int64([[0, 1, 2]])])


@pytest.mark.parametrize(("largest", "axis"), [(1, -1), (0, 0)])
def test_top_k_takes_any_k_and_puts_the_first_of_equals_first(largest, axis):
    node = Node("TopK", whole((1, 1)), int64([1]), outputs=2, largest=largest, axis=axis)
    session = load(node.model(symbolic=True))
    for shape, k in [((300, 200), 7), ((33, 33), 33), ((4, 4), 0), ((0, 0), 0), ((1, 1), 1)]:
        x = whole(shape, high=30)
        order = np.argsort(-x if largest else x, axis, kind="stable").take(range(k), axis)
        assert_exact(run(session, [x, int64([k])]), [np.take_along_axis(x, order, axis), order])
    for k, words in [(-1, "at least 0"), (3, "the count and the extent")]:
        with pytest.raises(plait.Error, match=words):
            run(session, [whole((2, 2)), int64([k])])


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16])
def test_top_k_has_nan_above_infinity_and_the_zeros_equal(dtype):
    x = np.array([-0.0, -np.inf, -nan, 0.0, np.inf, nan, -1, -0.0], dtype)
    _, order = Node("TopK", x, outputs=2, k=8, opset=9).by_plait(symbolic=True)
    assert order.tolist() == [2, 5, 4, 0, 3, 7, 6, 1]


@pytest.mark.parametrize("is_sorted", [1, 0])
@pytest.mark.parametrize("axis", [None, -2])
def test_unique_follows_numpy_at_any_size(axis, is_sorted):
    node = Node("Unique", whole((1, 1, 1), int32), outputs=4, axis=axis, sorted=is_sorted)
    session = load(node.model(symbolic=True))
    for shape in [(2, 40, 2), (1, 9, 1), (2, 0, 3), (1, 1, 1)]:
        x = whole(shape, int32, -1, 1 if axis else 5)
        values, firsts, groups, counts = np.unique(x, True, True, True, axis)
        order = np.arange(firsts.size) if is_sorted else np.argsort(firsts)
        groups = np.argsort(order)[groups.ravel()]
        expected = [values.take(order, axis), firsts[order], groups, counts[order]]
        assert_exact(run(session, [x]), expected)


def test_unique_has_one_nan_and_one_zero():
    results = Node("Unique", float32([nan, 0, 1, -0.0, nan]), outputs=4).by_plait(symbolic=True)
    assert_exact(results, [float32([0, 1, nan]), [1, 2, 0], [2, 0, 1, 0, 2], [2, 1, 2]])


@pytest.mark.parametrize(("centered", "inputs"), [(0, 5), (1, 4)])
def test_suppression_keeps_the_boxes_that_onnxruntime_keeps(centered, inputs):
    def arrays(batch, classes, count, limit, least_score):
        boxes = RANDOM.random((batch, count, 4), float32)
        boxes[:, ::7, 2] = 0 if centered else boxes[:, ::7, 0]
        scores = whole((batch, classes, count), high=40) / 40
        return [boxes, scores, int64([limit]), float32([0.3]), float32([least_score])][:inputs]

    model = Node("NonMaxSuppression", *arrays(1, 1, 1, 1, 0), center_point_box=centered).model(
        symbolic=True
    )
    ours, theirs = load(model), onnxruntime.InferenceSession(model.SerializeToString())
    for case in [
        (2, 3, 90, 2**63 - 1, 0.5),
        (1, 2, 50, 3, -1),
        (1, 2, 9, 0, 0),
        (1, 2, 9, 5, 2),
        (1, 2, 0, 5, 0),
        (0, 2, 4, 5, 0),
    ]:
        given = arrays(*case)
        assert_exact(run(ours, given), run(theirs, given))


AS_ONNXRUNTIME = {
    "compress with a short condition": Node("Compress", whole((2, 9)), whole(6) > 0, axis=-1),
    "compress nothing": Node("Compress", whole((2, 3)), np.zeros(4, bool), opset=9),
    "reverse some or none": Node("ReverseSequence", whole((5, 3, 2)), int64([5, 0, 2])),
    "wrap round a cache": Node(
        "TensorScatter", whole((2, 2, 5, 3)), whole((2, 2, 3, 3)), int64([4, 11]),
        mode="circular", opset=24,
    ),
    "suppress without a limit": Node("NonMaxSuppression", whole((1, 3, 4)), whole((1, 1, 3))),
}  # fmt: skip


@pytest.mark.parametrize("name", AS_ONNXRUNTIME)
def test_results_are_onnxruntimes(name):
    assert_exact(
        AS_ONNXRUNTIME[name].by_plait(symbolic=True), AS_ONNXRUNTIME[name].by_onnxruntime()
    )


@pytest.mark.parametrize(("opset", "row"), [(9, [0, 0, 0]), (11, [0, 0, 1])])
def test_one_hot_counts_from_the_end_only_from_opset_11(opset, row):
    node = Node("OneHot", int64([-1]), fixed(3), fixed([0, 1]), opset=opset)
    assert_exact(node.by_plait(symbolic=True), [int64([row])])
