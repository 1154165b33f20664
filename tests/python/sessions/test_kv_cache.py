"""ONNX's ways to grow a key/value cache. tests/driver/kv_cache_test.cpp has the mechanism's tests.

A call that copied a cache would need memory for the copy, so a low `memory_limit` shows that none
is made.
"""

import gzip

import numpy as np
import onnx
import plait
import pytest

from folders import ROOT
from onnx_graphs import floats, with_onnxruntime
from onnx_models import assert_same

LENGTH = 4096
CACHE = "float[b, 2, p, width]"
HEADS = "num_heads = 2, kv_num_heads = 2"

# Each makes y, new_k and new_v of x, k, v and starts, which count each example's earlier tokens.
SPLIT_HEADS = """
    split = Constant<value_ints = [0, 0, 2, 8]>()
    apart = Reshape(x, split)
    fresh = Transpose<perm = [0, 2, 1, 3]>(apart)
    other = Neg(fresh)"""
ATTEND = "y = Attention(fresh, new_k, new_v)"
STEPS = {
    "concat": f"""{SPLIT_HEADS}
        new_k = Concat<axis = 2>(k, fresh)
        new_v = Concat<axis = 2>(v, other)
        {ATTEND}""",
    "repeated concat": f"""{SPLIT_HEADS}
        new_k = Concat<axis = 2>(k, fresh)
        new_v = Concat<axis = 2>(v, other)
        y, own_k, own_v = Attention(fresh, fresh, other, , k, v)""",
    "attention": f"""{SPLIT_HEADS}
        y, new_k, new_v = Attention(fresh, fresh, other, , k, v)""",
    "grouped": f"""
        other = Neg(x)
        lengths = Cast<to = 6>(starts)
        longest = ReduceMax<keepdims = 0>(lengths)
        one = Constant<value = int32 {{1}}>()
        total = Add(longest, one)
        y, new_k, new_v = com.microsoft.GroupQueryAttention<{HEADS}>(
            x, x, other, k, v, lengths, total)""",
    "scatter": f"""{SPLIT_HEADS}
        new_k = TensorScatter(k, fresh, starts)
        new_v = TensorScatter<mode = "circular">(v, other, starts)
        {ATTEND}""",
}


def parse(text):
    header = '<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} test {text}")


def decoder(name, more=""):
    """A bad `pick` fails a call after its caches have been updated."""
    return parse(f"""(float[b, 1, 16] x, {CACHE} k, {CACHE} v, int64[b] starts, int64[1] pick)
        => (float[] z, float[] new_k, float[] new_v) {{
        {STEPS[name]}
        {more or "z = Gather<axis = -1>(y, pick)"} }}""")


def step(number, pick=0):
    starts = np.array([30, 27]) + number
    return {"x": floats(2, 1, 16) + np.float32(number), "starts": starts, "pick": np.array([pick])}


def first_caches(length=LENGTH):
    """What follows each example's tokens is zeros, as GroupQueryAttention leaves it."""
    is_used = np.arange(length)[:, None] < step(0)["starts"][:, None, None, None]
    return {"k": floats(2, 2, length, 8) * is_used, "v": -floats(2, 2, length, 8) * is_used}


def without_room_for_a_cache():
    options = plait.RunOptions()
    options.memory_limit = first_caches()["k"].nbytes - 1
    return options


@pytest.mark.parametrize("name", STEPS)
def test_a_session_copies_no_cache(name):
    model, caches = decoder(name), first_caches()
    session = plait.StatefulSession(model.SerializeToString(), one_thread(), keep={"new_*": "*"})
    theirs, options = with_onnxruntime(model), without_room_for_a_cache()
    for key, cache in caches.items():
        session.set_state(key, cache)
    for number in range(3):
        with pytest.raises(plait.Error, match="index 99 is out of range"):
            session.run(None, step(number, pick=99))
        assert_same([session.get_state(key) for key in caches], list(caches.values()))
        z, caches["k"], caches["v"] = theirs.run(None, step(number) | caches)
        assert_same(session.run(None, step(number), options), [z])


