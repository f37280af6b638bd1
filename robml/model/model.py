"""A fitted model, as `robml.fit` and `robml.load` return it."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import InitVar, dataclass, fields, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robml.datasets.encoder import Encoder
from robml.datasets.keys import table_options
from robml.datasets.kinds.base import Feature
from robml.datasets.links import LinkFile
from robml.datasets.schema import TableSchema
from robml.errors import InputError, brief, suggest
from robml.files.rows import BoundRow, columns_of
from robml.formats.frames import cell_of
from robml.formats.options import NameOrPosition, TableOptions
from robml.linkage.linker import Linker
from robml.linkage.links import Wanted
from robml.linkage.matching import Columns, Judged, match_records
from robml.linkage.records import read_later_records
from robml.model.applying import Chunk, Extent, Oddities, apply_schema
from robml.model.archive import INDEX, read_archive, write_archive
from robml.model.assessment import Assessment
from robml.model.checking import TEST_SHARE, Check, Reservoir, Scorecard, judge
from robml.model.description import as_about, bound_columns, summary
from robml.model.guarantees import (
    Answered,
    Promise,
    check_share,
    held_out_of,
    interval_promise,
    older_format,
    require_label,
    set_promise,
    sure_promise,
)
from robml.model.migration import assessment_from
from robml.model.neighbors import (
    Searched,
    check_count_of_neighbors,
    embedded_blocks,
    nearest_among,
    neighbor_columns,
    spelt_labels,
)
from robml.model.pairs import (
    Items,
    embed_items,
    find_matches,
    judge_records,
    judge_tuples,
    matching_head,
    record_distances,
    threshold_head,
)
from robml.model.profile import Profile, Seen
from robml.model.reasons import differences, outputs, reasons
from robml.notices import Code, Notice
from robml.numerics import Array
from robml.numerics.row_info import take
from robml.numerics.threads import single_threaded_blas
from robml.predictors.embedding import JointEmbedding
from robml.predictors.heads import GuidedEmbedding
from robml.predictors.predictor import Predictor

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
    profile : Profile, optional
        What ordinary rows look like, for `novelty`, `check` and `reasons`.
    training_cells : ndarray of shape (n_training_rows, n_features), optional
        The training rows as they were read, for `neighbors`.
    linker : Linker, optional
        What judges pairs, in a model of records with text.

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
    profile: Profile | None = None
    training_cells: Array | None = None
    linker: Linker | None = None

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

        return pd.DataFrame(bound_columns(self.assessment), columns=columns_of(BoundRow))

    @property
    def importances(self) -> "pd.Series":
        """The rise in the held-out loss when each column is shuffled, largest first.

        The loss is the Brier score, or the squared error over the target's variance. `attrs["error"]` holds the
        standard errors.
        """
        import pandas as pd

        held_out_of(self.assessment, "importances")
        found = self.assessment.importances
        rises = pd.Series({name: value.rise for name, value in found.items()}, name="importance")
        rises.attrs["error"] = {name: value.error for name, value in found.items()}
        return rises

    @property
    def metric_weights(self) -> "pd.Series":
        """Each column's share of the learnt distance, largest first. A column can weigh much and predict nothing."""
        import pandas as pd

        return pd.Series(self.assessment.weights, name="weight", dtype=float).sort_values(ascending=False)

    def __repr__(self) -> str:
        return "\n".join(summary(self.assessment))

    def _repr_html_(self) -> str:
        return _page().short_html(self)

    def report(self, path: str | Path, force: bool = False) -> Path:
        """Write the model's page, as `robml report` does: one HTML file that works offline.

        Parameters
        ----------
        path : str or Path
            Where to.
        force : bool, default=False
            Replace a file there even if it is not a model's page.

        Returns
        -------
        Path
            The file.
        """
        path = Path(path).expanduser()
        _page().write_model_page(self, path.stem, path, force)
        return path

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

    def _read(self, table: Any, keys: dict[str, Any], findings: Oddities | None = None) -> Iterator[Chunk]:
        findings = findings or Oddities()
        yield from self.chunks(table_options({"path": table, **keys}), findings)
        for text in findings.notes() + findings.warnings():
            warnings.warn(text, stacklevel=4)

    def _answered(self, table: Any, keys: dict[str, Any]) -> Iterator[Answered]:
        return (Answered.of(self.predictor, self.assessment, chunk.X, chunk.cells) for chunk in self._read(table, keys))

    def _seen(self, chunk: Chunk) -> Seen:
        assert self.profile is not None
        return Seen.of(chunk.cells, chunk.X, chunk.words, self.encoder, self.profile.time_feature)

    def _profile_for(self, wanted: str, needs_held_out: bool = True) -> Profile:
        if (needs_held_out and self.assessment.has_label) or self.assessment.unit != "rows":
            held_out_of(self.assessment, wanted)
        if self.profile is None:
            raise older_format(wanted)
        return self.profile

    def answer(self, X: Array) -> tuple[Array, Array | None]:
        """Predict encoded rows. Unlike `predict`, it adds no trend for rows after those of a model in time.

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
        found = Answered.of(self.predictor, self.assessment, X)
        return found.predictions, None if found.probabilities is None else found.probabilities[:, self.class_order]

    def predict(self, table: Any, **table_keys: Any) -> Array:
        """Predict every row of a table, in order.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels as they were spelt, or numbers.
        """
        predictions = np.concatenate([part.predictions for part in self._answered(table, table_keys)])
        return self.schema.class_values()[predictions] if self.schema.label.levels else predictions

    def predict_proba(self, table: Any, **table_keys: Any) -> Array:
        """Estimate each class's probability. Plain k-NN gives the shares of its votes.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`.
        """
        require_label(self.assessment, "probabilities")
        if not self.schema.label.levels:
            raise InputError("this model predicts no classes, so it has no probabilities")
        return np.concatenate([np.asarray(self.answer(chunk.X)[1]) for chunk in self._read(table, table_keys)])

    def predict_set(
        self, table: Any, coverage: float = 0.9, by_class: bool = False, certified: bool = True, **table_keys: Any
    ) -> Array:
        """Give each row a set of classes that holds its true one, for at least `coverage` of new rows.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        coverage : float, default=0.9
            The share of new rows that must be covered. Nothing is promised about any one row.
        by_class : bool, default=False
            Cover that share of every class's rows. Plain sets can miss a rare class every time.
        certified : bool, default=True
            The coverage holds for this very model, with the certificate's confidence. If False, it holds on average
            over held-out sets, as in split conformal prediction.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
            In the order of `classes_`. A certified set always holds the likeliest class, and another may be empty.
            With too few held-out rows a set holds any class, and a warning says how many would do.
        """
        limits = _warned(set_promise(self.assessment, coverage, by_class, certified))
        sets = [part.sets(limits, certified) for part in self._answered(table, table_keys)]
        return np.concatenate(sets)[:, self.class_order]

    def predict_interval(self, table: Any, coverage: float = 0.9, certified: bool = True, **table_keys: Any) -> Array:
        """Give each row an interval that holds its true value, for at least `coverage` of new rows.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        coverage : float, default=0.9
            The share of new rows that must be covered. Nothing is promised about any one row.
        certified : bool, default=True
            The coverage holds for this very model, with the certificate's confidence. If False, it holds on average
            over held-out sets, as in split conformal prediction.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper end, farther apart where the model is less sure. With too few held-out rows they
            are infinite, and a warning says how many would do.
        """
        limit = _warned(interval_promise(self.assessment, coverage, certified))
        return np.concatenate([part.intervals(limit) for part in self._answered(table, table_keys)])

    def is_sure(self, table: Any, max_error: float = 0.05, **table_keys: Any) -> Array:
        """Say which predictions are sure enough that at most `max_error` of them are wrong.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        max_error : float, default=0.05
            The certified error among the rows that are sure.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            All False, with a warning, if the held-out rows certify no such rows.
        """
        limit = _warned(sure_promise(self.assessment, max_error))
        return np.concatenate([part.confidences >= limit for part in self._answered(table, table_keys)])

    def novelty(self, table: Any, **table_keys: Any) -> Array:
        """Give each row a p-value, which is small if it is unlike the training rows.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        ndarray of shape (n_rows,)
            At most a share α of ordinary rows get α or less, on average. With n held-out rows, or groups, none gets
            less than 1/(n + 1).
        """
        profile = self._profile_for("novelty")
        if self.assessment.caveat:
            warnings.warn(f"these p-values are estimates, because {self.assessment.caveat}", stacklevel=2)
        chunks = self._read(table, table_keys)
        return np.concatenate([profile.p_values(self._seen(chunk)) for chunk in chunks])

    def check(self, table: Any, alpha: float = 0.01, **table_keys: Any) -> Check:
        """Test whether a batch is like the held-out rows and, if it has labels, whether it refutes the certificate.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        alpha : float, default=0.01
            The chance of a false alarm, of drift and refutation together.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        Check
            With `p_value`, `drifted`, `columns`, `shifts`, `scores` and `refuted`.
        """
        findings = Oddities()
        return self._checked(self._read(table, table_keys, findings), findings, alpha)

    def _checked(self, chunks: Iterator[Chunk], findings: Oddities, alpha: float) -> Check:
        check_share("alpha", alpha)
        profile = self._profile_for("a check of new rows")
        batch = Reservoir()
        card = Scorecard(self.assessment, self.schema, alpha * (1 - 2 * TEST_SHARE))
        for chunk in chunks:
            weights = self.schema.read_later_weights(chunk.table)
            rows = np.arange(len(chunk.X)) if weights is None else np.flatnonzero(weights)
            batch.add(self._seen(chunk).take(rows), take(self.schema.read_later_groups(chunk.table), rows))
            if chunk.y is not None:
                answered = Answered.of(self.predictor, self.assessment, chunk.X, chunk.cells)
                card.add(chunk, answered.predictions, answered.probabilities)
        if findings.label_error:
            card.forget()
        return judge(batch, card, profile, self.encoder, self.schema, alpha)

    def reasons(self, table: Any, of: Any = None, **table_keys: Any) -> "pd.DataFrame":
        """Share each row's prediction out among the table's columns, as Shapley values.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        of : label, optional
            The class whose probability is explained in every row. By default it is each row's predicted class.
        **table_keys
            Keys of its format, such as `delimiter` or `sheet`.

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
            A row's values sum to its prediction minus the mean one, which `attrs["mean"]` holds. For classes they
            are effects on a probability, and there is a mean for each class.
        """
        import pandas as pd

        require_label(self.assessment, "reasons")
        background = self._profile_for("reasons", needs_held_out=False).background
        code = self._class_code(of)
        effects = [self._reasons(part, code) for part in self._answered(table, table_keys)]
        frame = pd.DataFrame(np.concatenate(effects), columns=self.schema.owners[0])
        means = outputs(self.predictor, background).mean(axis=0).tolist()
        is_numeric = self.schema.label.levels is None
        frame.attrs["mean"] = means[0] if is_numeric else dict(zip(self.schema.class_values(), means, strict=True))
        return frame

    def _class_code(self, label: Any) -> int | None:
        if label is None:
            return None
        classes = self.schema.label.levels
        if not classes:
            raise InputError("this model predicts no classes, so its reasons cannot be of one")
        if (code := self.schema.label.vocabulary.place(cell_of(label))) is None:
            raise InputError(f"the model has no class {brief(label)}; {suggest(label, classes)}")
        return code

    def _reasons(self, answered: Answered, code: int | None) -> Array:
        background = self._profile_for("reasons", needs_held_out=False).background
        names, owners = self.schema.owners
        known = self.assessment.importances
        weights = np.array([known[name].rise if known else self.assessment.weights.get(name, 0.0) for name in names])
        codes = np.full(len(answered.X), code or 0)
        if code is None and answered.probabilities is not None:
            codes = answered.predictions
        effects = reasons(self.predictor, background, answered.X, codes, owners[self.encoder.sources], weights)
        if (trend := self.assessment.trend) is not None:
            effects[:, owners[trend.feature]] += answered.predictions - self.predictor.answer(answered.X)[0]
        return effects

    def predict_pairs(self, items: Any, pairs: Any, other: Any = None, **table_keys: Any) -> "pd.DataFrame":
        """Say whether each pair of items is the same, as `robml predict --pairs` does.

        Parameters
        ----------
        items : str, Path, DataFrame, ndarray or list of dicts
            The items, with their ids.
        pairs : str, Path, DataFrame or ndarray
            Two columns of ids.
        other : str, Path, DataFrame, ndarray or list of dicts, optional
            A second table, which holds each pair's second id.
        **table_keys
            Keys of the items' format, such as `delimiter` or `sheet`.

        Returns
        -------
        DataFrame
            The ids, `prediction` (spelt as the labels were), `distance` and `probability`.
        """
        import pandas as pd

        file = LinkFile(table_options({"path": pairs}), "pairs")
        spelt = Feature(name="", position=0, levels=self.schema.verdicts)
        verdicts = replace(self.schema, label=spelt).class_values()
        with _warning_of() as findings:
            return pd.DataFrame(self._judged(_tables(items, other, table_keys), file, verdicts, findings).columns)

    def _judged(self, tables: list[TableOptions], file: LinkFile, verdicts: Array, findings: Oddities) -> Judged:
        threshold_head(self.predictor)
        if self.linker is None:
            return judge_tuples(self.predictor, [self._items(table, findings) for table in tables], file, verdicts)
        records = read_later_records(tables, self.schema, findings.notices)
        distances = partial(record_distances, records, self.encoder, self.predictor)
        with single_threaded_blas():
            return judge_records(self.linker, records, file, verdicts, distances)

    def match(
        self,
        items: Any,
        other: Any = None,
        *,
        one_to_one: bool = False,
        min_probability: float | None = None,
        ask: int | None = None,
        sample: int | None = None,
        **table_keys: Any,
    ) -> "pd.DataFrame":
        """Find the duplicates in one table, or the links between two, as `robml match` does.

        The scores and the probabilities are about pairs drawn like the labelled ones, not about all pairs.

        Parameters
        ----------
        items : str, Path, DataFrame, ndarray or list of dicts
            The items, with their ids.
        other : str, Path, DataFrame, ndarray or list of dicts, optional
            A second table. Each pair then has one item from each.
        one_to_one : bool, default=False
            Keep at most one link for each item.
        min_probability : float, optional
            The least probability of a link. The default is the model's own threshold.
        ask : int, optional
            In place of the links, return so many pairs that are the most worth labelling.
        sample : int, optional
            In place of the links, return so many of them at random, to be checked.
        **table_keys
            Keys of their format, such as `delimiter` or `sheet`.

        Returns
        -------
        DataFrame
            `id_a`, `id_b`, `distance` and `probability`; within one table also `cluster`.
        """
        import pandas as pd

        wanted = Wanted(one_to_one, min_probability, ask, sample)
        with _warning_of() as findings:
            return pd.DataFrame(self._matched(_tables(items, other, table_keys), wanted, findings).columns)

    def _matched(self, tables: list[TableOptions], wanted: Wanted, findings: Oddities) -> Judged:
        wanted.check()
        head = matching_head(self.predictor)
        if self.linker is None:
            first, *others = (self._items(table, findings) for table in tables)
            return find_matches(head, first, next(iter(others), None), wanted)
        records = read_later_records(tables, self.schema, findings.notices)
        with single_threaded_blas():
            return match_records(
                records, self.linker, wanted, partial(record_distances, records, self.encoder, self.predictor)
            )

    def _items(self, table: TableOptions, findings: Oddities) -> Items:
        return embed_items(self.chunks(table, findings), self.predictor, self.schema.item_id, table.path)

    def transform(self, table: Any, **table_keys: Any) -> Array:
        """Map the rows to the learnt space.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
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

    def neighbors(self, table: Any, k: int = 5, among: Any = None, **table_keys: Any) -> "pd.DataFrame":
        """Find each row's nearest rows: among the training rows, or in any table.

        Parameters
        ----------
        table : str, Path, DataFrame, ndarray, dict or list of dicts
            Rows with the model's columns, in any order and any format. Other columns are ignored.
        k : int, default=5
            How many.
        among : str, Path, DataFrame, ndarray, dict or list of dicts, optional
            The table to search, which may be `table` itself. A row is then never its own neighbour: in another
            table, that is a row with the same cells, and with the same id if both tables have one.
        **table_keys
            Keys of their format, such as `delimiter` or `sheet`.

        Returns
        -------
        DataFrame
            `row` (from 0), `rank` (from 1), `neighbor` (its id, or else its row), `label`, `distance` and
            `neighbor_row`; and `differs`, the columns in which it differs most, with its value and then the row's.
            A bilinear form's `distance` is minus its similarity.
        """
        import pandas as pd

        tables = _tables(table, among, table_keys)
        if among is table:
            tables[1] = tables[0]
        with _warning_of() as findings:
            parts = [pd.DataFrame(columns) for _, columns in self._neighbors(tables, k, False, findings)]
        return pd.concat(parts, ignore_index=True).infer_objects()

    def _neighbors(
        self, tables: list[TableOptions], k: int, spelt: bool, findings: Oddities
    ) -> Iterator[tuple[Chunk, Columns]]:
        """Each chunk of the first table, with its neighbours in the second, or else among the training rows."""
        chunks = self.chunks(tables[0], findings)
        if len(tables) == 1:
            for chunk in chunks:
                yield chunk, self.explain(chunk.X, k, findings.n_rows - len(chunk.X), spelt, chunk)
            return
        embed = self.predictor.embed
        assert embed is not None
        check_count_of_neighbors(k)
        first, second = tables
        is_same = first is second or (
            not (first.frames or second.frames) and Path(first.path).resolve() == Path(second.path).resolve()
        )
        theirs = Oddities()
        for queries in embedded_blocks(chunks, self.schema, embed, spelt, copies=2 * k + 2):
            theirs = Oddities()
            others = embedded_blocks(self.chunks(second, theirs), self.schema, embed, spelt)
            found, distances = nearest_among(queries, others, k, embed.similarity, is_same)
            start = 0
            for chunk in queries.chunks:
                rows = start + np.arange(len(chunk.X))
                start += len(rows)
                own = found.take(rows)
                columns = neighbor_columns(own, distances[rows], int(queries.rows.rows[rows[0]]))
                assert own.cells is not None
                known = own.cells.reshape(len(rows) * k, -1)
                yield chunk, columns | {"differs": self._differs(chunk, known, np.arange(len(known)).reshape(-1, k))}
        if not is_same:
            findings.notices.extend(Notice(Code.AMONG, {"text": text}) for text in theirs.warnings())

    def _differs(self, chunk: Chunk, known: Array, neighbors: Array) -> Array:
        is_default = isinstance(self.predictor.embed, GuidedEmbedding | JointEmbedding)
        return differences(chunk, known, neighbors, self.schema, self.assessment.weights if is_default else {})

    def explain(self, X: Array, k: int, first_row: int, spelt: bool, chunk: Chunk | None = None) -> dict[str, Array]:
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
        chunk : Chunk, optional
            The same rows as they were read, for the column `differs`.

        Returns
        -------
        dict of str to ndarray
            The columns of `neighbors`.
        """
        reference = self.predictor.reference
        assert reference is not None and self.predictor.embed is not None
        if not len(reference.y):
            raise InputError(
                "this model was fitted with neighbors=false, so it has no training rows to show; give `among`"
            )
        check_count_of_neighbors(k, len(reference.y), "training rows")
        rows, distances = reference.neighbors.index.nearest(self.predictor.embed(X), k)
        names = self.training_rows if self.training_ids is None else self.training_ids
        labels = spelt_labels(reference.y[rows.ravel()], self.schema, spelt)
        found = Searched(self.training_rows[rows], names[rows], labels, None)
        columns = neighbor_columns(found, -distances if reference.similarity else distances, first_row)
        if chunk is not None and self.training_cells is not None:
            columns["differs"] = self._differs(chunk, self.training_cells, rows)
        return columns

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
        """Write the model, atomically. The file holds training rows, so guard it as you do the table.

        Parameters
        ----------
        path : str or Path
            Where to.
        force : bool, default=False
            Replace a file there even if it is not a robml model.
        """
        write_archive({part.name: getattr(self, part.name) for part in fields(self)}, Path(path).expanduser(), force)


def _page() -> Any:
    """The module of a model's page. It is built on this one, and loads matplotlib, so it comes only when asked for."""
    return import_module("robml.report.model.page")


