"""Elementwise ops, and those that make a tensor from little or nothing."""

import math

import numpy as np
from onnx import TensorProto, numpy_helper

from sweep.draw import Draw
from sweep.graphs import MICROSOFT, Graph, Input, Operand, integers, op, program
from sweep.recipe import ANY, F32, HALF, NUMBERS, recipe

ACTIVATIONS = "Activations"
ARITHMETIC = "Arithmetic and logic"
GENERATORS = "Constants and generators"
RANDOM = "Random numbers"


def or_constant(d: Draw, tensor: Input, value: float) -> Operand:
    return tensor if d.pick(True, False) else d.constant(value)


@recipe(ACTIVATIONS)
def rectifier(d: Draw) -> Graph:
    name = d.pick("Relu", "LeakyRelu", "HardSigmoid", "HardSwish", "ThresholdedRelu", "Softsign")
    return op(name, d.input(d.activations()))


@recipe(ACTIVATIONS)
def smooth_activation(d: Draw) -> Graph:
    return op(d.pick("Sigmoid", "Elu", "Selu", "Softplus", "Mish"), d.input(d.activations()))


@recipe(ACTIVATIONS, HALF)
def gelu(d: Draw) -> Graph:
    return op("Gelu", d.input(d.tokens()), approximate=d.pick("none", "tanh"))


@recipe(ACTIVATIONS)
def prelu(d: Draw) -> Graph:
    shape = d.image()
    return op("PRelu", d.input(shape), d.weights(shape[1], 1, 1))


@recipe(ARITHMETIC, NUMBERS)
def binary(d: Draw) -> Graph:
    shape = d.activations()
    return op(d.pick("Add", "Sub", "Mul", "Max", "Min"), d.input(shape), d.input(shape))


@recipe(ARITHMETIC, NUMBERS)
def broadcast(d: Draw) -> Graph:
    shape = d.pick(d.activations(), d.matrix((2, 3, 4, 6, 85)))
    kept = d.pick(0, 1, len(shape) - 1)
    other = [extent if axis in (0, kept) else 1 for axis, extent in enumerate(shape)]
    return op(d.pick("Add", "Mul"), d.input(shape), d.input(d.pick(other, shape[-1:])))


@recipe(ARITHMETIC, NUMBERS)
def divide(d: Draw) -> Graph:
    shape = d.activations()
    divisor = or_constant(d, d.uniform(shape, 1, 9), 7)
    name = "Div" if d.dtype.kind == "f" else d.pick("Div", "Mod")
    return op(name, d.input(shape), divisor)


@recipe(ARITHMETIC)
def exponential(d: Draw) -> Graph:
    return op(d.pick("Exp", "Tanh", "Erf"), d.input(d.activations()))


@recipe(ARITHMETIC)
def root_or_logarithm(d: Draw) -> Graph:
    return op(d.pick("Log", "Sqrt", "Reciprocal"), d.uniform(d.activations(), 0.01, 10))


@recipe(ARITHMETIC)
def trigonometric(d: Draw) -> Graph:
    name = d.pick("Sin", "Cos", "Sin", "Cos", "Tan", "Atan", "Asin", "Acos", "Sinh", "Asinh")
    limit = 100 if name in ("Sin", "Cos") else 1
    return op(name, d.uniform(d.activations(), -limit, limit))


@recipe(ARITHMETIC)
def power(d: Draw) -> Graph:
    return op("Pow", d.uniform(d.activations(), 0.01, 4), d.constant(d.pick(2, 3, 0.5, 0.3, 2.2)))


@recipe(ARITHMETIC)
def rounding(d: Draw) -> Graph:
    return op(d.pick("Floor", "Round", "Abs", "Neg", "Sign"), d.input(d.activations()))


@recipe(ARITHMETIC, NUMBERS)
def clip(d: Draw) -> Graph:
    return op("Clip", d.input(d.activations()), d.constant(0), d.constant(6))


@recipe(ARITHMETIC, NUMBERS)
def compare(d: Draw) -> Graph:
    shape = d.activations()
    return op(d.pick("Less", "Equal"), d.input(shape), or_constant(d, d.input(shape), 0))


@recipe(ARITHMETIC, ANY)
def where(d: Draw) -> Graph:
    shape = d.activations()
    return op("Where", d.input(shape, bool), d.input(shape), or_constant(d, d.input(shape), 0))


@recipe(ARITHMETIC, ANY)
def cast(d: Draw) -> Graph:
    narrower = d.pick(TensorProto.FLOAT16, TensorProto.INT32, TensorProto.UINT8, TensorProto.INT64)
    to = narrower if d.dtype == np.float32 else TensorProto.FLOAT
    return op("Cast", d.uniform(d.activations(), 0, 255), to=to)


@recipe(ARITHMETIC, ("i32", "i64", "u8"))
def bitwise(d: Draw) -> Graph:
    shape = d.activations()
    return op(d.pick("BitwiseAnd", "BitwiseXor"), d.input(shape), d.input(shape))


@recipe("Experimental ops of old opsets", F32)
def image_scaler(d: Draw) -> Graph:
    image = d.input(d.image(channels=(3,)))
    return op("ImageScaler", image, opset=8, scale=1 / 255, bias=[-0.5, -0.4, -0.3])


@recipe("Fused parts of transformers", HALF)
def bias_gelu(d: Draw) -> Graph:
    shape = d.tokens()
    name = d.pick("BiasGelu", "FastGelu")
    return op(name, d.input(shape), d.weights(shape[-1]), domain=MICROSOFT)


@recipe(GENERATORS, ("f32", "i64"))
def one_hot(d: Draw) -> Graph:
    rows, classes = d.matrix((10, 21, 80, 256, 1000))
    return op("OneHot", d.indices([rows], classes), np.array(classes), d.constant([0, 1]))


@recipe(GENERATORS, ("f32", "f64", "i64"))
def triangle(d: Draw) -> Graph:
    side = d.extent(math.sqrt(d.elements))
    return op("Trilu", d.input((side, side)), upper=d.pick(0, 1))


@recipe(GENERATORS, NUMBERS)
def fill(d: Draw) -> Graph:
    shape = Input(integers(*d.tokens()), [3])
    return op("ConstantOfShape", shape, value=numpy_helper.from_array(d.constant([1])))


@recipe(GENERATORS, ("i64", "i32", "f32"))
def count_up(d: Draw) -> Graph:
    return op("Range", d.constant(0), Input(d.constant(int(d.elements)), []), d.constant(1))


@recipe(RANDOM, F32, math.inf)
def random_like(d: Draw) -> Graph:
    name = d.pick("RandomNormalLike", "RandomUniformLike")
    return program(f"noise = {name}(x)", "y = Add(x, noise)", x=d.input(d.activations()))


@recipe(RANDOM, F32, math.inf)
def dropout(d: Draw) -> Graph:
    return op("Dropout", d.input(d.tokens()), d.constant(0.1), np.array(True))


@recipe(RANDOM, F32, math.inf)
def multinomial(d: Draw) -> Graph:
    return op("Multinomial", d.input(d.matrix((1000, 32000))), sample_size=d.pick(1, 1, 8))
