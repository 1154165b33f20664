"""The cases of one seed. Each is drawn by itself, so a filter changes none of them."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import sweep.recipes  # noqa: F401
from sweep.draw import SIZES, Draw
from sweep.graphs import Graph, as_model
from sweep.recipe import RECIPES, Recipe

SYMBOLIC_SHARE = 1 / 3


@dataclass(frozen=True)
class Case:
    recipe: Recipe
    size: str
    dtype: str
    seed: int
    symbolic: bool

    @property
    def name(self) -> str:
        return f"{self.recipe.name}.{self.size}.{self.dtype}.{self.seed}"

    def graph(self) -> Graph:
        return self.recipe.make(Draw(self.name, self.size, self.dtype))

    def save(self, graph: Graph, folder: Path) -> Path:
        """Writes NAME.onnx, with its inputs beside it in NAME.npz."""
        path = folder / f"{self.name}.onnx"
        onnx.save(as_model(graph, self.symbolic), path)
        np.savez(path.with_suffix(".npz"), allow_pickle=False, **graph.feed())
        return path


@dataclass(frozen=True)
class Filter:
    families: str = ""  # These two are patterns, which match any part of a name in any case.
    recipes: str = ""
    sizes: Sequence[str] = tuple(SIZES)
    dtypes: Sequence[str] = ()  # If there are any, each is drawn at every size.
    extents: str = "mixed"  # Or "fixed", or "symbolic".

    def admits(self, recipe: Recipe) -> bool:
        pairs = ((self.families, recipe.family), (self.recipes, recipe.name))
        return all(re.search(pattern, name, re.IGNORECASE) for pattern, name in pairs)


def fresh_seed() -> int:
    return random.randrange(10**5)


def case_named(name: str) -> Case:
    """With fixed extents."""
    recipe, size, dtype, seed = name.split(".")
    return Case(next(it for it in RECIPES if it.name == recipe), size, dtype, int(seed), False)


def variants(recipe: Recipe, seed: int, dtypes: Sequence[str]) -> list[tuple[str, str]]:
    """By default, every size in the recipe's usual dtype, and one size in one of its others."""
    if dtypes:
        return [(size, dtype) for dtype in dtypes if dtype in recipe.dtypes for size in SIZES]
    usual, *others = recipe.dtypes
    choice = random.Random(f"{recipe.name}.{seed}").choice
    extra = [(choice(list(SIZES)), choice(others))] if others else []
    return [(size, usual) for size in SIZES] + extra


def draw_cases(seed: int, wanted: Filter) -> Iterator[Case]:
    for recipe in filter(wanted.admits, RECIPES):
        for size, dtype in variants(recipe, seed, wanted.dtypes):
            by_lot = random.Random(f"{seed}.{recipe.name}.{size}.{dtype}").random() < SYMBOLIC_SHARE
            symbolic = {"mixed": by_lot, "fixed": False, "symbolic": True}[wanted.extents]
            if size in wanted.sizes:
                yield Case(recipe, size, dtype, seed, symbolic)