def one_thread():
    options = plait.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def test_a_grouped_cache_starts_empty_with_the_width_that_the_model_needs():
    model = decoder("grouped")
    session = plait.StatefulSession(model.SerializeToString(), keep={"new_*": "*"})
    theirs, caches = with_onnxruntime(model), first_caches(0)
    for number in range(5):
        feed = step(number) | {"starts": np.array([number, number])}
        z, caches["k"], caches["v"] = theirs.run(None, feed | caches)
        assert_same([*session.run(None, feed), session.get_state("k")], [z, caches["k"]])


def share(session, caches, pairs):
    binding = session.io_binding()
    for past, present in pairs.items():
        value = plait.OrtValue.ortvalue_from_numpy(caches[past])
        binding.bind_ortvalue_input(past, value)
        binding.bind_ortvalue_output(present, value)
    return binding


def run_bound(session, binding, feed, options=None):
    for key, value in feed.items():
        binding.bind_cpu_input(key, value)
    session.run_with_iobinding(binding, options)


@pytest.mark.parametrize("name", ["grouped", "scatter"])
def test_a_buffer_that_is_bound_as_past_and_present_is_not_copied(name):
    model, caches, expected = decoder(name), first_caches(), first_caches()
    session = plait.InferenceSession(model.SerializeToString(), one_thread())
    theirs, options = with_onnxruntime(model), without_room_for_a_cache()
    binding = share(session, caches, {"k": "new_k", "v": "new_v"})
    wrong = np.zeros(3, "f4")
    for number in range(3):
        binding.bind_ortvalue_output("z", plait.OrtValue.ortvalue_from_numpy(wrong))
        with pytest.raises(plait.Error, match='output "z" is float32'):
            run_bound(session, binding, step(number))
        binding.bind_output("z")
        with pytest.raises(plait.Error, match="index 99 is out of range"):
            run_bound(session, binding, step(number, pick=99))
        with pytest.raises(plait.Error, match=r"out of range|cannot hold"):
            run_bound(session, binding, step(LENGTH - 30))
        assert_same(list(caches.values()), list(expected.values()), rtol=0, atol=0)

        z, expected["k"], expected["v"] = theirs.run(None, step(number) | expected)
        run_bound(session, binding, step(number), options)
        assert_same([binding.copy_outputs_to_cpu()[-1], *caches.values()], [z, *expected.values()])


def test_a_buffer_that_is_also_another_input_is_read_as_it_was():
    model, cache = decoder("scatter"), first_caches(40)["k"]
    expected = with_onnxruntime(model).run(None, step(0) | {"k": cache, "v": cache})
    session = plait.InferenceSession(model.SerializeToString())
    binding = share(session, {"k": cache}, {"k": "new_k"})
    binding.bind_output("new_v")
    run_bound(session, binding, step(0) | {"v": cache})
    assert_same(binding.copy_outputs_to_cpu(), expected[1:])


@pytest.mark.parametrize("name", STEPS)
def test_a_loop_copies_a_cache_only_to_make_room(name, command, monkeypatch):
    cache = CACHE.replace("width", "8")
    model = parse(f"""(float[b, 1, 16] x, {cache} first_k, {cache} first_v, int64[b] first, int64 n)
        => (float[] last_k, float[] last_v, float[] ys) {{
        yes = Constant<value = bool {{1}}>()
        last_k, last_v, ys = Loop(n, yes, first_k, first_v) <body = step (
            int64 i, bool go, float[b, 2, ?, 8] k, float[b, 2, ?, 8] v)
            => (bool more, float[] new_k, float[] new_v, float[] y) {{
            more = Identity(go)
            starts = Add(first, i)
            {STEPS[name]} }}> }}""")
    length = 80 if name == "scatter" else 30
    feed = {f"first_{key}": cache for key, cache in first_caches(length).items()}
    feed |= {"x": step(0)["x"], "first": step(0)["starts"], "n": np.array(50)}
    onnx.save(model, "loop.onnx")
    assert_same(
        plait.InferenceSession("loop.onnx").run(None, feed), with_onnxruntime(model).run(None, feed)
    )

    np.savez("inputs.npz", **feed)
    monkeypatch.setenv("PLAIT_DEBUG", "1")
    kernels = command("run", "loop.onnx", "-i", "inputs.npz").stderr
    assert kernels.count("update_slice") >= 100
    assert kernels.count("copy for") <= 4
    assert "concat" not in kernels


