"""`robml.fit`."""

from collections.abc import Sequence
from typing import Any

from robml.datasets.keys import table_options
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
    **table_keys: Any,
) -> Model:
    """Fit a model on a table, and score and certify it on rows that it never saw.

    Parameters
    ----------
    table : str, Path or DataFrame
        A file in any format that robml reads, the name of a shipped table, or a table in memory.
    label : str or int, optional
        The column to predict. The default is the last.
    method : str, dict or estimator, default="auto"
        One of robml's learners: by name, as a config's method, or as an estimator. "auto" is `AutoMetric` with the
        head that suits it; the others are followed by 3-NN.
    holdout : float, default=0.2
        The share of rows, or of groups, that is held out. With 0 the model sees every row, and has a
        cross-validated estimate and no certificate.
    scores : list of str, optional
        As in a config. The default is error, or R².
    seed : int, default=0
        The seed of the split and of the fit. Trying seeds until the certificate pleases voids it.
    verbose : bool, default=False
        Print each stage as it starts.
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
        return fit_model(options, validated(Method, method_keys(method)), settings, holdout)
