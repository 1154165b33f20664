"""Execution providers: ONNX Runtime's names for the devices that a model can run on."""

from collections.abc import Mapping, Sequence

from plait._native import Error

Provider = str | tuple[str, Mapping[str, object]]
"""A name, or a name with options."""


def get_available_providers() -> list[str]:
    return ["CPUExecutionProvider"]


def get_device() -> str:
    return "CPU"


def choose_provider(wanted: Sequence[Provider] | None) -> str:
    """The first available provider of those wanted. Wanting none in particular gives the CPU."""
    available = get_available_providers()
    if isinstance(wanted, str):
        wanted = [wanted]
    names = [entry if isinstance(entry, str) else entry[0] for entry in wanted or available]
    for name in names:
        if name in available:
            return name
    raise Error(f"none of the providers {names} is available; Plait has {available}")
