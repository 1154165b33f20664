"""The sweep's cases and its arithmetic. Nothing here depends on a time."""

import math
import os
import re
from dataclasses import replace

import numpy as np
import pytest

from folders import BUILD, ROOT
from harness.report import as_tables
from harness.results import Results
from sweep import contest, graphs, report
from sweep.cases import Case, Filter, case_named, draw_cases
from sweep.conditions import Conditions
from sweep.contest import Result, open_contest
from sweep.recipe import RECIPES, Recipe
from sweep.roofline import FOOTPRINTS, Roofline
from sweep.running import run_apart

SMALL = list(draw_cases(0, Filter(sizes=["small"])))
ROOFLINE = Roofline(1e9, dict.fromkeys(FOOTPRINTS, 1e9))


def test_the_families_are_those_of_the_page_of_ops():
    page = (ROOT / "docs" / "reference" / "onnx-ops.md").read_text()
    families = set(re.findall(r"^\| (\w[^|]*) \|", page, re.MULTILINE)) - {"Family"}
    assert {recipe.family for recipe in RECIPES} == families


def test_each_recipe_has_a_name_of_its_own():
    assert len({recipe.name for recipe in RECIPES}) == len(RECIPES)


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_a_small_case_agrees_with_onnx_runtime(case, tmp_path):
    found = open_contest(case, tmp_path, Conditions(BUILD, peers=["onnxruntime"]))
    assert not found.result.faults
    assert "onnxruntime" in found.calls or case.dtype != case.recipe.dtypes[0]


def test_a_seed_decides_the_shapes_and_the_values():
    case = next(draw_cases(5, Filter(recipes="^conv-3x3$", sizes=["small"])))
    assert np.array_equal(case.graph().feed()["x0"], case.graph().feed()["x0"])
    drawn = {graphs.describe(replace(case, seed=seed).graph()) for seed in range(10)}
    assert len(drawn) > 5


def test_a_filter_changes_no_case():
    chosen = list(draw_cases(0, Filter(families="pools", sizes=["small"])))
    assert chosen == [case for case in SMALL if case.recipe.family == "Pools"]


def test_each_free_extent_is_one_symbol():
    rows, columns = graphs.Free(4), graphs.Free(4)
    x = graphs.Input(np.zeros((4, 4, 4, 4), np.float32), (rows, 4, columns, rows))
    for symbolic, expected in ((True, ["n0", 4, "n1", "n0"]), (False, [4, 4, 4, 4])):
        (port,) = graphs.as_model(graphs.op("Relu", x), symbolic).graph.input
        assert [it.dim_param or it.dim_value for it in port.type.tensor_type.shape.dim] == expected


def case_of(make):
    return Case(Recipe(make.__name__, "Activations", make, ("f32",), 0), "small", "f32", 0, False)


def relu(d):
    return graphs.op("Relu", d.input([3]))


def crash(_):
    os._exit(1)


@pytest.mark.parametrize(
    ("offsets", "is_wrong", "timed"),
    [((0, 0), False, 3), ((1, 0), True, 3), ((0, 1), False, 2)],
    ids=["all agree", "the judge differs", "the other peer differs"],
)
def test_the_first_peer_judges(offsets, is_wrong, timed, tmp_path, monkeypatch):
    results = dict(zip(("plait", "onnxruntime", "openvino"), (0, *offsets), strict=True))
    monkeypatch.setattr(contest, "open_for", lambda name, *_: lambda _: [1.0 + results[name]])
    found = open_contest(case_of(relu), tmp_path, Conditions(BUILD))
    assert (bool(found.result.faults), len(found.calls)) == (is_wrong, timed)


def test_a_crash_costs_only_its_own_case():
    conditions = Conditions(BUILD, seconds=0, peers=[])
    results = run_apart([case_of(crash), case_of(relu)], conditions, ROOFLINE)
    assert [(list(it.faults), list(it.seconds)) for it in results] == [
        (["crashed"], []),
        ([], ["plait"]),
    ]


def test_the_roofline_is_the_slower_of_arithmetic_and_memory():
    assert ROOFLINE.seconds(10**9, "f32", 10**9, 1) == 2
    assert ROOFLINE.seconds(10**9, "f64", 10**9, 2) == 2
    assert ROOFLINE.seconds(0, "f32", 10**9, 1) == 1


def test_the_report_starts_with_the_worst_and_caps_each_ratio():
    def result(name, **peers):
        return Result(name, "Pools", "f32", seconds={"plait": 1.0, **peers})

    results = [
        result("alone"),
        result("won", openvino=90),
        result("lost", onnxruntime=1 / 3, openvino=9),
    ]
    assert [line.split()[-1] for line in report.listing(results) if line][1:] == [
        "lost",
        "won",
        "alone",
    ]
    assert report.speedup(results[0]) == math.inf
    tables = as_tables(Results(rows=list(report.summary_rows(results, 1))))
    assert "| Pools | 2 | 1.00x | 0.33x | 1 |" in tables


def test_a_gradient_is_counted_in_forward_passes():
    times = [{"plait": 1.0, "gradient": cost} for cost in (2.0, 8.0)]
    results = [Result("", "Pools", "f32", seconds=seconds) for seconds in times]
    tables = as_tables(Results(rows=list(report.summary_rows(results, 1))))
    assert "| Pools | 2 | 4.0 | 8.0 | 1 |" in tables


@pytest.mark.parametrize("name", ["conv-stem", "top-k-short-rows", "dropout", "non-zero"])
def test_a_standalone_library_takes_part_unless_data_decide_an_extent(name, tmp_path):
    case = replace(case_named(f"{name}.small.f32.0"), symbolic=True)
    found = open_contest(case, tmp_path, Conditions(BUILD, peers=[], interfaces=["standalone"]))
    assert (list(found.result.faults), "standalone" in found.calls) == ([], name != "non-zero")