@pytest.mark.parametrize("name", ["int4_decoder", "scattered_cache"])
def test_a_released_file_updates_its_caches_in_place(name, tmp_path):
    released = ROOT / "tests" / "cases" / "plait" / "released"
    path = tmp_path / "old.plait"
    path.write_bytes(gzip.decompress((released / f"{name}.plait.gz").read_bytes()))
    arrays, pairs = np.load(released / f"{name}.npz"), {"past_key": "present_key"}
    pairs["past_value"] = "present_value"

    def lengthened(key):
        return np.pad(arrays[key], [(0, 0), (0, 0), (0, 2**14 - arrays[key].shape[2]), (0, 0)])

    caches = {past: lengthened(past) for past in pairs}
    expected = [arrays["out"], *map(lengthened, pairs.values())]
    options = plait.RunOptions()
    options.memory_limit = caches["past_key"].nbytes - 1

    session = plait.StatefulSession(path, one_thread(), keep={"present_*": "past_*"})
    feed = {port.name: arrays[port.name] for port in session.get_inputs()}
    for past, cache in caches.items():
        session.set_state(past, cache)
    assert_same([*session.run(None, feed, options), *map(session.get_state, pairs)], expected)

    session = plait.InferenceSession(path, one_thread())
    binding = share(session, caches, pairs)
    binding.bind_output("out")
    run_bound(session, binding, feed, options)
    assert_same([binding.copy_outputs_to_cpu()[-1], *caches.values()], expected)


def remarks(command, model):
    onnx.save(model, "model.onnx")
    lines = command("show", "model.onnx", "--stage", "remarks").stdout.splitlines()
    return [line for line in lines if "cache" in line]


@pytest.mark.parametrize("name", STEPS)
def test_a_usual_decoder_has_no_remark(name, command):
    assert remarks(command, decoder(name)) == []


COPIED = {
    "the old cache is read again after the update": """
        [update] present = TensorScatter(past, x, starts)
        y = Sub(present, past)""",
    "the output does not start with the old cache": """
        [update] present = Concat<axis = 1>(x, past)
        y = Neg(present)""",
    "as for a window that slides": """
        [update] y = Concat<axis = 1>(past, x)
        first = Constant<value_ints = [-100]>()
        end = Constant<value_ints = [9999]>()
        axis = Constant<value_ints = [1]>()
        present = Slice(y, first, end, axis)""",
    "has only a slice of it": """
        first = Constant<value_ints = [1]>()
        end = Constant<value_ints = [9999]>()
        y = Slice(past, first, end, first)
        [update] present = Concat<axis = 1>(y, x)""",
    "it is rearranged": """
        y = Gather(past, starts)
        [update] present = Concat<axis = 1>(y, x)""",
    "it changes again": """
        [update] y = Concat<axis = 1>(past, x)
        present = Concat<axis = 1>(y, x)""",
    "a second Concat": """
        present = Concat<axis = 1>(past, x)
        [update] y = Concat<axis = 1>(past, x, x)""",
    "a Where writes all of it": """
        axis = Constant<value_ints = [1]>()
        y = ReduceSum(x, axis)
        is_free = IsNaN(past)
        [update] present = Where(is_free, y, past)""",
    "it is updated within a branch": """
        y = ReduceSum<keepdims = 0>(x)
        go = Cast<to = 9>(y)
        present = If(go) <
            then_branch = a () => (float[] longer) { [update] longer = Concat<axis = 1>(past, x) },
            else_branch = b () => (float[] first) { first = Identity(x) }>""",
}


