"""Trees, and the transforms and control flow over them."""

import collections
import dataclasses
import gc
import inspect
import signal
import sys
import threading
import warnings
import weakref

import numpy as np
import plait as pl
import pytest

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True, slots=True)
class Scaled:
    weight: pl.Tensor
    factor: float = 2.0


@dataclasses.dataclass
class Derived:
    weight: pl.Tensor

    def __post_init__(self):
        self.twice = self.weight * 2


def lists(tree):
    return {path: x.tolist() for path, x in pl.flatten_named(tree)}


def address(x):
    return np.asarray(x).__array_interface__["data"][0]


def test_a_tree_keeps_its_containers_and_settings():
    x = pl.asarray(1)
    tree = {
        "b": [x, (None, "text", Point(x, 3))],
        7: collections.defaultdict(list, scaled=Scaled(x, 0.5)),
        "a": (Derived(x), np.int64(4)),
    }
    mapped = pl.map_tensors(lambda a, b: a + b, tree, dict(reversed(tree.items())))
    assert list(lists(mapped).items()) == [
        ("b.0", 2),
        ("b.1.2.x", 2),
        ("7.scaled.weight", 2),
        ("a.0.weight", 2),
        ("a.0.twice", 4),
        ("a.1", 8),
    ]
    assert (mapped["b"][1][:2], mapped["b"][1][2].y) == ((None, "text"), 3)
    assert (mapped[7]["scaled"].factor, mapped[7]["missing"]) == (0.5, [])
    assert lists(pl.unflatten(tree, pl.flatten(mapped))) == lists(mapped)


def test_trees_that_do_not_fit_are_refused():
    x = pl.asarray(1)
    with pytest.raises(pl.Error, match='expected "a", but got "b"'):
        pl.map_tensors(lambda a, b: a, {"a": x}, {"b": x})
    with pytest.raises(pl.Error, match="holds 1 tensors, but 2"):
        pl.unflatten([x], [x, x])
    endless = []
    endless.append(endless)
    with pytest.raises(pl.Error, match="contains itself"):
        pl.flatten(endless)
    with pytest.raises(TypeError, match="has a set"):
        pl.jit(lambda x: x)({1})


def test_jit_traces_once_for_each_signature():
    seen = []

    @pl.jit
    def scale(x, by=1, *, extra=None):
        """Its own docstring."""
        seen.append(by)
        return {"y": x * by, "extra": extra}

    x = pl.asarray([1, 2])
    for by in (2, 2, 2.0, True, 2):
        assert scale(x, by)["y"].tolist() == [by, 2 * by]
    assert [type(by) for by in seen] == [int, float, bool]
    assert scale(np.array([3, 4]), 2)["y"].tolist() == [6, 8]
    assert len(seen) == 3
    for extra in (abs, len, abs, Scaled(x, 0.0), Scaled(x, -0.0)):
        found = scale(x, extra=extra, by=3)["extra"]
        assert found is extra or str(found.factor) == str(extra.factor)
    assert len(seen) == 7
    assert scale.__doc__ == "Its own docstring."


def test_a_dynamic_axis_compiles_once_and_has_a_size():
    def mean_square(x):
        (count,) = x.shape
        assert (str(2 * count + 1), count == x.size, count == 3) == ("2*batch + 1", True, False)
        with pytest.raises(pl.Error, match="dynamic"):
            len(x)
        return x @ x / count, count**-1.0, count > 2

    f = pl.jit(mean_square, dynamic=["batch"])
    before = pl.compilation_count()
    for count in (2, 4):
        found = f(pl.asarray([3.0] * count, axes=["batch"]))
        assert [y.item() for y in found] == [9, 1 / count, count > 2]
    assert pl.compilation_count() == before + 1


@pytest.mark.parametrize("give_up", [1, "cache", [1, "cache"]])
def test_state_that_is_given_up_is_updated_in_place(give_up):
    def step(x, cache):
        return x * 2, (cache[0] + x, cache[1] - x)

    f = pl.jit(step, give_up=give_up)
    x = pl.asarray([1.0, 2.0])
    first = cache = (pl.asarray([0.0, 0.0]), pl.asarray([5.0, 5.0]))
    places = [*map(address, cache)]
    y, cache = f(x, cache)
    y, cache = f(x, cache=cache)
    assert lists([y, *cache]) == {"0": [2, 4], "1": [2, 4], "2": [3, 1]}
    assert [*map(address, cache)] == places
    with pytest.raises(pl.Error, match='"0" of argument 1 was given up to jit'):
        f(x, first)
    with pytest.raises(pl.Error, match="given up to jit"):
        first[0] + 1


