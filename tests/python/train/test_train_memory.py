"""`plait train --memory`: what is recomputed changes the workspace, and no bit of the result."""

import re
from pathlib import Path

import numpy as np
import pytest

from training_runs import assert_weights, losses, normal, save, train

# What a step leaves of its limit for the program itself, in MiB.
PROGRAM = 160


@pytest.fixture(autouse=True)
def _print_the_plan(monkeypatch):
    monkeypatch.setenv("PLAIT_DEBUG", "1")


def plan(result):
    """The MiB of the workspace, and those of the weights that are packed ahead."""
    pattern = r"takes ([\d.]+) MiB of workspace, and ([\d.]+) MiB"
    return tuple(map(float, re.findall(pattern, result.stderr)[-1]))


def products(result):
    return result.stderr.count("contract")


def least_memory(command, flags):
    refusal = command(*train(f"{flags} --memory 1"), status=1).stderr
    assert "even if it recomputes all that it can, but its memory is limited to 1 MiB" in refusal
    return int(re.search(r"a step needs (\d+) MiB", refusal)[1])


def save_transformer(examples, layers=8, tokens=256, width=32):
    """Blocks with a norm before them, so the backward pass reads none of the sums between them."""
    body, weights = "h0 = Identity(x)", {"rate": 0.1, "on": np.bool_(True)}
    for i in range(layers):
        body += f""" n{i} = LayerNormalization(h{i}, gain{i}) up{i} = MatMul(n{i}, a{i})
            t{i} = Tanh(up{i}) d{i} = Dropout(t{i}, rate, on) down{i} = MatMul(d{i}, b{i})
            h{i + 1} = Add(h{i}, down{i})"""
        weights |= {
            f"gain{i}": 1 + normal(width, seed=i) / 8,
            f"a{i}": normal(width, 8 * width, seed=i) / 6,
            f"b{i}": normal(8 * width, width, seed=i) / 16,
        }
    x = normal(examples, tokens, width)
    save(f"float[n, t, {width}] x", f"{body} out = Identity(h{layers})", weights, x=x, y=-x)


def save_dense_block(examples, layers=6):
    """Its concats and its padded images are each written by several kernels."""
    body, weights = "h0 = Identity(x)", {}
    for i in range(layers):
        body += f""" t{i} = Tanh(h{i}) wide{i} = Conv(t{i}, a{i}) r{i} = Relu(wide{i})
            new{i} = Conv<pads = [1, 1, 1, 1]>(r{i}, b{i})
            h{i + 1} = Concat<axis = 1>(h{i}, new{i})"""
        weights |= {
            f"a{i}": normal(48, 4 + 4 * i, 1, 1) / 4,
            f"b{i}": normal(4, 48, 3, 3, seed=i) / 16,
        }
    body += f" out = ReduceMean<axes = [2, 3], keepdims = 0>(h{layers})"
    x = normal(examples, 4, 40, 40)
    save("float[n, 4, 40, 40] x", body, weights, x=x, y=normal(examples, 4 + 4 * layers))


# With 6 examples the last batch is short, so the batch size is a symbol.
@pytest.mark.parametrize(("save_model", "examples"), [(save_transformer, 6), (save_dense_block, 4)])
def test_the_least_memory_that_a_refusal_names_gives_the_same_bits(command, save_model, examples):
    save_model(examples)
    flags = "--loss mse --steps 3"
    least = least_memory(command, flags)
    assert not Path("out.onnx").exists()
    usual, _ = plan(command(*train(flags)))
    expected = Path("out.onnx").read_bytes(), losses()

    workspace, _ = plan(command(*train(f"{flags} --memory {least}")))
    assert (Path("out.onnx").read_bytes(), losses()) == expected
    assert workspace < min(least, 0.6 * usual)


def test_it_recomputes_no_more_than_it_must(command):
    save_transformer(4)
    flags = "--loss mse --steps 1 --threads 1"
    usual = command(*train(flags))
    ample = command(*train(f"{flags} --memory 1000"))
    assert (plan(ample), products(ample)) == (plan(usual), products(usual))

    room = round(0.75 * plan(usual)[0])
    some, most = (command(*train(f"{flags} --memory {mib}")) for mib in (PROGRAM + room, PROGRAM))
    assert room - 4 < plan(some)[0] < room
    assert products(some) < products(most)


def test_a_run_resumes_exactly_with_another_limit(command):
    save_transformer(8, layers=3)
    command(*train("--loss mse --steps 3 -o whole.onnx"))
    command(*train("--loss mse --steps 1 --checkpoint run"))
    command(*train("--loss mse --steps 3 --resume run --memory 100"))
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()


@pytest.mark.parametrize(("rows", "limit"), [(8, ""), (8, "--memory 4"), (512, "")])
def test_a_frozen_weight_is_packed_ahead_only_for_few_rows_and_if_there_is_room(
    command, rows, limit
):
    x, y, frozen = normal(rows, 512), normal(rows, 1024), normal(512, 1024) / 16
    body = "scaled = Mul(x, gain) out = MatMul(scaled, frozen)"
    save("float[n, 512] x", body, {"gain": np.ones(512, "f4"), "frozen": frozen}, x=x, y=y)
    flags = f"--loss mse --steps 1 --optimizer sgd --lr 1 --only gain --batch {rows} {limit}"
    if limit:
        flags = flags.replace(limit, f"--memory {least_memory(command, flags.replace(limit, ''))}")
    _, packed = plan(command(*train(flags)))
    assert packed == (4 if rows == 8 and not limit else 0)
    assert_weights({"gain": 1 - np.sum(2 * (x @ frozen - y) @ frozen.T * x, axis=0) / y.size})


def test_nothing_below_the_first_trained_weight_is_differentiated(command):
    save_transformer(4, layers=4, tokens=8)
    assert products(command(*train("--loss mse --steps 1 --only b3"))) == 2 * 4 + 1


def test_the_limit_holds_for_the_longest_archive(command):
    save_transformer(4)
    short = normal(4, 16, 32)
    np.savez("short.npz", x=short, y=short)
    flags = "--loss mse --epochs 1 --data short.npz data.npz --validation short.npz --accumulate 2"
    command(*train(f"{flags} -o whole.onnx"))
    least = least_memory(command, flags)
    taken = re.findall(r"workspace: (\d+)", command(*train(f"{flags} --memory {least}")).stderr)
    assert 4 << 20 < max(map(int, taken)) < least << 20
    assert Path("out.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_without_a_limit_a_step_must_fit_its_share_of_the_machine(command, monkeypatch):
    save_transformer(4, layers=2)
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "100000000")
    assert "but the machine has only" in command(*train("--loss mse"), status=1).stderr