@pytest.mark.parametrize("reason", COPIED)
def test_a_remark_says_which_cache_is_copied_and_why(reason, command):
    model = parse(f"""(float[2, n, 8] x, float[2, p, 8] past, int64[2] starts)
        => (float[] present, float[] sum) {{ {COPIED[reason]} sum = ReduceSum(y) }}""")
    (line,) = remarks(command, model)
    assert '"update"' in line
    assert reason in line


@pytest.mark.parametrize("op", ["Where(is_free, row, image)", "Concat<axis = 1>(chosen, row)"])
def test_an_input_that_is_only_chosen_from_is_no_cache(op, command):
    model = parse(f"""(float[2, p, 8] image, int64[2] order) => (float[] y) {{
        axis = Constant<value_ints = [1]>()
        row = ReduceSum(image, axis)
        is_free = IsNaN(image)
        chosen = Gather(image, order)
        y = {op} }}""")
    assert remarks(command, model) == []


@pytest.mark.parametrize("rotary", [0, 1])
def test_a_grouped_layer_without_new_keys_reads_the_cache_as_it_is(rotary):
    model = parse(f"""(float[1, s, 32] q, float[1, t, 16] x, float[1, 1, p, 16] k,
        float[1, 1, p, 16] v, int32[1] last, int32 total, float[9, 8] cos, float[9, 8] sin)
        => (float[] y, float[] new_k, float[] new_v) {{
        y, new_k, new_v = com.microsoft.GroupQueryAttention<
            num_heads = 2, kv_num_heads = 1, do_rotary = {rotary}>(
            q, x, x, k, v, last, total, cos, sin) }}""")
    ours, theirs = plait.InferenceSession(model.SerializeToString()), with_onnxruntime(model)

    def feed(queries, new_keys):
        cache = floats(1, 1, 5 - new_keys, 16)
        arrays = {"q": floats(1, queries, 32), "x": floats(1, new_keys, 16), "k": cache}
        arrays |= {"v": -cache, "cos": np.cos(floats(9, 8)), "sin": np.sin(floats(9, 8))}
        return arrays | {"last": np.array([4], "i4"), "total": np.array(5, "i4")}

    for inputs in [feed(1, 0), feed(3, 0), feed(5, 0), feed(1, 1), feed(3, 3)]:
        assert_same(ours.run(None, inputs), theirs.run(None, inputs))
    with pytest.raises(plait.Error, match="the key, which may also be 0"):
        ours.run(None, feed(3, 1))


@pytest.mark.parametrize("earlier", [0, 3])
def test_of_a_first_prompts_position_ids_only_the_first_counts(earlier):
    model = parse("""(float[b, 2, 16] x, float[b, 1, p, 16] k, int32[b] last, int32 total,
        float[9, 8] cos, float[9, 8] sin, int64[b, n] ids)
        => (float[] y, float[] new_k, float[] new_v) {
        y, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1,
            do_rotary = 1, sliding_window_cache = 0, k_quant_type = "NONE">(
            x, x, x, k, k, last, total, cos, sin, ids) }""")
    # ONNX Runtime takes a later prompt for one example only.
    ids = np.array([[3, 7, 1]] if earlier else [[3, 7], [1, 0]])
    feed = {"x": floats(len(ids), 2, 16), "k": floats(len(ids), 1, earlier, 16), "ids": ids}
    feed |= {"last": np.full(len(ids), earlier + 1, "i4"), "total": np.array(earlier + 2, "i4")}
    feed |= {"cos": np.cos(floats(9, 8)), "sin": np.sin(floats(9, 8))}
    ours = plait.InferenceSession(model.SerializeToString())
    assert_same(ours.run(None, feed), with_onnxruntime(model).run(None, feed))
