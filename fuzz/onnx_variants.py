"""Models that are well-formed protobuf but wrong in some way, which changing bytes seldom gives."""

import random
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import numpy_helper

INTEGERS = (0, 1, -1, 2, -2, 3, 5, 64, 2**31, -(2**31), 2**40, 2**62, 2**63 - 1, -(2**63))
FLOATS = (0.0, -1.0, 0.5, 1e30, -1e30, 1e-30, float("inf"), float("nan"))


def change_attribute(model: onnx.ModelProto, chance: random.Random) -> None:
    attribute = chance.choice(chance.choice(model.graph.node).attribute)
    if attribute.type == attribute.INT:
        attribute.i = chance.choice(INTEGERS)
    elif attribute.type == attribute.FLOAT:
        attribute.f = chance.choice(FLOATS)
    elif chance.random() < 0.7:
        attribute.ints[chance.randrange(len(attribute.ints))] = chance.choice(INTEGERS)
    else:
        del attribute.ints[chance.randrange(len(attribute.ints)) :]


def add_attribute(model: onnx.ModelProto, chance: random.Random) -> None:
    node = chance.choice(model.graph.node)
    name, known = chance.choice(list(onnx.defs.get_schema(node.op_type).attributes.items()))
    values = chance.choices(INTEGERS, k=chance.randrange(1, 5))
    is_list = known.type == onnx.defs.OpSchema.AttrType.INTS
    node.attribute.insert(0, onnx.helper.make_attribute(name, values if is_list else values[0]))


def change_type(model: onnx.ModelProto, chance: random.Random) -> None:
    tensor = chance.choice(model.graph.input).type.tensor_type
    axes = tensor.shape.dim
    match chance.randrange(5):
        case 0:
            tensor.elem_type = chance.randrange(1, 17)
        case 1:
            del axes[chance.randrange(len(axes)) :]
        case 2:
            axes.add(dim_value=chance.randrange(3))
        case 3:
            chance.choice(axes).dim_param = chance.choice("mn")
        case _:
            chance.choice(axes).dim_value = chance.choice(INTEGERS)


def make_constant(model: onnx.ModelProto, chance: random.Random) -> None:
    """The importer computes with the values of small inputs, if it knows them."""
    given = model.graph.input.pop(chance.randrange(len(model.graph.input)))
    tensor = given.type.tensor_type
    shape = [min(max(axis.dim_value, 0), 8) for axis in tensor.shape.dim[:3]]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    pool: Sequence[float] = FLOATS if dtype.kind == "f" else INTEGERS
    values = np.array([chance.choice([1, 2, chance.choice(pool)]) for _ in np.ndindex(*shape)])
    with np.errstate(all="ignore"):
        array = values.reshape(shape).astype(dtype)
    model.graph.initializer.append(numpy_helper.from_array(array, given.name))


def rewire(model: onnx.ModelProto, chance: random.Random) -> None:
    node = chance.choice(model.graph.node)
    names = chance.choice([node.input, node.output])
    place = chance.randrange(len(names))
    if chance.random() < 0.3:
        del names[place:]
    else:
        names[place] = chance.choice(["", *node.input])


def change_opset(model: onnx.ModelProto, chance: random.Random) -> None:
    model.opset_import[0].version = chance.randrange(6, 27)


CHANGES: list[Callable[[onnx.ModelProto, random.Random], None]] = [
    change_attribute,
    add_attribute,
    change_type,
    change_type,
    make_constant,
    make_constant,
    rewire,
    change_opset,
]


def variant(original: onnx.ModelProto, chance: random.Random) -> bytes:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    for output in model.graph.output:
        output.ClearField("type")
    for change in chance.choices(CHANGES, k=chance.randrange(1, 5)):
        try:
            change(model, chance)
        except (IndexError, KeyError, ValueError, NotImplementedError, onnx.defs.SchemaError):
            continue  # The model has nothing of that kind to change.
    return bytes(model.SerializeToString())
