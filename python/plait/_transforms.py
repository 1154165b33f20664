"""The transforms that make functions of functions."""

import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar, cast, overload

from plait import _tensors

__all__ = ["checkpoint", "custom_jvp", "custom_vjp", "grad", "jit", "on", "value_and_grad", "vmap"]

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

# A function's attributes are not copied: those of a callable layer are its tensors.
_wraps = functools.partial(functools.wraps, updated=())


@overload
def jit(
    f: Callable[P, U],
    *,
    dynamic: str | Sequence[str] = (),
    give_up: int | str | Sequence[int | str] = (),
) -> Callable[P, U]: ...


@overload
def jit(
    *, dynamic: str | Sequence[str] = (), give_up: int | str | Sequence[int | str] = ()
) -> Callable[[Callable[P, U]], Callable[P, U]]: ...


def jit(
    f: Callable[P, U] | None = None,
    *,
    dynamic: str | Sequence[str] = (),
    give_up: int | str | Sequence[int | str] = (),
) -> Callable[..., Any]:
    """Returns a function that runs `f` as one compiled program.

    `f` is traced and compiled once for each signature. A signature is the dtype and shape of each
    tensor argument, and the value of every other argument, such as a Python number. The tensors
    that `f` captures are frozen when it is traced.

    Without `f`, it returns a decorator: `@jit(dynamic="batch")`.

    Args:
        f: A function of trees of tensors.
        dynamic: The names of the axes whose size may change without a new compilation. A call need
            not have them all. If a new size causes another trace, and no argument has ever had one
            of these names, `jit` warns that the name may be misspelled.
        give_up: The positions or names of arguments to donate. Their memory is reused for the
            results that are like them, so a KV cache or an optimizer's state is updated in place.
            Their tensors must not be used after the call.
    """
    if f is None:
        return functools.partial(jit, dynamic=dynamic, give_up=give_up)
    try:
        run = _tensors._Programs(dynamic).run
    except TypeError:
        raise TypeError(
            f"jit: `dynamic` must be a name or a sequence of names, not {dynamic!r}; name a "
            "tensor's axes with asarray(x, axes=...) or named()"
        ) from None
    state = _positions_and_names(f, [give_up] if isinstance(give_up, int | str) else give_up)
    # Kept here, where the garbage collector sees it: a setting may refer to the jitted function.
    settings: dict[Any, int] = {}
    traced = _watching_axes(f, [dynamic] if isinstance(dynamic, str) else dynamic) if dynamic else f

    @_wraps(f)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        return run(traced, settings, state, args, kwargs)

    return cast(Callable[P, U], jitted)


def _watching_axes(f: Callable[..., U], dynamic: Sequence[str]) -> Callable[..., U]:
    """`f`, which warns if it is traced for new sizes while a name in `dynamic` has matched nothing.

    A missing axis is no error, as one function may serve a batch and also a single example.
    """
    unseen = list(dynamic)
    sizes_by_axes: dict[object, object] = {}

    def traced(*args: Any, **kwargs: Any) -> U:
        if unseen:
            tensors = _tensors.flatten((args, kwargs))
            names = sorted({name for x in tensors for name in x.axes})
            unseen[:] = [name for name in unseen if name not in names]
            sizes = [[n if isinstance(n, int) else None for n in x.shape] for x in tensors]
            axes = tuple((x.ndim, x.axes) for x in tensors)
            if unseen and sizes_by_axes.setdefault(axes, sizes) != sizes:
                warnings.warn(
                    f"jit: compiling again for new sizes; `dynamic` has {unseen}, but no argument "
                    f"has had such an axis. The arguments' named axes are {names}",
                    stacklevel=3,
                )
        return f(*args, **kwargs)

    return traced


