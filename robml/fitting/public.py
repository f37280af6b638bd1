"""`robml.fit`."""

from collections.abc import Sequence
from typing import Any

from robml.datasets.keys import table_options
from robml.datasets.links import LinkFile
from robml.fitting.deciding import Wishes
from robml.fitting.method import Method, method_keys
from robml.fitting.route import fit_model
from robml.fitting.settings import FitSettings
from robml.model.model import Model
from robml.progress import printing_if
from robml.validation import validated


def fit(
    table: Any,
    label: Any = None,
    method: Any = "auto",
    holdout: float = 0.2,
    *,
    scores: Sequence[str] | None = None,
    seed: int = 0,
    verbose: bool = False,
    positive: Any = None,
    recall: float | None = None,
    precision: float | None = None,
    cost_ratio: float | None = None,
    pairs: Any = None,
    triplets: Any = None,
    neighbors: bool = True,
    **table_keys: Any,
) -> Model:
    """Fit a model on a table, and score and certify it on rows that it never saw.

    Parameters
    ----------
    table : str, Path, DataFrame, ndarray, dict or list of dicts
        A file in any format that robml reads, the name of a shipped table, or a table in memory.
    label : str or int, optional
        The column to predict. The default is the last. With `pairs` or `triplets`, the column of ids.
    method : str, dict or estimator, default="auto"
        One of robml's learners: by name, as a config's method, or as an estimator. "auto" is the model of
        `MetricClassifier` and `MetricRegressor`, "evidence" is its Gaussian process alone, and the others are followed
        by 3-NN.
    holdout : float, default=0.2
        The share of rows, or of groups, that is held out. With 0 the model sees every row, and has a
        cross-validated estimate and no certificate.
    scores : list of str, optional
        As in a config. The default is error, or R².
    seed : int, default=0
        The seed of the split and of the fit. Trying seeds until the certificate pleases voids it.
    verbose : bool, default=False
        Print each stage as it starts.
    positive : label, optional
        Of two classes, the one that a threshold is about. The default is the rarer.
    recall, precision : float, optional
        Choose the threshold on the held-out rows, so that this much is certified. `predict` then uses it.
    cost_ratio : float, optional
        Or set it from the cost of a miss over that of a false alarm.
    pairs, triplets : str, Path, DataFrame or ndarray, optional
        Learn from tuples of the table's ids: two ids and same or different; or an anchor, a nearer and a farther id.
    neighbors : bool, default=True
        Keep the training rows that `Model.neighbors` shows. A kernel's centres and the sample for `Model.novelty` are
        training rows too, and are always kept.
    **table_keys
        The keys of a config's `dataset`, such as `group`, `time`, `task` or `drop`.

    Returns
    -------
    Model
        Print it for its scores and certificate in words.

    Raises
    ------
    InputError
        If the table or the method cannot be used.

    Examples
    --------
    >>> import robml
    >>> model = robml.fit("wine")
    >>> model.scores["error"] <= model.certificate["value"].item() < 0.25
    True
    """
    options = table_options({"path": table, "label": label, **table_keys})
    settings = validated(FitSettings, {"scores": scores, "seed": seed})
    with printing_if(verbose):
        stated = validated(Method, method_keys(method))
        wishes = Wishes(positive, recall, precision, cost_ratio, neighbors)
        return fit_model(options, stated, settings, holdout, LinkFile.given(pairs, triplets), wishes)
