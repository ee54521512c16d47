"""Optima published with MIPVerify.jl, and optima of badly scaled networks from a third solver."""

import csv

import numpy as np
import pytest

import reluproof as rp

TABLES = {"reference_cases": (11, 5e-5), "optima": (66, 1e-4)}  # rows, relative tolerance
ROWS = [(table, index) for table, (count, _) in TABLES.items() for index in range(count)]
SLOW = {("reference_cases", 6), ("reference_cases", 7)}  # the blurs


def read_table(shared, table):
    with open(shared / table / "cases.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == TABLES[table][0]
    return rows


def solve(folder, row, **options):
    family = rp.Unrestricted()
    if row["family"] == "linf":
        family = rp.LInfBall(float(row["family_parameter"]))
    elif row["family"] != "unrestricted":
        family = rp.Blur(tuple(map(int, row["family_parameter"].split("x"))))
    return rp.find_adversarial_example(
        rp.load_network(folder / row["network"]),
        np.load(folder / row["input"]),
        list(map(int, row["targets"].split())),
        perturbation=family,
        norm_order=float(row["norm"]),
        objective=row["objective"],
        margin=float(row["margin"]),
        time_limit=120,
        **options,
    )


def assert_agrees(result, row, tolerance):
    if row["expected"] == "infeasible":
        assert result.status == "robust", result
        return
    assert result.status == "adversarial" and result.optimal and result.witness.verified, result
    expected = float(row["expected"])
    assert result.objective_value == pytest.approx(expected, tolerance, 0 if expected else 1e-4)


@pytest.mark.parametrize("strategy", ["auto", "mip"])
@pytest.mark.parametrize(
    ("table", "index"),
    [
        pytest.param(*row, marks=[pytest.mark.slow] if row in SLOW or row[1] % 10 else [])
        for row in ROWS
    ],
)
def test_highs_finds_the_optimum(shared, table, index, strategy):
    row = read_table(shared, table)[index]
    assert_agrees(solve(shared / table, row, strategy=strategy), row, TABLES[table][1])


@pytest.mark.slow
def test_cbc_finishes_nine_in_ten_and_agrees_on_them(shared):
    finished = []
    for table, (_, tolerance) in TABLES.items():
        for row in read_table(shared, table):
            result = solve(shared / table, row, strategy="mip", backend="cbc")
            if result.optimal or result.status == "robust":
                assert_agrees(result, row, tolerance)
                finished.append(row["norm"])
    assert len(finished) >= 0.9 * len(ROWS) and "2" in finished


def attack_wk17a(shared, index, **options):
    data = rp.load_dataset(shared / "mnist" / "mnist_test.npz")
    return rp.find_adversarial_example(
        rp.load_network(shared / "mnist" / "wk17a.onnx"),
        data.inputs[index],
        label=data.labels[index],
        norm_order=np.inf,
        **{"perturbation": rp.LInfBall(0.1)} | options,
    )


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (0, "infeasible"),
        (1, "infeasible"),
        (247, 0),
        pytest.param(8, 0.0940014207, marks=pytest.mark.slow),
    ],
)
def test_the_published_distances_of_wk17a(shared, index, expected):
    assert_agrees(attack_wk17a(shared, index), {"expected": expected}, 5e-5)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["auto", "mip"])
@pytest.mark.parametrize("backend", ["highs", "cbc"])
@pytest.mark.parametrize("seconds", [0.05, 0.5, 2])
def test_a_call_that_is_cut_short_still_brackets_the_optimum(shared, strategy, backend, seconds):
    options = {"strategy": strategy, "backend": backend, "time_limit": seconds}
    result = attack_wk17a(shared, 8, perturbation=rp.Unrestricted(), **options)
    assert result.status != "robust" and (result.optimal or "time" in result.reason)
    assert (result.objective_bound or 0) <= 0.094002 and (result.objective_value or 1) >= 0.094
