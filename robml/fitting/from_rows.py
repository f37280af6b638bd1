"""A model from rows and their labels. It is the fit of an experiment's first split: what was compared is shipped."""

from dataclasses import replace

import numpy as np

from robml.datasets.encoder import encoded_width
from robml.datasets.reading import read_dataset
from robml.errors import InputError, naming
from robml.evaluation.scores import Answers
from robml.evaluation.splitters import Split
from robml.fitting.assess import (
    certify_fit,
    column_weights,
    holdout_flaw,
    plain_score,
    sample_flaw,
    score_with_interval,
)
from robml.fitting.deciding import Wishes, first_decision
from robml.fitting.held_out import answer_held_out, with_spread
from robml.fitting.importances import giveaways, measure_importances
from robml.fitting.method import Method, check_recipe, prepare_method
from robml.fitting.settings import FitSettings
from robml.fitting.split import Draw, Parts, check_split, draw_parts, split_notices
from robml.fitting.train import Fit, fit_best, predictor_of
from robml.formats.options import TableOptions
from robml.learners.default.metric import DefaultMetric
from robml.model.assessment import Assessment
from robml.notices import Code, Notices
from robml.numerics.memory import require_memory
from robml.numerics.search import import_faiss
from robml.numerics.threads import single_threaded_blas
from robml.progress import log

ESTIMATE_FOLDS = 5
ESTIMATE_SHARE = 0.2
TUNING_SHARE = 0.1
# The bounds on the model's own error, and those that a key asks for.
ERROR_BOUNDS = ["holdout_knn", "holdout_group", "holdout_tolerance"]
ASKED_BOUNDS = {"move": "holdout_robust", "density_ratio": "shift", "label_shift": "shift"}


