"""Learning from pairs, triplets and quadruplets."""

import cvxpy as cp
import numpy as np
import oracles
import pytest
from sklearn.metrics import fbeta_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from support import WINE, blobs, distances

import robml
from robml.bounds.holdout import coloured_limit
from robml.certificate.from_tuples import n_colours
from robml.learners.peers import metric_learn

X, Y = WINE
RNG = np.random.default_rng(0)
PAIRS = RNG.integers(178, size=(600, 2))
SIGNS = np.where(Y[PAIRS[:, 0]] == Y[PAIRS[:, 1]], 1, -1)
QUADRUPLETS = np.hstack([PAIRS[SIGNS > 0][:200], PAIRS[SIGNS < 0][:200]])
TRIPLETS = np.array([(a, b, c) for a, b, c, _ in QUADRUPLETS if Y[a] != Y[c]])
SMALL, LABELS = blobs(24, 3)
WEIGHTS = RNG.uniform(0.5, 2, 40)
DRAWN = np.array([RNG.choice(24, 4, replace=False) for _ in range(40)])
del RNG  # a test draws from a generator of its own


def lengths(first, second, M):
    gaps = SMALL[DRAWN[:, first]] - SMALL[DRAWN[:, second]]
    return oracles.quadratic_forms(gaps, gaps, M)


