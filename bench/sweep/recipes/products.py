"""Matrix products, and the layers that are mostly made of them."""

import math

import numpy as np

from sweep.draw import WIDTHS, Draw
from sweep.graphs import MICROSOFT, Graph, Input, op
from sweep.recipe import F32, FLOATS, HALF, recipe

PRODUCTS = "Products"
RECURRENT = "Recurrent networks"


def dense_sizes(d: Draw) -> tuple[int, int, int]:
    """M, K and N of a linear layer on 16 rows or more."""
    k, n = (d.at_most(math.sqrt(d.multiply_adds / 16), (*WIDTHS, 100, 300, 1000)) for _ in "kn")
    return d.extent(min(d.multiply_adds / k / n, 2 * d.elements / max(k, n))), k, n


def few_row_sizes(d: Draw) -> tuple[int, int, int]:
    """M, K and N of a linear layer while decoding."""
    k = d.at_most(2 * math.sqrt(d.elements), WIDTHS[2:])
    return d.pick(1, 1, 2, 4, 7), k, int(d.extent(2 * d.elements / k))


def linear(d: Draw, m: int, k: int, n: int) -> Graph:
    return op("MatMul", d.input((m, k)), d.weights(k, n, fan_in=k)).costing(m * k * n)


@recipe(PRODUCTS, (*FLOATS, "i32"))
def matmul_weights(d: Draw) -> Graph:
    return linear(d, *dense_sizes(d))


@recipe(PRODUCTS)
def matmul_few_rows(d: Draw) -> Graph:
    return linear(d, *few_row_sizes(d))


@recipe(PRODUCTS)
def matmul_few_columns(d: Draw) -> Graph:
    m, k = d.matrix()
    return linear(d, m, k, d.pick(1, 2, 3, 4, 8, 10))


@recipe(PRODUCTS)
def matmul_shallow(d: Draw) -> Graph:
    m, n = d.matrix((3, 4, 32, 64, 256))
    return linear(d, m, d.pick(2, 3, 4, 8), n)


@recipe(PRODUCTS)
def matmul_inputs(d: Draw) -> Graph:
    m, k, n = (d.extent(d.multiply_adds ** (1 / 3) * d.pick(0.5, 1, 1, 2)) for _ in "mkn")
    return op("MatMul", d.input((m, k)), d.input((k, n))).costing(m * k * n)


@recipe(PRODUCTS)
def matmul_vector(d: Draw) -> Graph:
    rows, columns = shape = d.matrix()
    left, right = d.pick((shape, (columns, 1)), ((1, rows), shape))
    return op("MatMul", d.input(left), d.input(right)).costing(rows * columns)


@recipe(PRODUCTS)
def matmul_batched(d: Draw) -> Graph:
    length, width = d.at_most(math.sqrt(d.elements / 4), (49, 64, 128, 197, 384)), d.pick(32, 64)
    batch = d.extent(d.elements / length**2)
    k, n = d.pick((width, length), (length, width))
    graph = op("MatMul", d.input((batch, length, k)), d.input((batch, k, n)))
    return graph.costing(batch * length * k * n)


@recipe(PRODUCTS)
def matmul_tiny_batched(d: Draw) -> Graph:
    side = d.pick(3, 4, 8, 16)
    batch, n = d.extent(d.elements / 2 / side**2), d.pick(1, side, side)
    graph = op("MatMul", d.input((batch, side, side)), d.input((batch, side, n)))
    return graph.costing(batch * side * side * n)


@recipe(PRODUCTS)
def gemm(d: Draw) -> Graph:
    m, k, n = dense_sizes(d)
    weights = d.weights(n, k, fan_in=k)
    return op("Gemm", d.input((m, k)), weights, d.weights(n), transB=1).costing(m * k * n)


@recipe(PRODUCTS)
def gram_matrix(d: Draw) -> Graph:
    k, n = shape = d.matrix((8, 16, 64, 128), 1 / 2)
    return op("Gemm", d.input(shape), d.input(shape), transA=1).costing(k * n * n)


