"""Text, record linkage and the encoder, beside what a user would write by hand.

`--data` names a folder that holds febrl/ (Peter Christen's synthetic dataset 3, cut in two by person, as items and
pairs), and banking77-train.csv and banking77-test.csv (Casanueva et al. 2020, CC BY 4.0).
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import robml
from benchmarks import suite
from benchmarks.tools import command, reached, timed, verdict
from robml.numerics import Array


def _febrl(folder: Path, half: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    items = pd.read_csv(folder / f"{half}-items.csv", dtype=str, keep_default_na=False, index_col="rec_id")
    return items, pd.read_csv(folder / f"{half}-pairs.csv")


def _linker(folder: Path) -> robml.Model:
    fields = list(_febrl(folder, "train")[0])
    return robml.fit(folder / "train-items.csv", pairs=folder / "train-pairs.csv", text=fields)


def _jaro_winkler(items: pd.DataFrame, pairs: pd.DataFrame) -> Array:
    from jellyfish import jaro_winkler_similarity

    first, second = (items.loc[pairs.iloc[:, j]].to_numpy() for j in (0, 1))
    return np.vectorize(jaro_winkler_similarity)(first, second)


def febrl() -> None:
    """Febrl's test pairs and records, with every field as text"""
    if (path := suite.find("febrl/train-items.csv")) is None:
        return
    folder = path.parent
    train = _febrl(folder, "train")
    items, pairs = _febrl(folder, "test")
    peer = LogisticRegression(max_iter=1000).fit(_jaro_winkler(*train), train[1].iloc[:, 2])
    theirs = np.sum(peer.predict(_jaro_winkler(items, pairs)) != pairs.iloc[:, 2])
    model = _linker(folder)
    ours = model.predict_pairs(folder / "test-items.csv", folder / "test-pairs.csv")["prediction"]
    print(f"{model.assessment.n_unused} of {len(train[1])} labelled pairs go unused")
    reached("errors, against Jaro–Winkler's", np.sum(ours != pairs.iloc[:, 2]), theirs, higher=False)

    found = model.match(folder / "test-items.csv")
    first, second, everyone = (ids.str.split("-").str[1] for ids in (found["id_a"], found["id_b"], items.index))
    sizes = everyone.value_counts()
    reached("F1 over all pairs", 2 * np.sum(first == second) / (len(found) + np.sum(sizes * (sizes - 1) // 2)), 0.99)


def _made_up(items: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """Each field is drawn on its own. A tenth of the records copy another, with a letter lost."""
    rng = np.random.default_rng(0)
    people = pd.DataFrame({name: rng.choice(items[name].to_numpy(), n_rows * 9 // 10) for name in items})
    copies = people[: n_rows // 10].assign(surname=people["surname"].str[1:])
    return pd.concat([people, copies], ignore_index=True).rename(index="rec-{}".format)


def matching() -> None:
    """robml match on made-up records, start to finish"""
    if (path := suite.find("febrl/train-items.csv")) is None:
        return
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        table, model, out = (Path(name, file) for file in ("items.csv", "model.robml", "out.csv"))
        _linker(path.parent).save(model)
        for n_rows in (10_000, 100_000):
            _made_up(_febrl(path.parent, "test")[0], n_rows).to_csv(table, index_label="rec_id")
            seconds, megabytes = costs[n_rows] = command("match", model, table, "--out", out)
            print(f"{n_rows:,} records: {seconds:.1f} s, {megabytes:.0f} MB, {len(pd.read_csv(out)):,} pairs")
    reached("megabytes", megabytes, 2000, higher=False)
    reached("time against 10,000 records", seconds / costs[10_000][0], 30, higher=False)


def sentences() -> None:
    """error in percent on Banking77's raw text, against a linear SVM on character TF-IDF"""
    if (path := suite.find("banking77-train.csv")) is None:
        return
    whole = pd.read_csv(path)
    test = pd.read_csv(path.with_name("banking77-test.csv"))
    few = whole.groupby("category").sample(10, random_state=0)
    for title, train in (("whole", whole), ("ten rows a class", few)):
        peer = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True), LinearSVC())
        theirs = 100 * (1 - peer.fit(train["text"], train["category"]).score(test["text"], test["category"]))
        seconds, model = timed(robml.fit, train, test=test)
        ours = 100 * model.scores["error"]
        reached(f"{title}: {ours:.1f} in {seconds:.0f} s, against {theirs:.1f}; points behind", ours - theirs, 1, False)


def encoding() -> None:
    """reading and encoding a CSV of 200,000 rows with dates, categories and short text, against skrub"""
    from skrub import TableVectorizer

    rng = np.random.default_rng(0)
    n = 200_000
    words = np.array(
        ["".join(rng.choice(list("abcdefghiklmnoprstu"), rng.integers(4, 9))) for _ in range(5000)], object
    )
    table = pd.DataFrame(
        {
            "amount": rng.lognormal(size=n).round(2),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=n), "D"),
            "moment": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=n), "s"),
            "colour": rng.choice(words[:8], n),
            "town": rng.choice(words[:500], n),
            "name": rng.choice(words, n) + " " + rng.choice(words, n),
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        table.to_csv(path, index=False)
        ours, mine = timed(robml.TableEncoder().fit_transform, path)
        theirs, peer = timed(lambda: TableVectorizer().fit_transform(pd.read_csv(path)))
    verdict(f"{ours:.1f} s for {mine.shape[1]} columns, against {theirs:.1f} s for {peer.shape[1]}", theirs / ours, 1)