def assert_optimal(fitted, losses, norm):
    M = cp.Variable((3, 3), PSD=True)
    objective = WEIGHTS @ losses(M) / WEIGHTS.sum() + 0.05 * oracles.NORMS[norm](M)
    best = cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    M.value = fitted.get_mahalanobis_matrix() + 1e-12 * np.eye(3)
    assert (objective.value, fitted.learner_.objective_) == pytest.approx((best, best), rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*(contradictory|M = 0)")
@pytest.mark.parametrize("norm", oracles.NORMS)
class TestAgainstAConvexSolver:
    @pytest.mark.parametrize(
        ("loss", "form"), [("hinge", "mahalanobis"), ("logistic", "mahalanobis"), ("hinge", "bilinear")]
    )
    def test_pairs(self, norm, loss, form):
        y = np.where(LABELS[DRAWN[:, 0]] == LABELS[DRAWN[:, 1]], 1, -1)

        def losses(M):
            excess = (
                lengths(0, 1, M) - 1
                if form == "mahalanobis"
                else 1 - oracles.quadratic_forms(*SMALL[DRAWN[:, :2].T], M)
            )
            return cp.pos(1 + cp.multiply(y, excess)) if loss == "hinge" else cp.logistic(cp.multiply(y, excess))

        learner = robml.PairMetric(norm, 0.05, loss, form, standardize=False)
        assert_optimal(robml.FromPairs(learner, SMALL).fit(DRAWN[:, :2], y, WEIGHTS), losses, norm)

    @pytest.mark.parametrize(("wrapper", "far"), [(robml.FromTriplets, (0, 2)), (robml.FromQuadruplets, (2, 3))])
    def test_comparisons(self, norm, wrapper, far):
        fitted = wrapper(robml.TripletMetric(norm, 0.05, standardize=False), SMALL).fit(
            DRAWN[:, : wrapper.size], sample_weight=WEIGHTS
        )
        assert_optimal(fitted, lambda M: cp.pos(1 + lengths(0, 1, M) - lengths(*far, M)), norm)


def test_itml_matches_metric_learn_and_weights_count_as_repeats():
    scaled = X / X.std(axis=0)
    pairs, signs = (values[PAIRS[:, 0] != PAIRS[:, 1]][:80] for values in (PAIRS, SIGNS))
    ours = robml.FromPairs(robml.ITML(standardize=False), scaled).fit(pairs, signs)
    peer = metric_learn.ITML().fit(scaled[pairs], signs, bounds=ours.learner_.bounds_)
    np.testing.assert_allclose(ours.get_mahalanobis_matrix(), peer.get_mahalanobis_matrix(), atol=1e-7)
    counts = np.resize([1, 3], 80)
    for strength in (0, 0.1):
        weighted = robml.FromPairs(robml.ITML(gamma=2.0, strength=strength, tol=1e-5), X).fit(pairs, signs, counts)
        repeated = robml.FromPairs(robml.ITML(strength=strength, tol=1e-5), X).fit(
            np.repeat(pairs, counts, axis=0), np.repeat(signs, counts)
        )
        np.testing.assert_allclose(weighted.pair_distance(PAIRS), repeated.pair_distance(PAIRS), rtol=0.01)


@pytest.mark.parametrize(
    "learner",
    [
        None,
        robml.ITML("rank_one"),
        robml.PairMetric(kernel="rbf"),
        robml.ClippedMetric(),
        robml.ClippedMetric(regularizer="srm", srm_weight=0.01),
    ],
    ids=repr,
)
def test_indices_arrays_and_any_two_labels_agree(learner):
    expected = robml.FromPairs(learner, X).fit(PAIRS[:150], SIGNS[:150])
    assert expected.score(PAIRS, SIGNS) == pytest.approx(roc_auc_score(SIGNS, expected.decision_function(PAIRS)))
    assert expected.score(PAIRS[150:], SIGNS[150:]) > 0.75
    found = robml.FromPairs(learner).fit(X[PAIRS[:150]], SIGNS[:150] > 0)
    assert np.array_equal(found.decision_function(X[PAIRS]), expected.decision_function(PAIRS))
    assert np.array_equal(found.predict(X[PAIRS]), expected.predict(PAIRS) == 1)
    np.testing.assert_allclose(
        np.sqrt(distances(expected.transform(np.arange(5)), np.eye(len(expected.components_)))[0, 1]),
        expected.pair_distance([[0, 1]]),
    )


def test_thresholds_are_the_best_of_all():
    fitted = robml.FromPairs(preprocessor=X[:, :2]).fit(PAIRS, SIGNS)
    d = fitted.pair_distance(PAIRS)
    options = d <= np.append(-1, d)[:, None]
    same = SIGNS > 0
    tpr, tnr = options[:, same].mean(axis=1), 1 - options[:, ~same].mean(axis=1)

    def accepted(**keys):
        return fitted.calibrate_threshold(PAIRS, SIGNS, **keys).predict(PAIRS) == 1

    assert np.mean(accepted() == same) == np.mean(options == same, axis=1).max()
    best = np.max(5 * (options & same).sum(axis=1) / (4 * same.sum() + options.sum(axis=1)))
    assert fbeta_score(same, accepted(strategy="f_beta", beta=2), beta=2) == pytest.approx(best)
    assert accepted(strategy="max_tpr", min_rate=0.9)[same].mean() == tpr[tnr >= 0.9].max()
    assert 1 - accepted(strategy="max_tnr", min_rate=0.9)[~same].mean() == tnr[tpr >= 0.9].max()
    assert np.array_equal(fitted.set_threshold(d[7]).predict(PAIRS) == 1, d <= d[7])


def test_model_selection():
    for scoring in (None, "accuracy", "roc_auc"):
        assert (
            cross_val_score(robml.FromPairs(preprocessor=X), PAIRS, SIGNS, scoring=scoring, error_score="raise").mean()
            > 0.9
        )
    assert cross_val_score(robml.FromQuadruplets(), X[QUADRUPLETS], error_score="raise").mean() > 0.9
    for learner in (robml.TripletMetric(), robml.ClippedMetric(margin=0.5)):
        search = GridSearchCV(
            robml.FromTriplets(learner, X), {"learner__strength": [0.01, 0.1]}, cv=2, error_score="raise"
        )
        assert search.fit(TRIPLETS).best_score_ > 0.85


def test_contradictions_are_kept_and_counted():
    with pytest.warns(UserWarning, match="3 pairs are marked both"):
        fitted = robml.FromPairs(preprocessor=X).fit(
            np.vstack([PAIRS[:50], PAIRS[:3, ::-1]]), np.append(SIGNS[:50], -SIGNS[:3])
        )
    assert np.isfinite(fitted.components_).all()


@pytest.mark.parametrize(
    ("estimator", "arguments", "message"),
    [
        (robml.FromPairs(), (X[PAIRS], SIGNS + 2), r"\+1 and -1"),
        (robml.FromPairs(), (X[PAIRS], SIGNS**2), "both kinds"),
        (robml.FromPairs(), (PAIRS, SIGNS), "need a preprocessor"),
        (robml.FromPairs(), (X, Y), "AutoMetric"),
        (robml.FromPairs(), (X[TRIPLETS], None), "use FromTriplets"),
        (robml.FromPairs(preprocessor=X), (PAIRS - 1, SIGNS), "index -1 is not among"),
        (robml.FromPairs(preprocessor=X), (PAIRS + 1, SIGNS), "index 178 is not among"),
        (robml.FromPairs(preprocessor=X), (PAIRS, SIGNS, -np.ones(600)), "sample_weight"),
        (robml.FromPairs(robml.LMNN(), X), (PAIRS, SIGNS), "LMNN cannot learn from pairs"),
        (robml.FromTriplets(), (X[TRIPLETS] * np.nan,), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(estimator, arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*arguments)


def test_only_pairs_of_new_items_are_certified():
    order = np.random.default_rng(1).permutation(178)
    train = order[PAIRS % 98]
    fresh = order[98:].reshape(-1, 2)
    test = np.vstack([fresh, fresh[:, ::-1], train[:10]])

    def signs(pairs):
        return np.where(Y[pairs[:, 0]] == Y[pairs[:, 1]], 1, -1)

    fitted = robml.FromPairs(preprocessor=X).fit(train, signs(train))
    table = robml.certify(fitted, train, signs(train), test, signs(test)).set_index("bound")
    errors = int(np.sum(fitted.predict(fresh) != signs(fresh)))
    # The colours are counted on the training pairs too, whose items recur far more.
    colours = n_colours(np.vstack([train, test]))
    assert table.loc["holdout_tuples", "value"] == pytest.approx(coloured_limit(errors / 40, 80, colours, 0.05))
    assert table.loc["holdout_tuples", "note"].startswith(f"80 held-out pairs; all the pairs fall into {colours} sets")
    assert set(table.drop(index="holdout_tuples")["status"]) == {"assumption_unmet"}


def test_itml_draws_pairs_of_both_kinds_in_step_with_the_table():
    rng = np.random.default_rng(0)
    for y, count in ((np.arange(30) // 2, None), (np.arange(30) // 2, 20), (np.arange(1000) < 10, None)):
        pairs = robml.ITML(n_constraints=count, random_state=1).fit(rng.normal(size=(len(y), 3)), y).pairs_
        assert 0.15 < np.mean(y[pairs[:, 0]] == y[pairs[:, 1]]) < 0.85
        assert len(pairs) <= 80
    with pytest.raises(ValueError, match="GB of memory"):
        robml.ITML(n_constraints=10**7).check_setup(100, 20_000)


def test_a_pseudo_inverse_is_a_prior():
    rows = np.column_stack([X[:, :4], np.full(178, 0.1), X[:, 0] + X[:, 1]])
    assert np.isfinite(robml.ITML(np.linalg.pinv(np.cov(rows.T))).fit(rows, Y).components_).all()


@pytest.mark.parametrize(("n", "rare"), [(30, 1), (310, 10)])
def test_a_rare_class_does_not_give_a_metric_of_zero(n, rare):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n, 3))
    rows[:rare, 0] = 4.0
    y = np.arange(n) < rare
    M = robml.PairMetric().fit(rows, y).get_mahalanobis_matrix()
    assert M[0, 0] == M.max() > 0
    with pytest.warns(UserWarning, match="M = 0"):
        robml.PairMetric(balance=False).fit(rows, y)
