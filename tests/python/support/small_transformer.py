"""A language model with what exporters do to one, and its loss in NumPy.

Its values are formulas, so that the checkpoints in tests/cases fit it for ever.
"""

import numpy as np

from training_runs import cross_entropy, save

LENGTH, WIDTH, VOCABULARY = 4, 6, 5

BODY = """
    "norm2.weight" = Identity("norm1.weight")
    "norm2.bias" = Identity("norm1.bias")
    ["/embed/Gather"] x = Gather("embed.weight", ids)
    ["/norm1/Norm"] a = LayerNormalization(x, "norm1.weight", "norm1.bias")
    ["/attention/query/MatMul"] q = MatMul(a, "onnx::MatMul_1")
    k = Transpose<perm = [0, 2, 1]>(a)
    products = MatMul(q, k)
    ["/attention/Mul"] scaled = Mul(products, "attention.scale")
    ["/attention/Add"] biased = Add(scaled, "attention.position")
    ["/attention/Add_1"] scores = Add(biased, "attention.mask")
    chances = Softmax(scores)
    mixed = MatMul(chances, a)
    ["/norm2/Norm"] b = LayerNormalization(mixed, "norm2.weight", "norm2.bias")
    sum = Add(x, b)
    ["/norm3/Norm"] c = LayerNormalization(sum, "norm1.weight", "norm1.bias")
    ["/head/MatMul"] out = MatMul(c, "onnx::MatMul_2")
"""
HEAD = "onnx::MatMul_2"


def spread(*shape):
    return ((np.arange(np.prod(shape)) * 7 % 11 - 5) / 8).reshape(shape).astype("f4")


STORED = {
    "embed.weight": spread(VOCABULARY, WIDTH),
    "norm1.weight": np.ones(WIDTH, "f4"),
    "norm1.bias": np.zeros(WIDTH, "f4"),
    "onnx::MatMul_1": spread(WIDTH, WIDTH),
    "attention.scale": np.array([0.5], "f4"),
    "attention.position": np.zeros((LENGTH, LENGTH), "f4"),
    "attention.mask": np.triu(np.full((LENGTH, LENGTH), -1e4, "f4"), 1),
    HEAD: spread(VOCABULARY, WIDTH).T,
}
CONSTANTS = ["attention.scale", "attention.mask"]
# The parameters that the module had before it was exported, under the names that they get back.
LEARNED = {name: STORED[name] for name in STORED if name not in [*CONSTANTS, HEAD]} | {
    f"{norm}.{role}": STORED[f"norm1.{role}"]
    for norm in ("norm2", "/norm3/Norm")
    for role in ("weight", "bias")
}

IDS = np.arange(6 * LENGTH).reshape(6, LENGTH) * 3 % 7 % VOCABULARY
LABELS = (IDS + 1) % VOCABULARY


def save_transformer():
    save(f"int64[n, {LENGTH}] ids", BODY, STORED, ids=IDS, y=LABELS)


def transformer_loss(weights):
    def norm(x, name):
        x = x - x.mean(axis=-1, keepdims=True)
        x = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["embed.weight"][IDS]
    a = norm(x, "norm1")
    scores = a @ weights["onnx::MatMul_1"] @ a.swapaxes(1, 2) * STORED["attention.scale"]
    terms = np.exp(scores + weights["attention.position"] + STORED["attention.mask"])
    mixed = terms / terms.sum(axis=-1, keepdims=True) @ a
    return cross_entropy(
        norm(x + norm(mixed, "norm2"), "/norm3/Norm") @ weights["embed.weight"].T, LABELS
    )
