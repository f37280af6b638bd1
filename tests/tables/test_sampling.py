"""Encoding, splits and noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from robml.datasets.encoder import Encoder
from robml.datasets.keys import open_table
from robml.datasets.noise import NOISES
from robml.fitting.split import Draw, draw_parts

IRIS = open_table({"path": "iris"})
DRAW = Draw(noise_dim=10, kind="wishart")


def test_only_training_rows_fill_and_encode():
    table = pd.DataFrame({"size": [1, 2, 9, None, 1000, None], "hue": ["red", "blue", "blue", None, "new", "new"]})
    dataset = open_table({"path": table.assign(y=[0, 1] * 3)})
    encoder = Encoder.fit(dataset, np.arange(4))
    assert encoder.names == ["size", "size is missing", "hue=blue", "hue=red", "hue=(missing)"]
    expected = [[9, 0, 1, 0, 0], [2, 1, 0, 0, 1], [1000, 0, 0, 0, 0], [2, 1, 0, 0, 0]]
    assert encoder.transform(dataset.X)[2:].tolist() == expected


def test_a_split_partitions_the_rows_and_ignores_the_noise():
    split = draw_parts(IRIS, DRAW).split
    assert [len(part) for part in split] == [105, 15, 30]
    assert sorted(np.concatenate(split)) == list(range(150))
    assert np.array_equal(draw_parts(IRIS, replace(DRAW, noise_dim=3, kind="isotropic")).split.test, split.test)
    for other in (replace(DRAW, split=1), replace(DRAW, seed=1)):
        assert not np.array_equal(draw_parts(IRIS, other).split.test, split.test)


def test_stratifying_keeps_the_proportions():
    parts = draw_parts(IRIS, replace(DRAW, stratify=True))
    assert [np.bincount(rows.y).tolist() for rows in (parts.train, parts.validation, parts.test)] == [
        [35] * 3,
        [5] * 3,
        [10] * 3,
    ]


@pytest.mark.parametrize(
    ("kind", "variance", "correlated"), [("wishart", 40, True), ("wishart_unit", 1, True), ("isotropic", 1, False)]
)
def test_noise_has_its_covariance(kind, variance, correlated):
    noise = NOISES[kind](np.random.default_rng(0), 20_000, 40)
    assert noise.var(axis=0).mean() == pytest.approx(variance, rel=0.1)
    assert np.corrcoef(noise.T)[np.triu_indices(40, 1)].std() == pytest.approx(40**-0.5 * correlated, abs=0.02)


def test_scale_multiplies_the_noise_and_rotation_keeps_distances():
    plain, scaled, turned = (
        draw_parts(IRIS, draw).train.X for draw in (DRAW, replace(DRAW, scale=3.0), replace(DRAW, rotate=True))
    )
    np.testing.assert_allclose(scaled, plain * np.repeat([1, 3], [4, 10]))
    np.testing.assert_allclose(pdist(turned), pdist(plain))
    assert np.abs(np.corrcoef(turned.T, plain[:, :4].T)[:14, 14:]).max() < 0.9