def _positions_and_names(
    f: Callable[..., object], arguments: Sequence[int | str]
) -> tuple[int | str, ...]:
    """Each argument in both the ways in which a caller may pass it."""
    if not arguments:
        return ()
    parameters = inspect.signature(f).parameters.values()
    kinds = {parameter.kind for parameter in parameters}
    keywords = {parameter.name for parameter in parameters}
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    found: list[int | str] = []
    for argument in arguments:
        if isinstance(argument, str):
            exists = argument in keywords or inspect.Parameter.VAR_KEYWORD in kinds
            found += [argument, names.index(argument)] if argument in names else [argument]
        else:
            is_extra = argument >= len(names) and inspect.Parameter.VAR_POSITIONAL in kinds
            exists = 0 <= argument < len(names) or is_extra
            found += [argument, *names[argument : argument + 1]]
        if not exists:
            raise TypeError(f"jit: the function has no argument {argument!r} to give up")
    return tuple(found)


def value_and_grad(f: Callable[Concatenate[T, P], U]) -> Callable[Concatenate[T, P], tuple[U, T]]:
    """Returns a function that computes both the result of `f` and its gradient.

    The gradient is with respect to the first argument, and is a tree like that argument. `f`
    returns a scalar loss, or a tree whose first tensor is the loss and whose other tensors are
    auxiliary results.
    """

    @_wraps(f)
    def both(x: T, /, *args: P.args, **kwargs: P.kwargs) -> tuple[U, T]:
        return _tensors._value_and_grad(lambda traced: f(traced, *args, **kwargs), x)

    return both


def grad(f: Callable[Concatenate[T, P], object]) -> Callable[Concatenate[T, P], T]:
    """A function that gives the gradient of `f` with respect to its first argument.

    See `value_and_grad`.
    """
    both = value_and_grad(f)

    @_wraps(f)
    def gradient(x: T, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return both(x, *args, **kwargs)[1]

    return gradient


def vmap(f: Callable[P, U], axis: str | int = 0) -> Callable[P, U]:
    """Vectorizes `f`: returns a function that applies `f` at each position of `axis`.

    `f` sees one slice of each tensor that has the axis, and the other tensors whole. Each result
    gets the axis as its first. If `axis` is a position, it applies to every positional tensor that
    is not a scalar, so let `f` capture the tensors that it needs whole.
    """

    @_wraps(f)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        return _tensors._vmap(f, axis, *args, **kwargs)

    return cast(Callable[P, U], mapped)


def checkpoint(f: Callable[P, U]) -> Callable[P, U]:
    """Gradient checkpointing: returns `f` in a form that trades time for memory.

    Reverse mode keeps only the tensors that `f` takes or captures, and runs `f` again in the
    backward pass. The results and the derivatives are the same.
    """

    @_wraps(f)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        return _tensors._checkpoint(f, *args, **kwargs)

    return cast(Callable[P, U], checkpointed)


def custom_jvp(f: Callable[[T], U], rule: Callable[[T, U, T], U]) -> Callable[[T], U]:
    """`f`, a function of one tree, with a derivative of its own for both modes.

    `rule(x, y, dx)` gives the tangent of `y = f(x)`, and must be linear in `dx`.
    """
    return cast(Callable[[T], U], _wraps(f)(lambda x: _tensors._custom(f, rule, x, True)))


def custom_vjp(f: Callable[[T], U], rule: Callable[[T, U, U], T]) -> Callable[[T], U]:
    """`f`, a function of one tree, with a derivative of its own, written for reverse mode.

    `rule(x, y, dy)` gives the gradient with respect to `x`. If it is linear in `dy`, it serves
    forward mode too.
    """
    return cast(Callable[[T], U], _wraps(f)(lambda x: _tensors._custom(f, rule, x, False)))


def on(device: str, f: Callable[P, U], *, device_index: int = 0) -> Callable[P, U]:
    """Returns a function that runs all the ops of `f` on one device.

    `device` is "cpu", "opencl" or "cuda", and `device_index` says which of `devices(device)`.
    """

    @_wraps(f)
    def placed(*args: Any, **kwargs: Any) -> Any:
        return _tensors._on(f, device, device_index, *args, **kwargs)

    return cast(Callable[P, U], placed)
