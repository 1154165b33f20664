"""Where a session's model came from. The session keeps only its packed weights."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from plait import _native
from plait._native import Error

ModelSource = str | os.PathLike[str] | bytes
Version = tuple[int, ...] | None


class Source:
    """Loads a model, and can load that same model again."""

    def __init__(self, model: ModelSource) -> None:
        self._versions: dict[Path, Version] = {}
        self._model: str | bytes
        if isinstance(model, bytes | bytearray | memoryview):
            self._model = bytes(model)
        elif isinstance(model, str | os.PathLike):
            self._model = os.fsdecode(model)
            # The working directory may change, or be gone already.
            self._path = Path(self._model)
            with contextlib.suppress(FileNotFoundError):
                self._path = self._path.absolute()
            self._versions[self._path] = _version_of(self._path)
        else:
            raise TypeError(f"expected a path or a model's bytes, got {type(model).__name__}")

    def load(self) -> _native.Model:
        if isinstance(self._model, bytes):
            return _native.load_bytes(self._model)
        return _native.load_file(self._model)

    def watch(self, external_data: Iterable[Path]) -> None:
        """Notes the versions of the files beside the model."""
        if isinstance(self._model, str):
            for location in external_data:
                file = self._path.parent / location
                self._versions.setdefault(file, _version_of(file))

    def load_again(self) -> _native.Model:
        if isinstance(self._model, bytes):
            return self.load()
        self._require_same_files()
        model = _native.load_file(self._path)
        self._require_same_files()
        return model

    def _require_same_files(self) -> None:
        for file, version in self._versions.items():
            if _version_of(file) != version:
                raise Error(
                    f"{file}: the file has changed since the session loaded it, so the model "
                    "cannot be compiled for another device; make a new session"
                )


def _version_of(file: Path) -> Version:
    """Any write changes it, even one that puts the old time of modification back."""
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
