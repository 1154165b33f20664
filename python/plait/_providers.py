"""Execution providers: ONNX Runtime's names for the devices that a model can run on."""

import warnings
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

from plait import _native
from plait._native import Device, Error

ProviderOptions = Mapping[str, object]
Provider = str | tuple[str, ProviderOptions]
"""A name, or a name with options."""

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
# OpenCL comes last, since its device may be the CPU itself, and far slower than Plait's own code.
_DEVICES = {CUDA: Device.cuda, CPU: Device.cpu, "OpenCLExecutionProvider": Device.opencl}


@dataclass(frozen=True)
class Choice:
    name: str
    device: Device
    index: int = 0
    tf32: bool = False

    def options(self) -> dict[str, str]:
        """Those that choose this again, as text, which is how ONNX Runtime reports them."""
        options = {} if self.name == CPU else {"device_id": str(self.index)}
        return options | {"use_tf32": str(int(self.tf32))} if self.name == CUDA else options


def get_available_providers() -> list[str]:
    """The names of the execution providers whose drivers are installed.

    It starts no GPU's driver, so the process can still fork afterwards.
    """
    return [name for name, device in _DEVICES.items() if _native.is_installed(device)]


def get_all_providers() -> list[str]:
    """The names of all of Plait's execution providers, whether or not they are available."""
    return list(_DEVICES)


def get_device() -> str:
    """Returns "GPU" if CUDA is installed, and otherwise "CPU"."""
    return "GPU" if _native.is_installed(Device.cuda) else "CPU"


def choose_provider(
    wanted: Sequence[Provider] | None,
    options: Sequence[ProviderOptions] | None,
    unmissed: Container[str] = (),
) -> Choice:
    """The first available provider of those wanted. Wanting none in particular gives the CPU.

    Passing one over gives a warning, unless it is among `unmissed`.
    """
    entries = [wanted] if isinstance(wanted, str) else wanted or [CPU]
    obstacles = []
    for position, entry in enumerate(entries):
        listed = options[position] if options and position < len(options) else {}
        name, settings = (entry, listed) if isinstance(entry, str) else entry
        if name in unmissed:
            continue
        if obstacle := find_obstacle(name):
            obstacles.append(f"{name}: {obstacle}")
            continue
        if obstacles:
            warnings.warn(f"using {name} in place of {'; '.join(obstacles)}", stacklevel=4)
        if name == CPU:
            return Choice(name, Device.cpu)
        tf32 = _whole_number(settings, "use_tf32") != 0
        return Choice(name, _DEVICES[name], _whole_number(settings, "device_id"), tf32)
    raise Error(f"no provider is available: {'; '.join(obstacles)}")


def find_obstacle(name: str) -> str | None:
    """Why the provider cannot be used, if it cannot. Finding out starts its driver."""
    if name not in _DEVICES:
        return f"Plait has only {', '.join(_DEVICES)}"
    try:
        _native.require_device(_DEVICES[name])
    except Error as error:
        return str(error)
    return None


def _whole_number(settings: ProviderOptions, key: str) -> int:
    """ONNX Runtime takes a number or its text."""
    text = str(settings.get(key, 0))
    text = {"True": "1", "False": "0"}.get(text, text)
    if not (text.isdecimal() and int(text) < 2**31):
        raise Error(f"{key} must be a whole number, not {settings[key]!r}")
    return int(text)
