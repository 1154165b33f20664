"""A recipe draws the graphs of one op, or of one common use of it."""

from collections.abc import Callable
from dataclasses import dataclass

from sweep.draw import Draw
from sweep.graphs import Graph

F32 = ("f32",)
HALF = ("f32", "f16")
FLOATS = ("f32", "f16", "f64")
NUMBERS = (*FLOATS, "i32", "i64")
ANY = (*NUMBERS, "u8")

# The tolerance of an op that rounds to 8 bits, where two right results may be a step or two apart.
ROUNDED = 2e-2

Make = Callable[[Draw], Graph]


@dataclass(frozen=True)
class Recipe:
    name: str
    family: str  # As docs/reference/onnx-ops.md has it.
    make: Make
    dtypes: tuple[str, ...]  # The first is the usual one.
    tolerance: float  # Where its dtype's is too strict for any two runtimes.


RECIPES: list[Recipe] = []


def recipe(
    family: str, dtypes: tuple[str, ...] = FLOATS, tolerance: float = 0
) -> Callable[[Make], Make]:
    """Lists a function in `RECIPES`, under its name."""

    def enter(make: Make) -> Make:
        name = make.__name__.replace("_", "-")
        RECIPES.append(Recipe(name, family, make, dtypes, tolerance))
        return make

    return enter
