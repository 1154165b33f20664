"""Branches, loops and sequences."""

import numpy as np

from sweep.draw import Draw
from sweep.graphs import Graph, Input, program
from sweep.recipe import F32, recipe

CONTROL = "Control flow"
SEQUENCES = "Sequences and optionals"


@recipe(CONTROL, F32)
def branch(d: Draw) -> Graph:
    node = """y = If (test) <
        then_branch = yes () => (float[] a) { a = Relu(x) },
        else_branch = no () => (float[] b) { b = Neg(x) }>"""
    return program(node, test=Input(np.array(d.pick(False, True)), []), x=d.input(d.activations()))


@recipe(CONTROL, F32)
def loop(d: Draw) -> Graph:
    node = """y = Loop (count, "", x) <body = step (int64 i, bool go, float[] state)
        => (bool again, float[] next) {
            again = Identity(go)
            product = MatMul(state, w)
            next = Tanh(product)
        }>"""
    count, width = d.pick(10, 50), d.by_size(32, 64, 256)
    rows = d.extent(d.multiply_adds / 4 / count / width**2)
    weights = d.weights(width, width, fan_in=width)
    graph = program(node, count=Input(np.array(count), []), x=d.input((rows, width)), w=weights)
    return graph.costing(count * rows * width**2)


@recipe(CONTROL, F32)
def scan(d: Draw) -> Graph:
    """A moving average."""
    node = """last, y = Scan (start, x) <num_scan_inputs = 1,
        body = step (float[] state, float[] row) => (float[] next, float[] result) {
            kept = Mul(state, decay)
            next = Add(kept, row)
            result = Identity(next)
        }>"""
    length, width = d.matrix(share=1 / 4)
    decay = d.uniform([width], 0.5, 1).array
    return program(node, start=d.input([width]), x=d.input((length, width)), decay=decay)


@recipe(SEQUENCES, F32)
def split_and_stack(d: Draw) -> Graph:
    count = d.pick(4, 16, 50)
    lines = (
        "parts = SplitToSequence <axis = 0, keepdims = 0> (x)",
        "y = ConcatFromSequence <axis = 1, new_axis = 1> (parts)",
    )
    return program(*lines, x=d.input((count, *d.matrix((64, 256), 1 / count))))


@recipe(SEQUENCES, F32)
def append_in_loop(d: Draw) -> Graph:
    loop = """rows = Loop (count, "", empty) <body = step (int64 i, bool go, seq(float[]) so_far)
        => (bool again, seq(float[]) longer) {
            again = Identity(go)
            row = Gather(x, i)
            result = Relu(row)
            longer = SequenceInsert(so_far, result)
        }>"""
    count = d.extent(d.pick(8, 32, 100))
    lines = ("empty = SequenceEmpty()", loop, "y = ConcatFromSequence <axis = 0> (rows)")
    rows = d.input((count, *d.matrix((64, 256), 1 / count)))
    return program(*lines, count=Input(np.array(count), []), x=rows)
