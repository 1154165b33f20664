"""The libraries that `plait compile` writes, as C programs use them."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
from onnx import helper, numpy_helper

from folders import ROOT
from onnx_models import assert_same, parse
from small_models import ALL_DTYPES, dense, dense_feed, identity, lookup, make_model, port, varied

CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"
CALLER = Path(__file__).with_name("standalone_caller.c")
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"]
IMAGES = np.random.default_rng(0).random((5, 1, 28, 28), np.float32)


def shell(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, **options).stdout


def pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


class Library:
    """An export, linked into a shared library and called through ctypes."""

    def __init__(self, command, model, *flags, name="model"):
        onnx.save(model, f"{name}.onnx")
        command("compile", f"{name}.onnx", "-o", ".", "--name", name, *flags)
        whole = ["-Wl,--whole-archive", f"lib{name}.a", "-Wl,--no-whole-archive"]
        shell("cc", "-shared", "-o", f"{name}.so", *whole, "-lm", "-Wl,--no-undefined")
        library = ctypes.CDLL(Path(f"{name}.so").resolve())
        for function in (
            "workspace_bytes",
            "output_extent",
            "output_elements",
            "run",
            "error_text",
        ):
            setattr(self, function, getattr(library, f"{name}_{function}"))
            getattr(self, function).restype = ctypes.c_int if function == "run" else ctypes.c_int64
        self.error_text.restype = ctypes.c_char_p
        self.pool_create, self.pool_destroy = library.plait_pool_create, library.plait_pool_destroy
        self.pool_create.restype = ctypes.c_void_p

    def __call__(self, dims, inputs, like, pool=None):
        dims = np.array(dims, np.int64)
        outputs = []
        for i, array in enumerate(like):
            shape = [self.output_extent(pointer(dims), i, axis) for axis in range(array.ndim)]
            outputs.append(np.empty(np.maximum(shape, 0).astype(int), array.dtype))
        room = np.empty(self.workspace_bytes(pointer(dims)) + 64, np.uint8)
        workspace = room[-room.ctypes.data % 64 :]
        code = self.run(*map(pointer, [dims, *inputs, *outputs, workspace]), pool)
        if code != 0:
            raise RuntimeError(self.error_text(code).decode())
        return outputs


def in_process(model, inputs, **options):
    session = plait.InferenceSession(model.SerializeToString(), plait.SessionOptions(**options))
    dims = {}
    for given, array in zip(session.get_inputs(), inputs, strict=True):
        for axis, (extent, size) in enumerate(zip(given.shape, array.shape, strict=True)):
            if not isinstance(extent, int):
                dims[extent or (given.name, axis)] = size
    names = [given.name for given in session.get_inputs()]
    return list(dims.values()), session.run(None, dict(zip(names, inputs, strict=True)))


def assert_same_bits(library, model, inputs, **options):
    dims, expected = in_process(model, inputs, **options)
    for got, wanted in zip(library(dims, inputs, expected), expected, strict=True):
        assert (got.shape, got.tobytes()) == (wanted.shape, wanted.tobytes())


def build_caller(command, compiler="cc", *flags):
    """A program with the classifier and a second model, which classifies its standard input."""
    onnx.save(dense(), "dense.onnx")
    command("compile", CLASSIFIER, "-o", "out", "--name", "classifier", *flags)
    command("compile", "dense.onnx", "-o", "out", "--name", "dense", *flags)
    link_caller(compiler)


def link_caller(compiler):
    libraries = [f"-I{ROOT}/src", "-Iout", "-Lout", "-lclassifier", "-ldense", "-lm"]
    wraps = "-Wl," + ",".join(f"--wrap={name}" for name in ("malloc", "calloc", "realloc"))
    shell(compiler, "-std=c99", *STRICT, "-static", CALLER, *libraries, wraps, "-o", "caller")


def classify(*command):
    output = shell(*command, input=IMAGES.tobytes())
    return np.frombuffer(output, np.float32).reshape(-1, 10)


def test_two_models_link_into_a_c_program_that_allocates_nothing_in_a_call(command):
    build_caller(command)
    assert sorted(path.name for path in Path("out").glob("*classifier*")) == [
        "classifier.h",
        "libclassifier.a",
    ]
    (expected,) = in_process(onnx.load(CLASSIFIER), [IMAGES])[1]
    for threads in ("0", "1", "3", "20"):
        assert classify("./caller", threads).tobytes() == expected.tobytes()
    assert classify("./caller", "3", "fork").tobytes() == expected.tobytes()
    members = shell("nm", "out/libclassifier.a", text=True).split("\n\n")
    (pool,) = (member for member in members if " W plait_pool_create" in member)
    assert "classifier_run" not in pool
    members.remove(pool)
    wanted = set(re.findall(r" U ([^.\s]+)$", "\n".join(members), re.MULTILINE))
    assert wanted <= {"memcpy", "memset", "_GLOBAL_OFFSET_TABLE_"}


def threads():
    return {path.name for path in Path("/proc/self/task").iterdir()}


def test_a_foreign_function_interface_calls_the_pool(command):
    model = onnx.load(CLASSIFIER)
    library = Library(command, model)
    dims, expected = in_process(model, [IMAGES])
    before = threads()
    pool = ctypes.c_void_p(library.pool_create(2))
    assert len(threads() - before) == min(2, len(os.sched_getaffinity(0))) - 1
    assert library(dims, [IMAGES], expected, pool)[0].tobytes() == expected[0].tobytes()
    library.pool_destroy(pool)
    assert library.pool_create(0) is None
    library.pool_destroy(None)


def test_whole_archives_link_together_and_export_needs_no_compiler(command, monkeypatch):
    onnx.save(identity("f4", [2]), "model.onnx")
    with monkeypatch.context() as without_programs:
        without_programs.setenv("PATH", "")
        for name in ("first", "second"):
            command("compile", "model.onnx", "-o", ".", "--name", name)
    whole = ["-Wl,--whole-archive", "libfirst.a", "libsecond.a", "-Wl,--no-whole-archive"]
    shell("cc", "-shared", "-o", "both.so", *whole, "-lm", "-Wl,--no-undefined")
    exported = shell("nm", "-D", "--defined-only", "-j", "both.so", text=True).split()
    others = [name for name in exported if not name.startswith(("first_", "second_"))]
    assert others == ["plait_pool_create", "plait_pool_destroy"]
    source = b'#include "first.h"\nint main() { plait_pool_destroy(plait_pool_create(2)); }'
    shell("c++", "-xc++", "-", "-xnone", "libfirst.a", "-o", "program", input=source)
    shell("./program")


def test_the_translations_of_the_pool_are_of_its_sources():
    shell(sys.executable, ROOT / "scripts" / "translate_pool.py", "--check")


def test_a_fast_library_multiplies_in_i16_on_aarch64(command):
    """There that pays only for few rows, by weights that are larger than the cache."""
    generator = np.random.default_rng(0)
    first, second = (generator.standard_normal(s, np.float32) for s in [(784, 512), (512, 10)])
    model = onnx.load(CLASSIFIER)
    graph = model.graph
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.initializer.extend(map(numpy_helper.from_array, [first, second], ["first", "second"]))
    graph.node.append(helper.make_node("Flatten", [graph.input[0].name], ["pixels"]))
    graph.node.append(helper.make_node("MatMul", ["pixels", "first"], ["hidden"]))
    graph.node.append(helper.make_node("MatMul", ["hidden", "second"], [graph.output[0].name]))
    onnx.save(model, "wide.onnx")
    batch = graph.input[0].type.tensor_type.shape.dim[0].dim_param
    flags = ["--target", "aarch64-linux-gnu", "--fast"]
    build_caller(command, "aarch64-linux-gnu-gcc", *flags)
    command(
        "compile", "wide.onnx", "-o", "out", "--name", "classifier", *flags, f"--expect={batch}=1"
    )
    link_caller("aarch64-linux-gnu-gcc")
    exact = IMAGES.reshape(5, 784).astype(np.float64) @ first @ second
    error = np.linalg.norm(classify("qemu-aarch64", "./caller", "3") - exact)
    assert 1e-5 < error / np.linalg.norm(exact) < 3e-4


@pytest.mark.parametrize(("cpu", "lacking"), [("generic", None), ("neoverse-n1", "cortex-a53")])
def test_a_library_for_aarch64_runs_there(command, cpu, lacking):
    build_caller(command, "aarch64-linux-gnu-gcc", "--target", "aarch64-linux-gnu", "--cpu", cpu)
    expected = in_process(onnx.load(CLASSIFIER), [IMAGES])[1]
    alone, shared = (classify("qemu-aarch64", "./caller", threads) for threads in ("0", "3"))
    assert_same([alone], expected, atol=1e-4)
    assert alone.tobytes() == shared.tobytes()
    if lacking:
        result = subprocess.run(
            ["qemu-aarch64", "-cpu", lacking, "./caller", "0"], input=b"", capture_output=True
        )
        assert (result.returncode, b"lacks" in result.stderr, b"dotprod" in result.stderr) == (
            1,
            True,
            True,
        )


@pytest.mark.debian  # For qemu-x86_64.
def test_a_cpu_without_the_instructions_gets_an_error(command):
    build_caller(command, "cc", "--target", "x86_64-linux-gnu")
    result = subprocess.run(
        ["qemu-x86_64", "-cpu", "Nehalem", "./caller", "0"], input=b"", capture_output=True
    )
    assert (result.returncode, b"lacks" in result.stderr, b"avx2" in result.stderr) == (
        1,
        True,
        True,
    )
    assert classify("qemu-x86_64", "-cpu", "Haswell", "./caller", "0").shape == (5, 10)


def weights_bytes(archive):
    return int(
        re.search(r"\w+ (\w+) R model\.weights", shell("nm", "-S", archive, text=True))[1], 16
    )


def test_a_classifier_is_small_and_its_weights_can_keep_their_size(command):
    model = onnx.load(CLASSIFIER)
    original = sum(numpy_helper.to_array(weight).nbytes for weight in model.graph.initializer)
    assert_same_bits(Library(command, model, "--compact"), model, [IMAGES], precise=True)
    assert weights_bytes("libmodel.a") < 1.02 * original + 1024
    for flags in ([], ["--compact"]):
        command("compile", CLASSIFIER, "-o", ".", *flags)
        assert Path("libmodel.a").stat().st_size < weights_bytes("libmodel.a") + 100_000


@pytest.mark.parametrize("precise", [False, True])
def test_activations_are_rounded_to_bytes_as_the_file_allows_unless_compact(command, precise):
    sizes = {"K": 64, "N": 24, "block_size": 32, "accuracy_level": 4}
    node = helper.make_node("MatMulNBits", ["x", "b", "s"], ["y"], domain="com.microsoft", **sizes)
    weights = {"b": varied("u1", (24, 2, 16)), "s": varied("f4", (24, 2))}
    model = make_model(
        [node], [port("x", "f4", ["n", 64])], [port("y", "f4", ["n", 24])], **weights
    )
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    library = Library(command, model, *(["--compact"] if precise else []))
    assert_same_bits(library, model, [IMAGES.reshape(5, -1)[:, :64].copy()], precise=precise)


def test_a_fast_library_gives_the_bits_of_a_fast_session(command):
    ports = [port("x", "f4", ["batch", 1024])], [port("y", "f4", ["batch", 1024])]
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    model = make_model([node], *ports, w=varied("f4", (1024, 1024)))
    assert_same_bits(Library(command, model, "--fast"), model, [varied("f4", (9, 1024))], fast=True)
    assert weights_bytes("libmodel.a") < 0.55 * 4 * 1024 * 1024


def test_a_table_that_is_also_multiplied_is_stored_once_if_compact(command):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Gemm", ["rows", "table"], ["y"], transB=1),
    ]
    table = varied("f4", (500, 64))
    model = make_model(
        nodes, [port("ids", "i8", ["n"])], [port("y", "f4", ["n", 500])], table=table
    )
    assert_same_bits(Library(command, model, "--compact"), model, [np.arange(7)])
    assert weights_bytes("libmodel.a") < table.nbytes + 1024


@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "cases" / "models").iterdir()), ids=lambda path: path.name
)
def test_a_small_model_gives_the_same_bits_or_names_the_node_that_prevents_it(command, folder):
    result = command("compile", folder / "model.onnx", "-o", ".", status=None)
    if result.returncode != 0:
        assert re.search(r'node ".*": .*data decide the extent', result.stderr)
        return
    model = onnx.load(folder / "model.onnx")
    library = Library(command, model)
    for data in folder.glob("test_data_set_*"):
        inputs = [
            numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(data.glob("input_*"))
        ]
        assert_same_bits(library, model, inputs)


def test_every_dtype_passes_through(command):
    ports = [(f"x{i}", f"y{i}", dtype) for i, dtype in enumerate(ALL_DTYPES)]
    nodes = [helper.make_node("Identity", [x], [y]) for x, y, _ in ports]
    model = make_model(
        nodes, [port(x, t, ["n"]) for x, _, t in ports], [port(y, t, ["n"]) for _, y, t in ports]
    )
    assert_same_bits(Library(command, model), model, [varied(dtype, 9) for dtype in ALL_DTYPES])
    assert "const int8_t* x1, const int16_t* x2," in Path("model.h").read_text()


def test_a_loop_and_a_branch_are_exported(command):
    body = """n = Shape<end = 1>(x) steps = Squeeze(n) go = Constant<value = bool {1}>()
        out = Loop(steps, go, x) <
          body = step (int64 i, bool on, float[n, 4] y) => (bool more, float[n, 4] next) {
            more = Identity(on) total = ReduceSum<keepdims = 0>(y)
            limit = Constant<value = float {9}>() large = Greater(total, limit)
            next = If(large) <
              then_branch = a () => (float[n, 4] p) {p = Softmax(y)},
              else_branch = b () => (float[n, 4] q) {
                e = Exp(y) s = Softmax<axis = 0>(e) q = Add(e, s)}>}>"""
    model = parse("float[n, 4] x", body)
    library = Library(command, model)
    for rows in (0, 1, 6):
        assert_same_bits(library, model, [varied("f4", (rows, 4))])


def test_bad_dims_data_and_pointers_give_codes_with_texts(command):
    library = Library(command, lookup(3))
    like = [np.zeros((0, 4), "f4")]
    with pytest.raises(RuntimeError, match=r'node "pick".*out of range'):
        library([2], [np.array([0, 3])], like)
    for count, cause in ((-1, "count is out of its range"), (2**62, "too large")):
        dims = np.array([count])
        assert (
            library.workspace_bytes(pointer(dims)),
            library.output_elements(pointer(dims), 0),
        ) == (0, -1)
        with pytest.raises(RuntimeError, match=cause):
            library([count], [np.array([0])], like)
    dims, indices, room = np.array([1]), np.array([0]), np.zeros(256, np.uint8)
    assert [
        library.output_extent(pointer(dims), *place) for place in ((0, 1), (0, 2), (0, -1), (1, 0))
    ] == [4, -1, -1, -1]
    aligned = room[-room.ctypes.data % 64 :]
    for output, workspace in (
        (None, pointer(aligned)),
        (pointer(room), pointer(aligned[1:])),
        (pointer(room), None),
    ):
        assert library.run(pointer(dims), pointer(indices), output, workspace, None) == -1
    assert (
        library.run(pointer(dims), None, pointer(np.zeros(4, "f4")), pointer(aligned), None) == -1
    )
    assert [library.error_text(code) for code in (0, 999, -9)] == [
        b"no error",
        b"unknown code",
        b"unknown code",
    ]


def test_arrays_that_overlap_are_refused_and_neighbours_are_not(command):
    library = Library(command, parse("float[n] x", "out1 = Softmax(x) out2 = Neg(x)"))
    dims, room = np.array([4]), np.zeros(4096, np.uint8)
    memory = room[-room.ctypes.data % 64 :].view("f4")

    def code(*starts):
        arrays = [memory[start:] for start in (*starts, 64)]
        return library.run(*map(pointer, [dims, *arrays]), None)

    for starts in ((0, 0, 8), (0, 3, 8), (3, 8, 0), (0, 4, 7)):
        assert code(*starts) == -1
    assert b"overlaps" in library.error_text(-1)
    assert not memory.any()
    assert code(0, 4, 8) == 0


def test_a_model_that_draws_takes_a_key_from_its_caller(command):
    model = parse(
        "float[n] random_key",
        "out1 = RandomNormalLike<seed = 2.0>(random_key) out2 = RandomNormalLike(random_key)",
    )
    library, x = Library(command, model), np.zeros(4, "f4")
    assert "const uint64_t* random_key, float* out1" in Path("model.h").read_text()
    shell("cc", "-std=c99", *STRICT, "-fsyntax-only", "-xc", "model.h")
    first, second, again = (library([4], [x, np.array(key, "u8")], [x, x]) for key in (0, 1, 0))
    assert np.array_equal(first, again)
    assert len(np.unique([first, second])) == 16
    session = plait.InferenceSession("model.onnx")
    for drawn in (first, second):
        assert np.array_equal(drawn[0], session.run(None, {"random_key": x})[0])


def test_extents_that_do_not_fit_each_other_are_found_beforehand(command):
    library = Library(command, parse("float[m] a, float[n] b", "out = Add(a, b)"))
    with pytest.raises(RuntimeError, match="mismatch"):
        library([2, 3], [varied("f4", 2), varied("f4", 3)], [varied("f4", 3)])


def test_a_fixed_symbol_leaves_the_dims(command):
    inputs = list(dense_feed(3).values())
    expected = in_process(dense(), inputs)[1]
    assert_same(Library(command, dense(), "--dim", "batch=3")([], inputs, expected), expected)


def test_a_model_whose_memory_depends_on_data_is_refused_with_the_op(command):
    onnx.save(parse("float[n] x", "out = NonZero(x)"), "model.onnx")
    assert "NonZero" in command.refuses("compile", "model.onnx", "-o", "out")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--name", "../x"], 2, "C identifier"),
        (["--name", ""], 2, "C identifier"),
        (["--target", "riscv64-linux-gnu"], 1, "the targets are"),
        (["--target", "aarch64-apple-darwin"], 1, "the targets are"),
        (["--cpu", "abacus"], 1, 'no CPU "abacus"'),
    ],
)
def test_a_bad_flag_is_refused(command, flags, status, cause):
    assert cause in command.refuses("compile", CLASSIFIER, "-o", "out", *flags, status=status)


@pytest.mark.parametrize(
    "name", ["int", "dims", "NULL", "9", "é", "size_t", "a*/ #error\n/*b??/\n\\"]
)
def test_any_name_makes_a_valid_header(command, name):
    onnx.save(identity("f4", [name], name, f"{name}."), "model.onnx")
    command("compile", "model.onnx", "-o", ".")
    for language, standard in (("c", "c99"), ("c++", "c++20")):
        shell(
            "cc",
            "-x",
            language,
            f"-std={standard}",
            *STRICT,
            "-fsyntax-only",
            "-",
            input=b'#include "model.h"\n',
        )
    assert re.fullmatch(rb"(model_\d+\.o\n)+", shell("ar", "t", "libmodel.a"))


def test_the_same_model_gives_the_same_files(command):
    command("compile", CLASSIFIER, "-o", "first")
    shutil.copy(CLASSIFIER, "other.onnx")
    command("compile", "other.onnx", "-o", "second")
    for name in ("model.h", "libmodel.a"):
        assert Path("first", name).read_bytes() == Path("second", name).read_bytes()


def test_a_library_sorts_transforms_and_eliminates(command):
    model = parse(
        "float[n, 2000] x, float[n, 202, 1] signal, float[n, 5, 5] matrices",
        "out_top, out_where = TopK(x, k) out_bins = DFT<onesided = 1>(signal) out = Det(matrices)",
        weights="int64[1] k = {7}",
    )
    random = np.random.default_rng(0)
    inputs = [random.random(shape, np.float32) for shape in [(3, 2000), (3, 202, 1), (3, 5, 5)]]
    assert_same_bits(Library(command, model), model, inputs)