def test_what_else_holds_a_given_up_tensor_keeps_its_values():
    array = np.ones(2, np.float32)
    viewed, twice, captured = pl.asarray(array), pl.asarray(array), pl.asarray(array)
    view = np.asarray(viewed)
    f = pl.jit(lambda state, other: [x + other + captured for x in state], give_up=0)
    results = f([pl.from_dlpack(array), viewed, twice, twice, captured], twice)
    assert [x.tolist() for x in results] == [[3, 3]] * 5
    assert array.tolist() == view.tolist() == twice.tolist() == captured.tolist() == [1, 1]


def test_a_given_up_tensor_needs_no_successor():
    f = pl.jit(lambda state: state["b"] + 1, give_up=0)
    state = {"a": pl.asarray([1]), "b": pl.asarray([1.0]), "c": pl.asarray(True)}
    place = address(state["b"])
    y = f(state)
    assert (y.tolist(), address(y)) == ([2], place)
    with pytest.raises(TypeError, match="no argument 'cache'"):
        pl.jit(lambda state: state, give_up="cache")


def test_a_call_that_fails_gives_its_state_back():
    def broken(state):
        raise KeyError("of the user's")

    x = pl.asarray([1.0])
    with pytest.raises(KeyError, match="of the user's"):
        pl.jit(broken, give_up=0)(x)
    assert x.tolist() == [1]


def test_jit_reads_shared_memory_at_each_call_but_freezes_what_it_captures():
    array = np.ones((512, 256), np.float32)
    w, x = pl.from_dlpack(array), pl.asarray(np.ones((4, 512), np.float32))
    passed, captured = (
        pl.jit(lambda w, x: x @ w),
        pl.jit(lambda x: x + w.T @ np.eye(512, 1, dtype="f4")),
    )
    row = pl.asarray(0.0)
    for value in (1, 1, 1, 2):
        array[:] = value
        assert np.asarray(passed(w, x))[0, 0] == 512 * value
        assert np.asarray(captured(row))[0, 0] == 1


