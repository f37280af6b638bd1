"""Splitters, scores, and the coverage of their intervals."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from robml.evaluation.intervals import as_share, bootstrap_t, corrected_t
from robml.evaluation.scores import SCORES, Answers, precisions_at_r
from robml.evaluation.splitters import Splitter, inner_folds
from robml.numerics.row_info import RowInfo

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=120)
GROUPS = RNG.permutation(np.arange(120) % 20)
TIMES = RNG.integers(40, size=120).astype(float)
del RNG  # a test draws from a generator of its own


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize("stratify", [False, True])
def test_folds_test_each_row_once_in_each_repeat(groups, stratify):
    splitter = Splitter(y=Y, info=RowInfo(groups), folds=7, repeats=2, stratify=stratify)
    splits = [splitter.split(number) for number in range(splitter.n_splits)]
    for repeat in (splits[:7], splits[7:]):
        assert sorted(np.concatenate([split.test for split in repeat])) == list(range(120))
    assert set(splits[0].test) != set(splits[7].test)
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(120))
        assert groups is None or sum(len(set(groups[part])) for part in split) == 20


def test_later_parts_are_strictly_later_and_hold_only_new_groups():
    rng = np.random.default_rng(0)
    for groups in (None, (TIMES + rng.integers(3, size=120)).astype(int) // 2):
        train, validation, test = Splitter(y=Y, info=RowInfo(groups, TIMES), validation=0.2).split(0)
        assert TIMES[train].max() < TIMES[validation].min() <= TIMES[validation].max() < TIMES[test].min()
        assert groups is None or not set(groups[test]) & set(groups[np.r_[train, validation]])


def test_inner_folds_respect_groups_and_time():
    rng = np.random.default_rng(0)
    for train, held in inner_folds(Y, RowInfo(GROUPS), 3, rng):
        assert not set(GROUPS[train]) & set(GROUPS[held])
    folds = inner_folds(Y, RowInfo(times=TIMES), 3, rng)
    assert len(folds) == 3
    assert all(TIMES[train].max() < TIMES[held].min() for train, held in folds)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(60) % n_classes
    votes = rng.multinomial(3, np.ones(n_classes) / n_classes, 60) / 3
    answers = Answers(votes.argmax(axis=1), votes)
    expected = {
        "error": metrics.zero_one_loss(y, answers.predictions),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, answers.predictions),
        "f1_macro": metrics.f1_score(y, answers.predictions, average="macro"),
        "auc": metrics.roc_auc_score(y, votes[:, 1] if n_classes == 2 else votes, multi_class="ovr"),
        "log_loss": metrics.log_loss(y, votes),
        "r2": metrics.r2_score(y, answers.predictions),
        "rmse": metrics.root_mean_squared_error(y, answers.predictions),
        "mae": metrics.mean_absolute_error(y, answers.predictions),
    }
    assert {name: SCORES[name].function(y, answers) for name in expected} == pytest.approx(expected)


def test_map_at_r_by_its_definition():
    rng = np.random.default_rng(0)
    points, y = rng.normal(size=(700, 2)), np.append(rng.integers(4, size=699), 4)
    found = precisions_at_r(points, y)
    for i in (0, 600):
        r = np.sum(y == y[i]) - 1
        hits = y[np.argsort(np.linalg.norm(points - points[i], axis=1))[1 : r + 1]] == y[i]
        assert found[i] == pytest.approx(sum(hits[: j + 1].mean() for j in np.flatnonzero(hits)) / r)
    assert np.isnan(found[-1])


KINDS = {
    "random": {"repeats": 15},
    "folds": {"folds": 5, "repeats": 2},
    "groups": {"repeats": 15, "info": RowInfo(groups=np.arange(200) // 5)},
    "grouped folds": {"folds": 5, "info": RowInfo(groups=np.arange(200) // 5)},
    "test file": {"n_fixed_test": 60},
    "grouped test file": {"n_fixed_test": 100, "info": RowInfo(groups=np.arange(200) // 5)},
    "time": {"info": RowInfo(times=np.arange(200.0)), "test": 0.5},
}


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_and_tests_cover_the_truth(kind):
    """A threshold is fitted on x = ±1 + noise, so its true error is known. The noise is shared as the kind says."""
    rng = np.random.default_rng(1)
    covered = []
    for seed in range(200):
        y = rng.integers(2, size=200)
        noise = rng.normal(size=(2, 205))
        if "group" in kind:
            y = np.repeat(y[:40], 5)
            noise = 0.8 * np.repeat(rng.normal(size=(2, 41)), 5, axis=1) + 0.6 * noise
        elif kind == "time":
            y = np.repeat(y[:50], 4)
            noise = sum(np.roll(noise, lag, axis=1) for lag in range(4)) / 2
        x = 2 * y - 1 + noise[:, :200]  # two methods, which are equally good
        splitter = Splitter(y=y, seed=seed, validation=0.0, **KINDS[kind])
        splits = [splitter.split(number) for number in range(splitter.n_splits)]
        cuts = np.array([x[:, split.train].mean(axis=1) / 4 for split in splits])
        wrong = [(x[:, split.test] > cut[:, None]) != y[split.test] for split, cut in zip(splits, cuts, strict=True)]
        errors = np.array([mistakes.mean(axis=1) for mistakes in wrong])
        truth = ((norm.cdf(cuts - 1) + norm.sf(cuts + 1)) / 2).mean(axis=0)
        first = splits[0]
        if splitter.shares_test_rows:
            n_units = splitter.independent_units(first.test).max() + 1
            resampled = np.array([wrong[0][:, rows].mean(axis=1) for rows in splitter.resamples(first.test, 100)]).T
            level = as_share(bootstrap_t(errors[:, 0], resampled[:1], n_units), n_units, len(first.test))
            lead = bootstrap_t(errors[:, 0] - errors[:, 1], resampled[:1] - resampled[1:], n_units)
        else:
            overlap = splitter.count_units(first.test) / splitter.count_units(first.train)
            level = corrected_t(errors[:, 0], overlap)
            lead = corrected_t(errors[:, 0] - errors[:, 1], overlap)
        covered.append([level.ci_low <= truth[0] <= level.ci_high, not lead.p_value < 0.05])
    # With 200 draws, a coverage of 0.95 falls below 0.9 once in a thousand.
    assert np.mean(covered, axis=0).min() >= 0.9