def _tables(first: Any, second: Any, keys: dict[str, Any]) -> list[TableOptions]:
    return [table_options({"path": table, **keys}) for table in (first, second) if table is not None]


@contextmanager
def _warning_of() -> Iterator[Oddities]:
    """Gathers what is odd in a table, and then warns of it."""
    findings = Oddities()
    yield findings
    for text in findings.notes() + findings.warnings():
        warnings.warn(text, stacklevel=4)


def _warned(promise: Promise) -> Any:
    for text in promise.warnings:
        warnings.warn(text, stacklevel=3)
    return promise.limit


def is_model_file(path: Path) -> bool:
    """Whether the file is meant to be a model, whole or not."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return False
    return path.suffix == ".robml" or (
        head.startswith(b"PK") and head[30:].startswith((b"arrays/0.npy", INDEX.encode()))
    )


def load(path: str | Path) -> Model:
    """Read a model that `Model.save` or `robml fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    Model
        It predicts exactly as the one that was saved.

    Raises
    ------
    InputError
        If the file is cut short, altered, of a newer format, or not a model.

    Examples
    --------
    >>> import pathlib, tempfile, robml
    >>> path = pathlib.Path(tempfile.mkdtemp(), "iris.robml")
    >>> robml.fit("iris", method="lmnn").save(path)
    >>> robml.load(path).classes_.tolist()
    ['setosa', 'versicolor', 'virginica']
    """
    path = Path(path).expanduser()
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "no such file")
        model = Model(**read_archive(path))
        _try_out(model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from None
    except (zipfile.BadZipFile, EOFError, zlib.error):
        raise InputError(f"{path}: it is not a robml model, or it is damaged or cut short") from None
    except Exception as error:
        # Whatever else an altered file may cause.
        raise InputError(f"{path}: the model is damaged ({type(error).__name__}: {str(error)[:100]})") from None
    return model


def _try_out(model: Model) -> None:
    """Find parts that do not fit together now, and not in the middle of a table."""
    if model.predictor.embed is None or model.predictor.reference is None:
        raise TypeError("it lacks a part")
    X = model.encoder.transform(np.full((1, len(model.schema.features)), np.nan))
    reference = model.predictor.reference
    if reference.points.shape != (len(model.training_rows), model.predictor.embed(X).shape[1]):
        raise ValueError("its arrays differ in shape")
    if reference.n_classes != len(model.schema.label.levels or []):
        raise ValueError("its classes differ in number")
    if model.predictor.head.answers_rows and model.predictor.head.searched() is None:
        model.answer(X)
    repr(model)
