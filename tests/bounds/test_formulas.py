import json
import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import helmert
from scipy.special import logsumexp
from support import distances, invoke

from robml import bounds
from robml.bounds.tails import clopper_pearson

BALL = {"rows": 105, "classes": 3, "features": 4, "radius": 3, "gamma": 1.5, "norm": 1.25}
WIDE = BALL | {"features": 504}
LOSS = {"slope": 0.5, "radius": 1.5}
CELLS = {"rows": 10**8, "classes": 2, "features": 1, "radius": 1, "norm": 1, "gamma": 0.01}


def deviation(n, cells, delta=0.05):
    return math.sqrt((2 * cells * math.log(2) + 2 * math.log(1 / delta)) / n)


def hoeffding(m, delta=0.05):
    return math.sqrt(math.log(1 / delta) / (2 * m))


# The numbers come from the specification of the bounds, which worked them out apart from this code.
WORKED = [
    ("holdout_group", {"groups": 15, "empirical": 0.0}, "value", 1 - 0.05 ** (1 / 15)),
    ("holdout_verification", {"rows": 30, "empirical": 0.1}, "value", 0.378151),
    ("holdout_verification", {"rows": 200, "empirical": 0.1}, "value", 0.181438),
    ("holdout_robust", {"rows": 30, "errors": 1}, "value", scipy.stats.beta.ppf(0.95, 2, 29)),
    ("progressive", {"rows": 120, "errors": 5}, "value", 0.112240),
    ("shift", {"certificate": 0.148596, "density_ratio": 1.2, "label_shift": 0.1}, "value", 0.1 + 0.9 * 1.2 * 0.148596),
    ("shift", {"certificate": 0.2, "density_ratio": 1.2, "label_shift": 0.1, "loss_bound": 1}, "value", 0.42328),
    (
        "shift_cells",
        {"rows": 250_000, "target_rows": 10**6, "cells": 4, "loss_bound": 1, "variation": 0, "label_shift": 0.1},
        "gap",
        0.199677,
    ),
    (
        "robustness_worst_case",
        {"rows": 10**6, "cells": 450, "loss_bound": 2, "empirical": 0.3},
        "value",
        0.3 + 4 * deviation(10**6, 450),
    ),
    ("robustness_local", CELLS | {"regions": 2}, "gap", 0.08 + 8 * deviation(10**8, 4 * 401)),
    ("robustness_local", CELLS | {"mixture_slope": 1}, "gap", 0.08 + 0.02 + 8 * deviation(10**8, 2 * 401)),
    ("robustness", CELLS | {"loss": "logistic"}, "gap", 0.08 + 2 * (math.log(1 + math.e) + 2) * deviation(10**8, 802)),
    ("robustness", CELLS | {"empirical": 0.5}, "lower", 0.5 - 0.08 - 8 * deviation(10**8, 802)),
    (
        "robustness_logdet",
        CELLS | {"norm": None, "slack": 1, "dissimilar": 3},
        "gap",
        4 * (0.08 + 8 * deviation(10**8, 802)),
    ),
    ("robustness_logdet", CELLS | {"norm": None, "strength": 2}, "gap", 4.505241 * (0.08 + 8 * deviation(10**8, 802))),
    (
        "pseudo_robustness_triplet",
        {"rows": 10**6, "cells": 450, "loss_bound": 2, "variation": 0.3, "robust_share": 0.9},
        "gap",
        0.27 + 2 * (0.1 + 3 * deviation(10**6, 450)),
    ),
    (
        "excess_risk",
        LOSS | {"pairs": 5000, "features": 3},
        "value",
        4.5 * math.sqrt(6 / 5000) + 2 * hoeffding(5000, 0.025),
    ),
    (
        "srm_excess_risk",
        LOSS | {"pairs": 5000, "complexity": 3},
        "value",
        4.5 * math.sqrt(6 / 5000) + hoeffding(5000, 0.025 / 12) + hoeffding(5000, 0.025),
    ),
    ("robustness", BALL, "gap", 1496.01),
    ("robustness", WIDE, "log10_gap", 241.722),
    ("robustness", WIDE | {"gamma": None}, "gap", 212.114),
    ("robustness", BALL | {"form": "bilinear"}, "gap", 438.490),
    ("robustness", BALL | {"sigma": 2}, "gap", 87.6137),
    ("robustness_triplet", BALL, "gap", 2314.87),
    (
        "pseudo_robustness",
        {"rows": 10**6, "cells": 450, "loss_bound": 2, "variation": 0.3, "robust_share": 0.9},
        "gap",
        0.570385,
    ),
    ("dimension", LOSS | {"pairs": 52, "features": 504}, "gap", 19.9823),
    ("complexity", LOSS | {"pairs": 5000, "complexity": 3}, "gap", 0.173193),
    ("complexity_triplet", LOSS | {"triples": 5000, "complexity": 3}, "gap", 0.237762),
    ("complexity_empirical", {"pairs": 52, "slope": 0.5, "complexity": 3, "fourth_powers": 30}, "gap", 0.694008),
    ("srm", LOSS | {"pairs": 5000, "complexity": 2.3}, "gap", 0.179295),
    (
        "srm_empirical",
        {"pairs": 52, "slope": 0.5, "complexity": 2.3, "fourth_powers": 30},
        "gap",
        0.5 * math.sqrt(6 * 30) / 52 + 3 * math.sqrt(math.log(2 * 12 / 0.05) / 104),
    ),
    ("two_layer", {"rows": 5000, "slope": 2, "activation_slope": 0.25, "radius": 3, "complexity": 5}, "gap", 0.144193),
    (
        "sparse_rademacher",
        {"pairs": 52, "slope": 0.5, "weight_sum": 1.5, "features": 504, "fourth_powers": 10},
        "gap",
        0.886857,
    ),
    ("holdout_knn", {"rows": 30, "errors": 1}, "value", 0.148596),
    ("holdout_pair", {"rows": 30, "empirical": 0.1}, "value", 0.378151),
    ("holdout_triplet", {"rows": 30, "empirical": 0.01}, "value", 0.113068),
    ("compression", {"rows": 105, "features": 504, "columns": 2, "prototypes": 3, "errors": 3}, "value", 0.356506),
]