def test_a_jitted_method_does_not_keep_its_object_alive():
    class Model:
        def __init__(self):
            self.step = pl.jit(self.twice)

        def twice(self, x, _owner):
            return x * 2

    model = Model()
    assert model.step(pl.asarray(1), model).item() == 2
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_a_setting_among_the_results_does_not_keep_the_function_alive():
    class Model:
        def __init__(self):
            self.step = pl.jit(lambda x: (x * 2, self))

    model = Model()
    model.step(pl.asarray(1))
    gc.collect()
    assert model.step(pl.asarray(1))[1] is model
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_threads_share_a_jitted_function():
    f = pl.jit(lambda state, x: state + x, give_up=0)
    totals = {}

    def work(step):
        state = pl.asarray(np.zeros(step % 2 + 1))
        for _ in range(200):
            state = f(state, pl.from_dlpack(np.array(float(step))) * 1)
        totals[step] = state.tolist()[0]

    threads = [threading.Thread(target=work, args=[step]) for step in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {step: 200 * step for step in range(4)}


def test_other_threads_run_during_a_call():
    has_started, ticks = threading.Event(), []

    def tick():
        has_started.wait()
        ticks.append(1)

    count = pl.jit(lambda n: pl.while_loop(lambda i: i < n, lambda i: i + 1, pl.asarray(0)))
    count(pl.asarray(1))
    thread = threading.Thread(target=tick)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So only a call that releases the GIL lets the other thread in.
    try:
        thread.start()
        limit = pl.asarray(1000)
        has_started.set()
        assert any(count(limit) is None or ticks for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_a_signal_ends_an_endless_loop():
    def interrupt(*_):
        raise KeyError("from the handler")

    spin = pl.jit(lambda x: pl.while_loop(lambda x: x > 0, lambda x: x * 0.5 + 1, x))
    assert spin(pl.asarray(-1.0)).item() == -1
    before = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyError, match="from the handler"):
            spin(pl.asarray(1.0))
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert spin(pl.asarray(-2.0)).item() == -2


def test_errors_within_transforms_name_the_users_lines():
    line = inspect.currentframe().f_lineno
    with pytest.raises(pl.Error, match=f"^test_transforms.py:{line + 2}: .* jit is tracing"):
        pl.jit(lambda x: float(x))(pl.asarray(1.0))
    with pytest.raises(pl.Error, match=f"^test_transforms.py:{line + 4}: grad"):
        pl.grad(lambda x: x)(pl.asarray([1.0, 2.0]))
    with pytest.raises(TypeError, match=f"^test_transforms.py:{line + 6}: grad: .* no tensor"):
        pl.grad(lambda x: x)(1.0)


def test_a_gradient_is_a_tree_like_the_first_argument():
    def loss(layer, x, *, power):
        y = layer.weight @ x * layer.factor
        return y**power, {"y": y}

    layer, x = Scaled(pl.asarray([1.0, 2.0])), pl.asarray([3.0, 4.0])
    (value, extra), gradient = pl.jit(pl.value_and_grad(loss))(layer, x, power=2)
    assert (value.item(), extra["y"].item()) == (484, 22)
    assert (gradient.weight.tolist(), gradient.factor) == ([264, 352], 2.0)
    assert pl.grad(pl.grad(lambda x: x * x * x))(pl.asarray(2.0)).item() == 12
    assert lists(pl.gradients(x @ x, {"x": x})) == {"x": [6, 8]}


def test_jvp_and_vjp_line_up_by_key():
    def f(p):
        return {"product": p["a"] * p["b"], "sum": p["a"] + p["b"]}

    p, one, ten = {"a": pl.asarray(2.0), "b": pl.asarray(3.0)}, pl.asarray(1.0), pl.asarray(10.0)
    y, dy = pl.jvp(f, p, {"b": ten, "a": one})
    assert (lists(y), lists(dy)) == ({"product": 6, "sum": 5}, {"product": 23, "sum": 11})
    y, pull_back = pl.vjp(f, p)
    assert lists(pull_back({"sum": ten, "product": one})) == {"a": 13, "b": 12}


def test_custom_rules_replace_derivatives():
    x = pl.asarray(3.0)
    forward = pl.custom_jvp(lambda p: p[0] * p[1], lambda p, y, dp: dp[0] * y + dp[1])
    assert lists(pl.grad(forward)((x, x))) == {"0": 9, "1": 1}
    backward = pl.custom_vjp(lambda x: {"y": x * x}, lambda x, y, dy: dy["y"] * y["y"] + x)
    assert pl.jit(pl.grad(backward))(x).item() == 12


def test_vmap_maps_a_name_or_a_position():
    array = np.arange(6.0).reshape(2, 3)
    x, w = pl.asarray(array, axes=("batch", "pixel")), pl.asarray(np.ones(3), axes=["pixel"])
    each = pl.vmap(pl.grad(lambda w, x: w @ x), "batch")(w, x=x)
    assert (each.axes, each.tolist()) == (("batch", "pixel"), array.tolist())
    assert pl.vmap(lambda row, k: row @ row * k, -1)(array, pl.asarray(2)).tolist() == [18, 34, 58]
    assert pl.vmap(pl.vmap(lambda x: x + 1), 1)(array).tolist() == (array.T + 1).tolist()
    with pytest.raises(pl.Error, match="no axis 2"):
        pl.vmap(abs, 2)(array)


def test_cond_takes_one_branch():
    @pl.jit
    def f(x):
        return pl.cond(x > 0, lambda: {"a": x, "b": x * 2}, lambda: {"b": -x, "a": x * 3})

    assert [lists(f(pl.asarray(x))) for x in (1, -1)] == [{"a": 1, "b": 2}, {"a": -3, "b": 1}]


def test_extents_that_do_not_fit_a_branch_are_an_error_only_if_it_is_taken():
    x, y = pl.ones(2), pl.ones(3)
    assert pl.cond(True, lambda: x, lambda: x + y).tolist() == [1, 1]
    assert pl.cond(False, lambda: x + y, lambda: x).tolist() == [1, 1]
    with pytest.raises(pl.Error, match="do not broadcast"):
        pl.cond(False, lambda: x, lambda: x + y).tolist()
    with pytest.raises(pl.Error, match="do not broadcast"):
        pl.cond(True, lambda: x + y, lambda: y + x)


def test_other_errors_of_a_branch_are_raised_at_once_with_their_tracebacks():
    x = pl.ones(2)

    def lacks_the_axis():
        return pl.sum(x, axis="time")

    def raises_its_own():
        with pytest.raises(pl.Error):
            x + pl.ones(3)
        raise pl.Error("of the branch")

    for branch, message in ((lacks_the_axis, "time"), (raises_its_own, "of the branch")):
        with pytest.raises(pl.Error, match=message) as caught:
            pl.cond(True, lambda: x, branch)
        assert caught.traceback[-1].name == branch.__name__


def test_a_while_loop_carries_a_tree():
    def power(x):
        start = {"i": pl.asarray(0), "y": x}
        return pl.while_loop(
            lambda s: s["i"] < 2, lambda s: {"y": s["y"] * x, "i": s["i"] + 1}, start, bound=5
        )["y"]

    assert lists(pl.value_and_grad(power)(pl.asarray(2.0))) == {"0": 8, "1": 12}
    with pytest.raises(pl.Error, match="a number that changes must be a tensor"):
        pl.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + 1), (pl.asarray(0), 0))


