"""The learners that a config can name. Adding one takes a line here."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    path: str
    objective: str
    source: str


ALGORITHMS = {
    "identity": Algorithm("robml.learners.euclidean.Euclidean", "none: M = I", "the baseline"),
    "lmnn": Algorithm(
        "robml.learners.lmnn.LMNN",
        "mean over targets of ½d(i,j) + ½Σₗ[1 + d(i,j) − d(i,l)]₊, plus Λ‖M‖_F²",
        "Weinberger & Saul; Verma & Branson Eq. 4",
    ),
    "itml": Algorithm(
        "robml.learners.itml.ITML", "LogDet(M, prior) + γ·slack + Λ‖M‖_F²", "Davis et al.; Verma & Branson Section 5"
    ),
    "pair": Algorithm(
        "robml.learners.pair.PairMetric",
        "c‖M‖ + mean over pairs of g(y(1 − d))",
        "Bellet & Habrard Eq. 9, Examples 1 to 5",
    ),
    "triplet": Algorithm(
        "robml.learners.triplet.TripletMetric",
        "c‖M‖ + mean over triplets of [1 − d(i,k) + d(i,j)]₊",
        "Bellet & Habrard Eq. 10, Example 6",
    ),
    "clipped": Algorithm(
        "robml.learners.clipped.ClippedMetric",
        "clipped pair or triplet loss, σ_max ≤ 1, plus Λ‖M‖_F² or structural risk",
        "Verma & Branson Eq. 1, Eq. 4, Theorem 7",
    ),
    "net": Algorithm(
        "robml.learners.net.NetMetric",
        "ramp loss of a two-layer network on Lx, plus Λ‖M‖_F²",
        "Verma & Branson Lemma 6",
    ),
    "sparse": Algorithm(
        "robml.learners.sparse.SparseMetric",
        "soft leave-one-out error of diag(w), plus strength·Σw",
        "beyond the papers",
    ),
    "prototypes": Algorithm(
        "robml.learners.prototypes.PrototypeClassifier",
        "the compression bound of 1-NN on a few rows and columns",
        "beyond the papers",
    ),
}
