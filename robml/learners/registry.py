"""The learners that a config can name. Adding one takes a line here."""

from typing import NamedTuple


class Algorithm(NamedTuple):
    path: str
    objective: str
    source: str


ALGORITHMS = {
    "identity": Algorithm(path="robml.learners.euclidean.Euclidean", objective="none: M = I", source="the baseline"),
    "default": Algorithm(
        path="robml.learners.default.metric.DefaultMetric",
        objective="a Gaussian process on binned columns, mixed with the other members that the table's shape gets",
        source="what `robml fit` uses; beyond the papers",
    ),
    "auto": Algorithm(
        path="robml.learners.auto.AutoMetric",
        objective="a sum of five metrics, or one that inner folds show to be clearly better",
        source="beyond the papers",
    ),
    "evidence": Algorithm(
        path="robml.learners.evidence.EvidenceMetric",
        objective="−ln of a Gaussian process's marginal likelihood, on binned columns",
        source="a member of the default; beyond the papers",
    ),
    "nca": Algorithm(
        path="robml.learners.nca.NCA",
        objective="−Σ ln P(a soft neighbour has the row's class), plus strength·‖L − L₀‖²",
        source="Goldberger et al.; minibatches on long tables",
    ),
    "lmnn": Algorithm(
        path="robml.learners.lmnn.LMNN",
        objective="mean over targets of ½d(i,j) + ½Σₗ[1 + d(i,j) − d(i,l)]₊, plus Λ‖M‖_F²",
        source="Weinberger & Saul; Verma & Branson Eq. 4",
    ),
    "itml": Algorithm(
        path="robml.learners.itml.ITML",
        objective="LogDet(M, prior) + γ·slack + Λ‖M‖_F²",
        source="Davis et al.; Verma & Branson Section 5",
    ),
    "pair": Algorithm(
        path="robml.learners.pair.PairMetric",
        objective="c‖M‖ + mean over pairs of g(y(1 − d))",
        source="Bellet & Habrard Eq. 9, Examples 1 to 5",
    ),
    "triplet": Algorithm(
        path="robml.learners.triplet.TripletMetric",
        objective="c‖M‖ + mean over triplets of [1 − d(i,k) + d(i,j)]₊",
        source="Bellet & Habrard Example 6",
    ),
    "clipped": Algorithm(
        path="robml.learners.clipped.ClippedMetric",
        objective="clipped pair or triplet loss, σ_max ≤ 1, plus Λ‖M‖_F² or structural risk",
        source="Verma & Branson Eq. 1, Eq. 4, Theorem 7",
    ),
    "net": Algorithm(
        path="robml.learners.net.NetMetric",
        objective="ramp loss of a two-layer network on Lx, plus Λ‖M‖_F²",
        source="Verma & Branson Lemma 6",
    ),
    "sparse": Algorithm(
        path="robml.learners.sparse.SparseMetric",
        objective="soft leave-one-out error of diag(w), plus strength·Σw",
        source="beyond the papers",
    ),
    "worst_case": Algorithm(
        path="robml.learners.worst_case.WorstCaseMetric",
        objective="c‖M‖ + mean over pairs of the worst hinge loss when rows move",
        source="Bellet & Habrard's open directions",
    ),
    "local": Algorithm(
        path="robml.learners.local.LocalMetric",
        objective="LMNN's loss with one metric for each class",
        source="Weinberger & Saul; Bellet & Habrard's open directions",
    ),
    "online": Algorithm(
        path="robml.learners.online.OnlineMetric",
        objective="the hinge loss of one pair at a time",
        source="Shalev-Shwartz et al.; Bellet & Habrard's open directions",
    ),
    "prototypes": Algorithm(
        path="robml.learners.prototypes.PrototypeClassifier",
        objective="the compression bound of 1-NN on a few rows and columns",
        source="beyond the papers",
    ),
}