def test_scan_gives_the_last_carry_and_all_outputs():
    xs, zero = pl.asarray([1, 2, 3], axes=["time"]), pl.asarray(0)
    last, ys = pl.scan(lambda total, x: (total + x, [total]), zero, xs, "time", reverse=True)
    assert (last.item(), ys[0].axes, ys[0].tolist()) == (6, ("time",), [5, 3, 0])
    last, ys = pl.scan(lambda _, x: (None, x * 2), None, np.arange(3))
    assert (last, ys.tolist()) == (None, [0, 2, 4])
    assert pl.scan(lambda total, x: (total + x, None), 0, xs, "time")[0].item() == 6
    assert pl.while_loop(lambda x: x < 5, lambda x: x * 2, 1.0).item() == 8
    with pytest.raises(TypeError, match="pair"):
        pl.scan(lambda total, x: total + x, zero, xs, "time")


def test_a_function_runs_on_the_device_that_it_is_given():
    x = pl.asarray([1.0, 2.0])
    assert pl.on("cpu", lambda x, k: x * k)(x, k=2).tolist() == [2, 4]
    with pytest.raises(pl.Error, match="99"):
        pl.on("opencl", abs, device_index=99)(x).tolist()


def test_a_cache_that_grows_along_a_dynamic_axis_hands_on_its_memory():
    def append(new, cache):
        longer = pl.concat([cache, new], axis="time")
        return pl.sum(longer), longer

    def call(new, cache):
        return append(pl.rename(new, "new", "time"), cache)

    f = pl.jit(call, dynamic="time", give_up="cache")
    new = pl.asarray(np.ones((1, 64), np.float32), axes=("new", "width"))
    cache = pl.asarray(np.ones((1, 64), np.float32), axes=("time", "width"))
    for _ in range(40):
        before = cache
        total, cache = f(new, cache)
        # An address would tell nothing: a read of a cache with spare room makes a dense copy.
        with pytest.raises(pl.Error, match="given up"):
            np.asarray(before)
    assert (float(total), cache.shape) == (41 * 64, (41, 64))


def test_an_error_at_run_time_names_the_line_of_its_op():
    line = inspect.currentframe().f_lineno
    pick = pl.jit(lambda x, i: pl.gather(x, i, 0))
    with pytest.raises(pl.Error, match=f"^test_transforms.py:{line + 1}: .*index 5"):
        pick(pl.asarray([1, 2]), pl.asarray(5))


def test_a_float_is_not_mistaken_for_its_own_gradient():
    @dataclasses.dataclass
    class Scaled:
        parts: list
        epsilon: float = 0.5

    def loss(tree):
        return pl.sum(tree[0].parts[0] * tree[0].epsilon)

    layer = Scaled([pl.ones(2), 0.25])
    assert pl.grad(loss)([layer])[0].parts[0].tolist() == [0.5, 0.5]
    with pytest.raises(TypeError, match=r"holds the float 2\.5, which has no gradient"):
        pl.grad(loss)([layer, {"bias": 2.5}])


def test_branching_on_a_traced_tensor_is_told_of_cond():
    with pytest.raises(pl.Error, match="branch on it with cond or select"):
        pl.jit(lambda x: x if x > 0 else -x)(pl.asarray(1.0))


def test_jit_warns_when_a_misspelled_dynamic_axis_costs_a_compilation():
    double = pl.jit(lambda x, scale=2: x * scale, dynamic="bacth")
    with warnings.catch_warnings(action="error"):
        double(pl.ones({"batch": 2}))
        double(pl.ones({"batch": 2}), scale=3)
    with pytest.warns(UserWarning, match=r"has \['bacth'\].* axes are \['batch'\]") as caught:
        assert np.asarray(double(pl.ones({"batch": 3}))).tolist() == [2, 2, 2]
    assert caught[0].filename == __file__


def test_a_call_may_lack_a_dynamic_axis():
    double = pl.jit(lambda x: x * 2, dynamic=["batch"])
    with warnings.catch_warnings(action="error"):
        for shape in ({"pixel": 2}, {"batch": 4, "pixel": 2}, {"pixel": 3}):
            assert double(pl.ones(shape)).shape == tuple(shape.values())
