"""Record linkage: a weight for each field, and every pair within the threshold."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from support import invoke_line

import robml

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def people(n, seed):
    """Two records of each person, with typing errors, and a field that says nothing."""
    rng = np.random.default_rng(seed)

    def words(count):
        return ["".join(rng.choice(LETTERS, rng.integers(7, 11))) for _ in range(count)]

    def mistyped(word):
        place = rng.integers(len(word))
        return word[:place] + rng.choice(LETTERS) + word[place + 1 :]

    fields = {name: [mistyped(word) for word in np.repeat(words(n), 2)] for name in ("name", "street", "town")}
    return pd.DataFrame({"id": [f"r{i}" for i in range(2 * n)], **fields, "clerk": words(2 * n)})


def pairs_of(n, seed):
    first = np.tile(2 * np.arange(n), 3)
    second = np.append(first[:n] + 1, (first[n:] + np.random.default_rng(seed).integers(2, 2 * n - 1, 2 * n)) % (2 * n))
    return pd.DataFrame({"a": [f"r{i}" for i in first], "b": [f"r{i}" for i in second], "same": first == second - 1})


@pytest.fixture(scope="module")
def model():
    return robml.fit(people(300, 0), pairs=pairs_of(300, 0), text=["name", "street", "town", "clerk"])


def test_a_useless_field_gets_little_weight(model):
    assert model.metric_weights.get("clerk", 0) < 0.1
    assert model.scores["error"] < 0.02


def test_new_pairs_get_calibrated_probabilities(model):
    pairs = pairs_of(200, 1)
    judged = model.predict_pairs(people(200, 1), pairs)
    assert np.mean(judged["prediction"].astype(str) == pairs["same"].astype(str)) > 0.99
    assert judged["probability"].mean() == pytest.approx(1 / 3, abs=0.02)


def test_matches_are_those_of_brute_force(model):
    items = people(150, 2)
    found = model.match(items)
    first, second = np.triu_indices(len(items), 1)
    near = pdist(model.transform(items)) <= model.predictor.head.threshold
    expected = {(f"r{a}", f"r{b}") for a, b in zip(first[near], second[near], strict=True)}
    assert set(zip(found["id_a"], found["id_b"], strict=True)) == expected
    assert np.sum(near & (first // 2 == second // 2)) >= 145
    assert found["cluster"].nunique() >= 135


def test_the_command_links_two_tables(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model.robml")
    items = people(40, 3)
    items[::2].to_csv("a.csv", index=False)
    items[1::2].to_parquet("b.parquet", index=False)
    result = invoke_line("match model.robml a.csv b.parquet --out links.csv")
    assert "not about all pairs" in result.output
    links = pd.read_csv("links.csv")
    assert list(links) == ["id_a", "id_b", "distance", "probability"]
    assert np.sum(links["id_a"].str[1:].astype(int) + 1 == links["id_b"].str[1:].astype(int)) >= 36


def test_a_model_of_rows_cannot_match():
    with pytest.raises(robml.InputError, match="--pairs"):
        robml.fit("iris", method="identity").match("iris")