def options(inputs):
    return [f"--{name.replace('_', '-')}={value}" for name, value in inputs.items() if value is not None]


@pytest.mark.parametrize(("name", "inputs", "field", "expected"), WORKED)
def test_worked_values_from_python_and_from_the_command_line(name, inputs, field, expected):
    inputs = {key: value for key, value in inputs.items() if value is not None}
    assert getattr(bounds.BOUNDS[name](**inputs), field) == pytest.approx(expected, rel=1e-5)
    assert json.loads(invoke("bound", name, *options(inputs), "--json").output)[field] == pytest.approx(
        expected, rel=1e-5
    )


def test_every_bound_has_a_worked_value():
    assert {name for name, *_ in WORKED} == set(bounds.BOUNDS)


def test_cells():
    assert math.exp(bounds.log_cells_box(2, [1, 1], 0.1)) == pytest.approx(450)
    cube = bounds.robustness(**BALL, regularizer="l1").gap
    assert cube == pytest.approx(45 + 90 * math.sqrt((2 * 3 * 4**4 * math.log(2) + 2 * math.log(20)) / 105))


def test_a_strength_stands_for_the_norm_that_it_allows():
    unfitted = BALL | {"norm": None, "strength": 0.8}
    assert bounds.robustness(**unfitted).gap == pytest.approx(bounds.robustness(**BALL | {"norm": 2.5}).gap)
    assert bounds.robustness_triplet(**unfitted).gap == pytest.approx(2314.87, rel=1e-5)


@pytest.mark.parametrize(("name", "inputs"), [case[:2] for case in WORKED if "features" in case[1]])
def test_a_million_columns_overflow_nothing(name, inputs):
    inputs = {key: value for key, value in inputs.items() if value is not None}
    bound = bounds.BOUNDS[name](**inputs | {"features": 10**6})
    assert math.isfinite(bound.log10_value)
    assert bound.log10_value >= bounds.BOUNDS[name](**inputs).log10_value - 1e-12


@pytest.mark.parametrize("log_delta", [-3, -150, -250, -2000])
def test_clopper_pearson_inverts_the_binomial_tail(log_delta):
    limit = clopper_pearson(40, 5000, log_delta)
    assert logsumexp(scipy.stats.binom.logpmf(np.arange(41), 5000, limit)) == pytest.approx(log_delta, rel=1e-7)


@pytest.mark.parametrize(("wrong", "expected"), [(0, 0.375), (1, 0.429688)])
def test_the_simplex_risk_is_the_sum_over_vertices(wrong, expected):
    vertices, leanings = math.sqrt(8) / 2 * helmert(8).T, np.resize([1, -1], 8)
    direction = (leanings * np.where(np.arange(8) < wrong, -1, 1)) @ vertices
    D = np.minimum(distances(vertices, np.outer(direction, direction) / (direction @ direction)), 1)
    agree = (1 + 0.25 * np.outer(leanings, leanings)) / 2
    assert np.mean(agree * D + (1 - agree) * (1 - D)) == pytest.approx(expected, rel=1e-5)
    assert bounds.simplex_risk(7, 0.5, wrong) == pytest.approx(expected, rel=1e-5)


