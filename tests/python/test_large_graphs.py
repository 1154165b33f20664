"""Large graphs give the right results, and their code grows no faster than they do."""

import numpy as np
import onnx
import plait
import pytest

from models.growing import BATCH, GROWING, Graph, grown
from onnx_graphs import with_onnxruntime
from onnx_models import load

# Enough for a concat to be assembled, and for similar kernels to be merged.
SIZE = 30


def assert_agrees(model, feed):
    ours, theirs = load(model).run(None, feed), with_onnxruntime(model).run(None, feed)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("fixed", [True, False], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("name", GROWING)
def test_the_results_are_right(name, fixed):
    assert_agrees(*grown(name, SIZE, fixed))


@pytest.mark.parametrize("name", sorted(GROWING.keys() - {"elementwise-chain", "embeddings"}))
def test_three_times_the_graph_needs_little_more_of_kernels(command, name):
    def sizes(size):
        onnx.save(grown(name, size, fixed=False)[0], "model.onnx")
        loops = command("show", "model.onnx", "--stage", "loops").stdout
        return map(len, loops.rpartition("\nhost(")[::2])

    size = 150 if name == "wide-sum" else 24
    (kernels, host), (more_kernels, more_host) = sizes(size), sizes(3 * size)
    assert more_kernels < 2 * kernels
    assert more_host < 4 * host


def with_parts_of_many_widths(count, op):
    g = Graph(fixed=True)
    widths = np.arange(count) * 16 + 35
    x = g.input(g.floats(BATCH, widths.sum()))
    parts = g.several("Split", [x, g.constant(widths)], count, axis=1)
    return g.model([g.op(op, part) for part in parts]), g.feed


@pytest.mark.parametrize("op", ["Softmax", "Transpose", "ReduceMax", "Erf"])
def test_one_kernel_serves_many_extents(op):
    assert_agrees(*with_parts_of_many_widths(SIZE, op))


@pytest.mark.parametrize(("count", "kernels"), [(5, 5), (15, 1)])
def test_only_many_similar_kernels_are_merged(command, count, kernels):
    onnx.save(with_parts_of_many_widths(count, "Erf")[0], "model.onnx")
    assert command("show", "model.onnx", "--stage", "loops").stdout.count("kernel map") == kernels


def test_a_bad_index_names_its_own_table_among_many():
    model, feed = grown("embeddings", SIZE, fixed=False)
    model.graph.node[20].name = "the twentieth"
    rows = model.graph.initializer[20].dims[0]
    feed["input20"][3] = rows
    with pytest.raises(plait.Error, match=rf"the twentieth.*\b{rows}\b"):
        load(model).run(None, feed)


@pytest.mark.parametrize(("count", "is_constant"), [(1100, True), (40, False)])
def test_a_split_has_any_number_of_outputs(count, is_constant):
    g = Graph(fixed=True)
    lengths = g.random.integers(0, 4, count)
    x = g.input(g.floats(BATCH, lengths.sum()))
    given = g.constant(lengths) if is_constant else g.input(lengths)
    parts = g.several("Split", [x, given], count, axis=1)
    assert_agrees(g.model([g.op("Concat", *parts[:-40:-1], axis=1), parts[0]]), g.feed)


@pytest.mark.parametrize("reader", ["Relu", "Conv", "GlobalMaxPool", "Identity"])
def test_a_growing_concat_serves_any_reader(reader):
    g = Graph(fixed=False)
    features, outputs = [g.input(g.floats(2, 4, 5, 5))], []
    for layer in range(1, 10):
        joined = g.op("Concat", *features, axis=1)
        features.append(
            g.op("Conv", g.op("Tanh", joined), g.constant(g.floats(4, 4 * layer, 1, 1)))
        )
        weights = [g.constant(g.floats(3, 4 * layer, 1, 1))] if reader == "Conv" else []
        outputs.append(g.op(reader, joined, *weights))
    assert_agrees(g.model(outputs), g.feed)