def einsum(d: Draw, equation: str, sizes: dict[str, int]) -> Graph:
    terms = equation.split("->")[0].split(",")
    operands = (d.input([sizes[letter] for letter in term]) for term in terms)
    return op("Einsum", *operands, equation=equation)


@recipe(PRODUCTS, ("f32", "f64"))
def einsum_pair(d: Draw) -> Graph:
    equation = d.pick("bqhd,bkhd->bhqk", "bhqk,bkhd->bqhd", "bqd,bdhk->bqhk", "bhqd,qkd->bhqk")
    heads = d.pick(4, 8)
    length = d.extent(math.sqrt(d.elements / heads))
    sizes = {"b": 1, "h": heads, "q": length, "k": length, "d": d.pick(32, 64)}
    return einsum(d, equation, sizes).costing(math.prod(sizes.values()))


@recipe(PRODUCTS, ("f32", "f64"))
def einsum_several(d: Draw) -> Graph:
    equation = d.pick("ij,jk,kr->ir", "bi,ij,bj->b", "ir,jr,bj->bi", "bi,rij,bj->br")
    side = d.extent(math.sqrt(d.elements / 8))
    return einsum(d, equation, dict.fromkeys("ijk", side) | {"b": d.extent(32), "r": 8})


def recurrent(d: Draw, name: str, gates: int, **attributes: int) -> Graph:
    hidden = d.at_most(math.sqrt(d.multiply_adds / 200), (32, 64, 100, 128, 256, 512))
    width, directions = d.pick(40, 80, hidden), d.pick(1, 1, 2)
    batch = d.by_size(1, d.pick(1, 1, 4), d.pick(1, 8, 32))
    each = directions * gates * hidden * (width + hidden) * batch
    length = d.extent(min(d.multiply_adds / 2 / each, 500), 8)
    return op(
        name,
        d.input((length, batch, width)),
        d.weights(directions, gates * hidden, width, fan_in=width),
        d.weights(directions, gates * hidden, hidden, fan_in=4 * hidden),
        d.weights(directions, 2 * gates * hidden, fan_in=hidden),
        hidden_size=hidden,
        direction="forward" if directions == 1 else "bidirectional",
        **attributes,
    ).costing(length * each)


@recipe(RECURRENT, HALF)
def lstm(d: Draw) -> Graph:
    return recurrent(d, "LSTM", 4)


@recipe(RECURRENT, HALF)
def gru(d: Draw) -> Graph:
    return recurrent(d, "GRU", 3, linear_before_reset=1)


@recipe(RECURRENT, F32)
def rnn(d: Draw) -> Graph:
    return recurrent(d, "RNN", 1)


@recipe("Mixtures of experts", F32)
def experts(d: Draw) -> Graph:
    count, width = d.pick(4, 8, 16), d.by_size(64, 128, 384)
    each = 2 * 2 * width * 2 * width
    tokens = d.pick(1, d.extent(d.multiply_adds / each), d.extent(d.multiply_adds / each))
    up = d.weights(count, 2 * width, width, fan_in=width)
    down = d.weights(count, width, 2 * width, fan_in=width)
    operands = (d.input((tokens, width)), d.input((tokens, count)), up, None, down)
    graph = op("MoE", *operands, domain=MICROSOFT, k=2, activation_type="silu")
    return graph.costing(tokens * each).reading_part()


def matrices(d: Draw) -> Input:
    """Well conditioned, with determinants near 1."""
    side = d.pick(2, 3, 4, 8, d.by_size(16, 32, 128))
    noise = d.input((d.extent(d.elements / 8 / side**2), side, side))
    return Input(d.constant(np.eye(side) + noise.array / (4 * math.sqrt(side))), noise.shape)


@recipe("Determinants and inverses", ("f32", "f64"))
def determinant(d: Draw) -> Graph:
    return op("Det", matrices(d))


@recipe("Determinants and inverses", ("f32", "f64"))
def inverse(d: Draw) -> Graph:
    return op("Inverse", matrices(d), domain=MICROSOFT)
