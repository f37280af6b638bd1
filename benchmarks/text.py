"""Text, beside what a user would write by hand.

`--data` names a folder that holds banking77-train.csv and banking77-test.csv (Casanueva et al. 2020, CC BY 4.0).
"""

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import robml
from benchmarks import suite
from benchmarks.tools import reached, timed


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
