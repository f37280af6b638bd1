"""A fitted model, as `robml.fit` and `robml.load` return it."""

import warnings
from collections.abc import Iterator
from dataclasses import InitVar, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robml.datasets.encoder import Encoder
from robml.datasets.keys import table_options
from robml.datasets.schema import TableSchema
from robml.errors import InputError
from robml.formats.options import NameOrPosition, TableOptions
from robml.model.applying import Chunk, Extent, Oddities, apply_schema
from robml.model.archive import write_archive
from robml.model.assessment import Assessment
from robml.model.description import as_about, summary
from robml.model.migration import assessment_from
from robml.numerics import Array
from robml.predictors.predictor import Predictor
from robml.rows import BoundRow, as_columns, columns_of

if TYPE_CHECKING:
    import pandas as pd


_UNASSESSED = Assessment()


class _About:
    """`Model.about`: a view on a model, and None as the default of its argument."""

    def __get__(self, model: "Model | None", owner: type) -> dict[str, Any] | None:
        if model is None:
            return None
        return as_about(model.assessment, model.schema)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model:
    """A table's schema, an encoder, a learnt space and a head, with the scores and certificate of that very fit.

    `robml.fit` and `robml.load` make one.

    Parameters
    ----------
    schema : TableSchema
        How each column is read.
    encoder : Encoder
        How cells are filled and text is encoded.
    predictor : Predictor
        The embedding, the head, and the training rows in the learnt space.
    extent : Extent
        The limits past which a value is far from the training rows.
    training_rows : ndarray of shape (n_training_rows,)
        Where each stood in its table, from 0.
    training_ids : ndarray of shape (n_training_rows,) or None
        Their ids, if a column held any.
    about : dict, optional
        The assessment in words and numbers: the method, the scores, the bounds, the columns' weights and the versions.
        It is a view of `assessment`, and as an argument it stands in for that.
    assessment : Assessment
        The scores, the bounds, the notices, and the answer for each held-out row.

    Examples
    --------
    >>> import robml
    >>> model = robml.fit("iris", method="lmnn")
    >>> model.predict("iris")[:2].tolist()
    ['setosa', 'setosa']
    """

    schema: TableSchema
    encoder: Encoder
    predictor: Predictor
    extent: Extent
    training_rows: Array
    training_ids: Array | None = None
    about: InitVar[Any] = _About()
    assessment: Assessment = _UNASSESSED

    def __post_init__(self, about: dict[str, Any] | None) -> None:
        if about and self.assessment is _UNASSESSED:
            object.__setattr__(self, "assessment", assessment_from(about))

    @property
    def classes_(self) -> Array:
        """The sorted labels, in the order of `predict_proba`."""
        return self.schema.class_values()[self.class_order]

    @property
    def class_order(self) -> Array:
        """The class codes, in the order of their sorted labels."""
        return np.argsort(self.schema.class_values(), kind="stable")

    @property
    def scores(self) -> dict[str, float]:
        """Each score on the held-out rows; or, if none were held out, its cross-validated estimate."""
        return {name: score.value for name, score in self.assessment.scores.items()}

    @property
    def certificate(self) -> "pd.DataFrame":
        """The bounds on this model's error, in the columns of bounds.csv. Empty if it has none."""
        import pandas as pd

        return pd.DataFrame(map(as_columns, self.assessment.bounds), columns=columns_of(BoundRow))

    def __repr__(self) -> str:
        return "\n".join(summary(self.assessment))

    def chunks(
        self, options: TableOptions, findings: Oddities, also_text: list[NameOrPosition] | None = None
    ) -> Iterator[Chunk]:
        """Read a table by the stored schema, a chunk at a time.

        Parameters
        ----------
        options : TableOptions
            The table.
        findings : Oddities
            Gains the counts of missing, unseen and far values.
        also_text : list, optional
            More columns whose spelling must be kept.

        Returns
        -------
        iterator of Chunk
            The encoded rows, in order.
        """
        return apply_schema(options, self.schema, self.encoder, self.extent, findings, also_text)

    def _read(self, table: Any, keys: dict[str, Any]) -> Iterator[Chunk]:
        findings = Oddities()
        yield from self.chunks(table_options({"path": table, **keys}), findings)
        for text in findings.notes() + findings.warnings():
            warnings.warn(text, stacklevel=4)

    def answer(self, X: Array) -> tuple[Array, Array | None]:
        """Predict encoded rows.

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_encoded)
            As the encoder gives them.

        Returns
        -------
        predictions : ndarray of shape (n_rows,)
            Class codes, or numbers.
        probabilities : ndarray of shape (n_rows, n_classes) or None
            In the order of `classes_`. A head that only decides gives 0 and 1.
        """
        if not self.predictor.head.answers_rows:
            raise InputError("this model was learnt from pairs or triplets, so it has no classes; give it --pairs")
        predictions, probabilities = self.predictor.head.answer(self.predictor.inputs(X))
        if not self.schema.label.levels:
            return predictions, None
        if probabilities is None:
            return predictions, (predictions[:, None] == self.class_order).astype(np.float64)
        return predictions, probabilities[:, self.class_order]

    def predict(self, table: Any, **table_keys: Any) -> Array:
        """Predict every row of a table, in order.

        Parameters
        ----------
        table : str, Path, DataFrame or ndarray
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels as they were spelt, or numbers.
        """
        predictions = np.concatenate([self.answer(chunk.X)[0] for chunk in self._read(table, table_keys)])
        return self.schema.class_values()[predictions] if self.schema.label.levels else predictions

    def predict_proba(self, table: Any, **table_keys: Any) -> Array:
        """Estimate each class's probability. Plain k-NN gives the shares of its votes.

        Parameters
        ----------
        table : str, Path, DataFrame or ndarray
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        if not self.schema.label.levels:
            raise InputError("this model predicts no classes, so it has no probabilities")
        return np.concatenate([np.asarray(self.answer(chunk.X)[1]) for chunk in self._read(table, table_keys)])

    def transform(self, table: Any, **table_keys: Any) -> Array:
        """Map the rows to the learnt space.

        Parameters
        ----------
        table : str, Path, DataFrame or ndarray
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            Where the metric is Euclidean.
        """
        assert self.predictor.embed is not None
        return np.concatenate([self.predictor.embed(chunk.X) for chunk in self._read(table, table_keys)])

    def neighbors(self, table: Any, k: int = 5, **table_keys: Any) -> "pd.DataFrame":
        """Find each row's nearest training rows.

        Parameters
        ----------
        table : str, Path, DataFrame or ndarray
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        k : int, default=5
            How many.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        DataFrame
            `row` (from 0), `rank` (from 1), `neighbor` (its id, or else its row), `label`, `distance` and
            `neighbor_row`. A bilinear form's `distance` is minus its similarity.
        """
        import pandas as pd

        parts: list[pd.DataFrame] = []
        for chunk in self._read(table, table_keys):
            parts.append(pd.DataFrame(self.explain(chunk.X, k, sum(map(len, parts)) // k if parts else 0, spelt=False)))
        return pd.concat(parts, ignore_index=True)

    def explain(self, X: Array, k: int, first_row: int, spelt: bool) -> dict[str, Array]:
        """Find the nearest training rows of encoded rows.

        Parameters
        ----------
        X : ndarray of shape (n_rows, n_encoded)
            As the encoder gives them.
        k : int
            How many.
        first_row : int
            The place of the first in its table.
        spelt : bool
            Give labels as text, even if they are numbers.

        Returns
        -------
        dict of str to ndarray
            The columns of `neighbors`.
        """
        reference = self.predictor.reference
        assert reference is not None and self.predictor.embed is not None
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= len(reference.y):
            raise InputError(f"k must be from 1 to {len(reference.y)}, the number of training rows; got {k}")
        rows, distances = (values.ravel() for values in reference.neighbors.index.nearest(self.predictor.embed(X), k))
        labels = reference.y[rows] if self.schema.label.name else np.full(len(rows), "")
        if self.schema.label.levels:
            labels = (np.array(self.schema.label.levels, dtype=object) if spelt else self.schema.class_values())[labels]
        return {
            "row": first_row + np.repeat(np.arange(len(X)), k),
            "rank": np.tile(np.arange(1, k + 1), len(X)),
            "neighbor": (self.training_rows if self.training_ids is None else self.training_ids)[rows],
            "label": labels,
            "distance": -distances if reference.similarity else distances,
            "neighbor_row": self.training_rows[rows],
        }

    def with_search(self, search: str) -> "Model":
        """Return the same model with another way to find neighbours.

        Parameters
        ----------
        search : {"exact", "faiss"}
            "faiss" is approximate, so the certificate is then not about the predictions of a k-NN head.

        Returns
        -------
        Model
            A copy.
        """
        if search not in ("exact", "faiss"):
            raise InputError(f"search must be exact or faiss; got {search!r}")
        return replace(self, predictor=self.predictor.with_search(search))

    def save(self, path: str | Path, force: bool = False) -> None:
        """Write the model, atomically. The file holds the training rows, in the learnt space, with their labels.

        Parameters
        ----------
        path : str or Path
            Where to.
        force : bool, default=False
            Replace a file there even if it is not a robml model.
        """
        write_archive({part.name: getattr(self, part.name) for part in fields(self)}, Path(path).expanduser(), force)