class LabelledRows:
    def __init__(
        self, table: TableOptions, method: Method, settings: FitSettings, holdout: float, wishes: Wishes
    ) -> None:
        wishes.check(holdout > 0 or table.test is not None)
        self.wishes = wishes
        if settings.search == "faiss":
            import_faiss()
        asked = [name for key, name in ASKED_BOUNDS.items() if getattr(settings.bounds, key) is not None]
        if wishes.rule and "holdout_robust" in asked:
            raise InputError(f"`bounds.move` is about k-NN's own vote, and has no meaning with {wishes.rule}")
        bounds = settings.bounds.model_copy(update={"only": ERROR_BOUNDS + asked, "progressive": False})
        self.settings = settings.model_copy(update={"bounds": bounds})
        self.method = method
        self.dataset = read_dataset(table)
        settings.check_task(self.dataset.task)
        self.scores = settings.scores_for(self.dataset.task)
        self.holds_out = holdout > 0 or self.dataset.n_fixed_test > 0
        validation = (settings.splits.validation or TUNING_SHARE) if method.tune else 0.0
        self.draw = replace(Draw.of(settings), folds=None, validation=validation, test=holdout or ESTIMATE_SHARE)
        splitter = self.draw.splitter(self.dataset)
        with naming(self.dataset.name):
            splitter.check()
            self.first_split = splitter.split(0)
            check_split(self.dataset, self.first_split, 0, settings.k, self.scores, bool(method.tune))
            self.decision = first_decision(wishes, self.dataset, self.first_split.train)
        width = encoded_width(self.dataset.schema.features)
        floats = self.dataset.X.itemsize / 2 * len(self.dataset.y) * width
        require_memory(floats, f"{self.dataset.name} with {width:,} columns", "drop columns")
        self.notices = split_notices(self.dataset, splitter)
        with naming(f"method {method.title!r}"):
            self.recipe = prepare_method(method, settings.standardize, task=self.dataset.task)
            if slow := check_recipe(self.recipe, len(self.first_split.train), {width}, self.scores):
                self.notices.add(Code.SLOW, text=slow)
        unused: list[str] = [
            key for key in ("time_limit", "predictions", "matrices") if key in settings.model_fields_set
        ]
        unused += ["splits.repeats"] * ("repeats" in settings.splits.model_fields_set)
        self.notices.add(Code.UNUSED_KEYS, items=unused)

    def split(self) -> Parts:
        return draw_parts(self.dataset, self.draw, self.first_split if self.holds_out else self._final_split())

    def _final_split(self) -> Split:
        """Train on every row except the validation rows."""
        split = self.first_split
        tuning = split.validation
        if self.dataset.info.times is not None and len(tuning):
            tuning = split.test  # the latest rows
        return Split(np.setdiff1d(np.arange(len(self.dataset.y)), tuning), tuning, split.test[:0])

    def train(self, parts: Parts) -> Fit:
        log.info(f"fitting on {len(parts.train.y):,} rows, with {len(parts.test.y):,} held out")
        try:
            fit = fit_best(self.recipe, parts, self.settings)[0]
        except ValueError as error:
            raise InputError(f"{self.recipe.algorithm} cannot be fitted on {self.dataset.name}: {error}") from None
        head = fit.predictor.head
        if fit.space is None:
            fit = replace(fit, predictor=predictor_of(head, head.space(parts.train.X.shape[1]), parts, k=1))
        if not self.wishes.neighbors and head.searched() is None:
            fit = replace(fit, predictor=fit.predictor.without_training_rows())
        return with_spread(fit, parts)

    def assess(self, parts: Parts, fit: Fit) -> Assessment:
        assert fit.space is not None
        assessment = Assessment(
            method=self._method_title(fit),
            params={key: value for key, value in (self.recipe.arguments | fit.choice).items() if np.ndim(value) == 0},
            plan=getattr(fit.estimator, "plan_", ""),
            table=self.dataset.name,
            task=self.dataset.task,
            n_trained=len(parts.train.y),
            in_time=self.dataset.info.times is not None,
            weights=column_weights(fit.space.L, fit.space, parts) or {},
            delta=self.settings.bounds.delta,
            classes=self.dataset.classes,
            decision=self.decision,
        )
        if not self.holds_out:
            return self._cross_validated(assessment)
        log.info("scoring and certifying")
        held, answers, decision = answer_held_out(fit, parts, self.scores, self.decision, assessment.delta)
        assessment = replace(assessment, decision=decision)
        bounds = self.settings.bounds.model_copy(update={"delta": assessment.decided_delta})
        rows = certify_fit(self.recipe, parts, self.settings.model_copy(update={"bounds": bounds}), fit, answers)
        log.info("measuring the columns' importances")
        with single_threaded_blas():
            importances = measure_importances(fit.predictor, parts, assessment.weights)
        notices = Notices()
        notices.add(Code.GIVEAWAY, items=giveaways(importances, parts))
        return replace(
            assessment,
            n_scored=len(parts.test.y),
            n_groups=0 if held.groups is None else held.n_units,
            scores={name: score_with_interval(name, parts, answers) for name in self.scores},
            bounds=[row for row in rows if row.status != "not_applicable"],
            held_out=held,
            flaw=sample_flaw(parts) or holdout_flaw(parts),
            importances=importances,
            notices=notices,
        )

    def _cross_validated(self, assessment: Assessment) -> Assessment:
        """Estimate the scores from other fits: on folds or, with `time`, on the earlier rows."""
        folds = None
        if self.dataset.info.times is None:
            folds = min(ESTIMATE_FOLDS, self.draw.splitter(self.dataset).count_units(np.arange(len(self.dataset.y))))
        labels = []
        answers = []
        for number in range(folds or 1):
            log.info(f"cross-validating, fold {number + 1} of {folds or 1}")
            parts = draw_parts(self.dataset, replace(self.draw, folds=folds, split=number))
            labels.append(parts.test.y)
            answers.append(answer_held_out(self.train(parts), parts, self.scores, self.decision, assessment.delta)[1])
        y = np.concatenate(labels)
        scores = {
            name: plain_score(name, y, Answers.joined(answers), len(self.dataset.classes)) for name in self.scores
        }
        return replace(assessment, n_other_fits=folds or 1, n_scored=len(y), scores=scores)

    def _method_title(self, fit: Fit) -> str:
        details = [] if isinstance(fit.estimator, DefaultMetric) else [type(fit.estimator).__name__]
        if fit.offer.choice:
            details = ["AutoMetric", f"which chose {fit.offer.choice!r}"]
        details += [f"{key}={value}" for key, value in fit.choice.items()]
        title = f"{self.method.title} ({', '.join(details)})" if details else self.method.title
        return f"{title} with {fit.predictor.head.describe()}"
