"""The recipes. Importing a module lists its own in `RECIPES`."""

from sweep.recipes import (
    attention,
    control,
    convolutions,
    images,
    indexing,
    maps,
    movement,
    products,
    quantized,
    reductions,
    selection,
    signals,
)

__all__ = [
    "attention",
    "control",
    "convolutions",
    "images",
    "indexing",
    "maps",
    "movement",
    "products",
    "quantized",
    "reductions",
    "selection",
    "signals",
]
