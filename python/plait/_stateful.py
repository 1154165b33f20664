"""A session that keeps some outputs as the next call's inputs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

from numpy.typing import NDArray

from plait import _native
from plait._arrays import InputLike, as_input, as_output
from plait._options import SessionOptions
from plait._ports import NodeArg
from plait._providers import Provider
from plait._session import InferenceSession
from plait._source import ModelSource


class StatefulSession(InferenceSession):
    """Holds a key/value cache, or a recurrent network's hidden state, from call to call.

    `keep` maps outputs' names to inputs' names, and a `*` in both stands for the same text:
    `{"present.*": "past_key_values.*"}`. Those are left out of `get_inputs`, `get_outputs` and
    `run`. A call that raises changes nothing.
    """

    _executable: _native.StatefulSession

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        keep: Mapping[str, str],
    ) -> None:
        self._kept = list(keep.items())
        super().__init__(path_or_bytes, sess_options, providers, provider_options)
        self._state_dtypes = {port.name: port.dtype for port in self._executable.states}

    def get_states(self) -> list[NodeArg]:
        """The inputs that are kept."""
        return self._describe(self._executable.states)

    def get_state(self, name: str) -> NDArray[Any]:
        """A copy of what the next call gets for the input `name`."""
        return as_output(self._executable.get_state(name), self._state_dtypes[name])

    def set_state(self, name: str, value: InputLike) -> None:
        """Replaces what the next call gets for the kept input `name`."""
        self._executable.set_state(*as_input(name, value, self._state_dtypes.get(name)))

    def reset_state(self) -> None:
        """Resets the kept inputs to zeros, and a KV cache to an empty past."""
        self._executable.reset_state()

    def fork(self) -> Self:
        """A session that shares this one's compilation, and has a copy of its state."""
        return copy.copy(self)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _executable=self._executable.fork())
        return other

    def _compile(self, model: _native.Model, options: _native.Options) -> _native.StatefulSession:
        session = _native.StatefulSession(model, self._kept, options)
        if hasattr(self, "_executable"):
            for name, dtype in self._state_dtypes.items():
                session.set_state(*as_input(name, self.get_state(name), dtype))
        return session
