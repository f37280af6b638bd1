"""Text and the encoder, beside what a user would write by hand.

`--data` names a folder that holds banking77-train.csv and banking77-test.csv (Casanueva et al. 2020, CC BY 4.0).
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import robml
from benchmarks import suite
from benchmarks.tools import reached, timed, verdict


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