@given(st.integers(0, 2**32), st.sampled_from(["mahalanobis", "bilinear", "triplet", "rbf", "l1"]), st.floats(0.01, 2))
def test_losses_within_the_same_cells_differ_by_at_most_epsilon(seed, form, gamma):
    rng, order = np.random.default_rng(seed), np.inf if form == "l1" else 2

    def within(radius, points):
        return points * np.minimum(1, radius / np.linalg.norm(points, order, axis=-1, keepdims=True))

    rows = within(1.5, 2 * rng.normal(size=(3, 300, 2)))
    moved = rows + within(gamma, rng.normal(size=rows.shape))
    moved = np.clip(moved, -1.5, 1.5) if form == "l1" else within(1.5, moved)
    root = rng.normal(size=(2, 2))
    M = root @ root.T
    norm = np.abs(M).sum() if form == "l1" else np.linalg.norm(M, 2)
    anchors = rng.normal(size=(2, 2))

    def kernel(a, b):
        return np.exp(-np.sum((a[:, None] - b) ** 2, axis=2) / (2 * 0.7**2))

    def losses(points):
        if form == "rbf":  # orthonormal coordinates in the span of two rows' images
            points = [
                kernel(part, anchors) @ np.linalg.inv(np.linalg.cholesky(kernel(anchors, anchors))).T for part in points
            ]
        a, b, c = points
        near, far, score = (np.sum(u @ M * v, axis=1) for u, v in ((a - b, a - b), (a - c, a - c), (a, b)))
        return np.maximum({"triplet": [1 - far + near], "bilinear": [2 - score, score]}.get(form, [near, 2 - near]), 0)

    constants = bounds.robustness_constants(
        1.5, gamma, norm, form if form in ("triplet", "bilinear") else "mahalanobis", 0.7 if form == "rbf" else None
    )
    assert np.abs(losses(rows) - losses(moved)).max() <= constants.variation
    assert losses(rows).max() <= constants.loss_bound * (1 + 1e-12)


def test_epsilon_is_tight_for_the_farthest_pair():
    change = 2.0**2 - (2.0 - 2e-4) ** 2
    assert change == pytest.approx(bounds.robustness_constants(1.0, 1e-4, 1.0).variation, rel=1e-3)


# With cells of a fixed size, the robustness bounds never come below their ε.
VANISHING = [
    case[:2]
    for case in WORKED
    if not ("robustness" in case[0] or {"errors", "fourth_powers", "certificate", "cells"} & set(case[1]))
    and case[2] == "gap"
]


@pytest.mark.parametrize(("name", "inputs"), VANISHING)
def test_sample_size_is_the_least_that_reaches_epsilon(name, inputs):
    function, unit = bounds.BOUNDS[name], next(key for key in ("rows", "pairs", "triples") if key in inputs)
    size = bounds.sample_size(function, 0.05, **inputs)
    assert function(**inputs | {unit: size}).gap <= 0.05 < function(**inputs | {unit: size - 1}).gap


def test_sample_sizes_at_the_extremes():
    assert invoke("bound", "holdout_knn", "--errors", 0, "--epsilon", 0.05).output.startswith("59\n")
    assert invoke("bound", "robustness", *options(WIDE | {"gamma": 0.001}), "--epsilon", 0.1).output.startswith(
        "10^206"
    )
    assert "no sample size" in invoke("bound", "robustness", *options(BALL), "--epsilon", 0.1).output


def test_the_command_prints_the_value_first():
    assert invoke("bound", "holdout_knn", "--rows", 30, "--errors", 1).output.startswith("0.148596\n")
    assert invoke("bound", "lower_bound", "--features", 7, "--epsilon", 0.01).output.startswith("156.25\n")


@pytest.mark.parametrize("name", ["classifier_rate", "classifier_lower_rate"])
def test_a_rate_has_no_value(name):
    answer = json.loads(invoke("bound", name, "--json").output)
    assert (answer["kind"], answer["number"]) == ("rate", None)


@pytest.mark.parametrize("name", [*bounds.BOUNDS, *bounds.STATEMENTS])
def test_help_names_the_source(name):
    assert any(
        word in invoke("bound", name, "--help").output
        for word in ("Theorem", "Lemma", "lemma", "Eq.", "Hoeffding", "Clopper", "compression", "Markov", "Derived")
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("holdout_knn --rows 30 --errors 31", "errors must be at most rows"),
        ("holdout_knn --rows 0 --errors 0", "rows must be a whole number of at least 1"),
        ("holdout_knn --rows 30 --errors 1 --delta 1", "delta must be"),
        ("holdout_knn --errors 1", "--rows"),
        ("holdout_pair --rows 30 --empirical nan", "empirical must be"),
        ("holdout_triplet --rows 30 --empirical 0.5", "a third"),
        ("dimension --pairs 5 --features 3 --radius inf", "radius must be"),
        ("dimension --features 3 --radius 1 --epsilon -1", "epsilon must be"),
        ("robustness --rows 9 --classes 2 --features 3 --radius 1", "norm and strength"),
        ("lower_bound --features 7 --epsilon 0.5", "1/64"),
    ],
)
def test_an_input_out_of_range_gets_one_message(line, message):
    result = invoke("bound", *line.split())
    assert (result.exit_code, len(result.output.splitlines())) == (2, 1)
    assert message in result.output
