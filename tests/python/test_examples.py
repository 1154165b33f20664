"""The examples that train, in a reduced form, the tour of named axes, and generation."""

import itertools
import re
import subprocess

import pytest

from folders import BUILD


def example(name, *arguments):
    command = [BUILD / "examples" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def output_of(name, *arguments):
    result = example(name, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_tour_lines_axes_up_by_name_and_ends_with_a_mistake():
    output = output_of("named_axes")
    assert re.search(r"squared length:\n.*\[batch: 2\]\D*30\D+174", output)
    assert re.search(r'named_axes\.cpp:\d+: contract: axis "pixel" is 4 .*\n +but 3 ', output)


def test_the_cnn_learns_and_its_saved_weights_predict_the_same(tmp_path):
    output = output_of("train_cnn", tmp_path / "cnn.safetensors", 1, 60)
    accuracy = re.search(r"Epoch 1: .* test accuracy ([\d.]+)%", output)[1]
    assert float(accuracy) > 70
    assert f"loaded again: {accuracy}%" in output
    assert re.search(r"ankle boot +pullover +trousers +trousers +shirt +true", output)


def test_the_gpt_learns_to_write_a_text_that_repeats(tmp_path):
    line = "the quick brown fox jumps over the lazy dog\n"
    (tmp_path / "text").write_text(line * 20)
    output = output_of("gpt", tmp_path / "text", 300, 1)
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", output))
    assert first > 3
    assert last < 0.2
    assert line * 3 in output


@pytest.mark.parametrize(("text", "message"), [(None, "cannot read"), ("short", "must exceed")])
def test_the_gpt_refuses_a_text_that_it_cannot_use(tmp_path, text, message):
    if text is not None:
        (tmp_path / "text").write_text(text)
    result = example("gpt", tmp_path / "text")
    assert result.returncode == 1
    assert message in result.stderr


def test_generation_with_a_cache_gives_the_tokens_of_recomputation():
    output = output_of("generate")
    cached = re.findall(r"With a cache: +\[(.*)\]", output)
    assert cached == re.findall(r"Recomputed: +\[(.*)\]", output)
    assert len(cached) == 2
    # Were each token to decide the next alone, a wrong cache could not show.
    tokens = max(cached, key=len).split(", ")
    assert len(set(itertools.pairwise(tokens))) > len(set(tokens)) > 5
