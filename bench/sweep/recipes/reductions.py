"""Reductions, scans, softmax, norms and losses."""

from sweep.draw import CHANNELS, Draw
from sweep.graphs import MICROSOFT, Graph, Shape, integers, op
from sweep.recipe import F32, HALF, NUMBERS, recipe

REDUCTIONS = "Reductions"
NORMS = "Normalization"
FUSED = "Fused parts of transformers"
SHORT_ROWS = (2, 3, 4, 10, 21, 49)
LONG_ROWS = (8192, 32000, 50257, 151936)


def reduce(d: Draw, shape: Shape, *axes: int) -> Graph:
    names = ["ReduceSum", "ReduceSum", "ReduceMax", "ReduceMin"]
    if d.dtype.kind == "f":
        names += ["ReduceMean", "ReduceMean", "ReduceL2"]
    return op(d.pick(*names), d.input(shape), integers(*axes), keepdims=d.pick(0, 1))


@recipe(REDUCTIONS, NUMBERS)
def reduce_rows(d: Draw) -> Graph:
    return reduce(d, d.tokens(), -1)


@recipe(REDUCTIONS, NUMBERS)
def reduce_short_rows(d: Draw) -> Graph:
    return reduce(d, d.matrix(SHORT_ROWS), -1)


@recipe(REDUCTIONS, NUMBERS)
def reduce_columns(d: Draw) -> Graph:
    return reduce(d, d.pick(d.matrix(), d.matrix(), d.matrix(SHORT_ROWS)), 0)


@recipe(REDUCTIONS, NUMBERS)
def reduce_channels(d: Draw) -> Graph:
    return reduce(d, d.image(d.rank(), (3, *CHANNELS)), 1)


@recipe(REDUCTIONS, ("f32", "f64", "i32"), 1e-3)
def reduce_many_axes(d: Draw) -> Graph:
    return reduce(d, d.image(), *d.pick((2, 3), (0, 2, 3), (0, 1, 2, 3)))


@recipe(REDUCTIONS)
def log_sum_exp(d: Draw) -> Graph:
    return op("ReduceLogSumExp", d.input(d.matrix()), integers(d.pick(0, 1, 1)))


@recipe(REDUCTIONS, HALF)
def global_pool(d: Draw) -> Graph:
    name = d.pick("GlobalAveragePool", "GlobalAveragePool", "GlobalMaxPool")
    return op(name, d.input(d.image(d.rank(), (*CHANNELS, 1280, 2048))))


@recipe(REDUCTIONS, NUMBERS)
def arg_max_rows(d: Draw) -> Graph:
    shape = d.matrix(d.pick(SHORT_ROWS, (80, 1000), LONG_ROWS))
    return op(d.pick("ArgMax", "ArgMin"), d.input(shape), axis=1)


@recipe(REDUCTIONS, NUMBERS)
def arg_max_channels(d: Draw) -> Graph:
    return op("ArgMax", d.input(d.image(d.rank(), (2, 4, 19, 21, 150))), axis=1)


@recipe(REDUCTIONS, ("f32", "f64", "i32", "i64"))
def cumulative_sum(d: Draw) -> Graph:
    return op("CumSum", d.input(d.matrix()), integers(d.pick(0, 1, 1)).reshape(()))


def softmax(d: Draw, shape: Shape, axis: int) -> Graph:
    return op(d.pick("Softmax", "Softmax", "LogSoftmax"), d.input(shape), axis=axis)


@recipe(REDUCTIONS)
def softmax_rows(d: Draw) -> Graph:
    return softmax(d, d.tokens((64, 77, 128, 197, 512, 1000, 1500)), -1)


@recipe(REDUCTIONS)
def softmax_short_rows(d: Draw) -> Graph:
    return softmax(d, d.matrix(SHORT_ROWS), -1)


@recipe(REDUCTIONS)
def softmax_long_rows(d: Draw) -> Graph:
    return softmax(d, d.matrix(LONG_ROWS), -1)


@recipe(REDUCTIONS)
def softmax_channels(d: Draw) -> Graph:
    return softmax(d, d.image(d.rank(), (2, 4, 16, 19, 21, 150)), 1)


@recipe(NORMS)
def layer_norm(d: Draw) -> Graph:
    shape = d.tokens()
    return op("LayerNormalization", d.input(shape), d.weights(shape[-1]), d.weights(shape[-1]))


@recipe(NORMS, HALF)
def rms_norm(d: Draw) -> Graph:
    shape = d.tokens()
    return op("RMSNormalization", d.input(shape), d.weights(shape[-1]), opset=23)


@recipe(NORMS)
def batch_norm(d: Draw) -> Graph:
    shape = d.image(d.rank())
    statistics = (d.uniform(shape[1:2], 0.5, 2).array for _ in range(4))
    return op("BatchNormalization", d.input(shape), *statistics)


@recipe(NORMS, HALF)
def instance_norm(d: Draw) -> Graph:
    shape = d.image(d.rank())
    return op("InstanceNormalization", d.input(shape), d.weights(shape[1]), d.weights(shape[1]))


@recipe(NORMS, HALF)
def group_norm(d: Draw) -> Graph:
    shape = d.image(d.rank(), (32, 64, 128, 320, 512))
    scale, bias = d.weights(shape[1]), d.weights(shape[1])
    return op("GroupNormalization", d.input(shape), scale, bias, num_groups=d.pick(8, 32))


@recipe(NORMS, F32)
def local_response_norm(d: Draw) -> Graph:
    return op("LRN", d.input(d.image(channels=(64, 96, 192, 256))), size=5)


@recipe(NORMS, ("f32", "f64"))
def lp_norm(d: Draw) -> Graph:
    shape = d.pick(d.matrix(), d.image(channels=CHANNELS))
    return op("LpNormalization", d.input(shape), axis=1, p=d.pick(1, 2, 2))


@recipe(FUSED, HALF)
def skip_layer_norm(d: Draw) -> Graph:
    shape = d.tokens()
    operands = (d.input(shape), d.input(shape), d.weights(shape[-1]))
    name = d.pick("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
    return op(name, *operands, domain=MICROSOFT, epsilon=1e-5)


@recipe("Losses", F32)
def cross_entropy(d: Draw) -> Graph:
    shape = d.pick(d.matrix((10, 1000, 32000)), d.image(channels=(2, 19, 21)))
    labels = d.indices([shape[0], *shape[2:]], shape[1])
    return op("SoftmaxCrossEntropyLoss", d.input(shape), labels)


@recipe("Losses", F32)
def negative_log_likelihood(d: Draw) -> Graph:
    shape = d.pick(d.matrix((10, 100, 1000)), d.image(channels=(2, 19, 21)))
    labels = d.indices([shape[0], *shape[2:]], shape[1])
    return op("NegativeLogLikelihoodLoss", d.uniform(shape, -9, 0), labels).reading_part()
