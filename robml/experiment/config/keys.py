"""The keys of an experiment's config. docs/config.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from robml.certificate.quantities import BoundSettings
from robml.certificate.rules import check_names
from robml.datasets.keys import TableKeys
from robml.datasets.noise import NOISES
from robml.errors import suggest
from robml.evaluation.scores import DEFAULT_SCORES, SCORES
from robml.experiment.config.sections import BaseConfig, Chance, Distinct, Flag, Name, Positive, Repeats, Section
from robml.validation import as_flag, as_list

MAX_NOISE_DIM = 100_000
NoiseDim = Annotated[int, Field(ge=0, le=MAX_NOISE_DIM)]


def _known_noise(kind: str) -> str:
    if kind not in NOISES:
        raise ValueError(f"is not a known kind of noise; {suggest(kind, NOISES)}")
    return kind


NoiseKind = Annotated[str, AfterValidator(_known_noise)]


def _known_score(name: str) -> str:
    if name not in SCORES:
        raise ValueError(f"is not a known score; {suggest(name, SCORES)}")
    return name


class Noise(Section):
    kind: NoiseKind = "wishart"
    dims: Distinct[NoiseDim] = Field(default=[0], description=f"must hold whole numbers from 0 to {MAX_NOISE_DIM:,}")
    scale: Annotated[float, Field(ge=0, le=1e30)] = 1.0
    rotate: Flag = False


class Splits(Section):
    repeats: Repeats = 20
    train: Chance = 0.7
    validation: Annotated[float, Field(ge=0, lt=1)] = 0.1
    test: Chance = 0.2
    stratify: Flag = False
    folds: Annotated[int, Field(ge=2, le=100_000)] | None = None

    @model_validator(mode="after")
    def _fractions_sum_to_one(self) -> Self:
        total = self.train + self.validation + self.test
        if abs(total - 1.0) > 1e-6 and self.folds is None:
            parts = f"train {self.train:g}, validation {self.validation:g} and test {self.test:g}"
            raise ValueError(f"has fractions {parts}, which sum to {total:g}, not 1")
        return self


class BoundOptions(Section):
    enabled: Flag = True
    delta: Chance = 0.05
    slope: Positive = 1.0
    upper: float = 0.5
    lower: float = 1.5
    radius: Positive | None = None
    center: Literal["validation", "origin"] = "validation"
    only: Annotated[list[str], BeforeValidator(as_list)] | None = None
    progressive: Flag = False
    move: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    density_ratio: Annotated[float, Field(ge=1, allow_inf_nan=False)] | None = None
    label_shift: Annotated[float, Field(ge=0, le=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_flag(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(as_flag(value), bool) else value

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.settings()
        check_names(self.only or [])
        return self

    def settings(self) -> BoundSettings:
        return BoundSettings(
            self.delta, self.slope, self.upper, self.lower, self.move, self.density_ratio, self.label_shift
        )


class Method(Section):
    """Keys that are not named here are the estimator's arguments."""

    model_config = ConfigDict(extra="allow")

    name: Name | None = None
    algorithm: Name
    standardize: Flag | None = None
    classifier: Literal["knn", "own", "kernel", "auto"] | None = None
    tune: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    arguments: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        return {"algorithm": value} if isinstance(value, str) else value

    @property
    def title(self) -> str:
        return self.name or self.algorithm


class Conventions(Section):
    """Every combination of these is run. `sigma_max` reaches the methods that take it."""

    noise: Distinct[NoiseKind] = list(NOISES)
    standardize: Distinct[Flag] = [False, True]
    sigma_max: Distinct[Positive | None] = [None, 1.0]


class ExperimentConfig(BaseConfig):
    dataset: Annotated[list[TableKeys], Field(fail_fast=True), Field(min_length=1), BeforeValidator(as_list)]
    methods: Annotated[list[Method], Field(fail_fast=True), Field(min_length=1)]
    noise: Annotated[Noise, BeforeValidator(lambda value: {} if value is None else value)] = Noise()
    standardize: Flag = True
    splits: Splits = Splits()
    k: Annotated[int, Field(ge=1)] = Field(
        default=3, description="must be an integer from 1 to the number of training rows"
    )
    bounds: BoundOptions = BoundOptions()
    matrices: list[NoiseDim] = []
    conventions: Conventions | None = None
    scores: Distinct[Annotated[str, AfterValidator(_known_score)]] | None = None
    predictions: Flag = False
    search: Literal["exact", "faiss"] = "exact"

    @property
    def task(self) -> str:
        return self.dataset[0].task

    @property
    def score_names(self) -> list[str]:
        return self.scores or [DEFAULT_SCORES[self.task]]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(table.task != self.task for table in self.dataset):
            raise ValueError("all tables under `dataset` must have the same `task`")
        for name in self.score_names:
            if SCORES[name].task != self.task:
                raise ValueError(
                    f"`scores` has {name}, which is for {SCORES[name].task}, but `dataset.task` is {self.task}"
                )
        if self.task == "regression" and self.splits.stratify:
            raise ValueError("`splits.stratify` needs classes, but `dataset.task` is regression")
        titles = [method.title for method in self.methods]
        if len(set(titles)) < len(titles):
            raise ValueError(f"two methods are named {max(titles, key=titles.count)!r}; give each its own `name`")
        if not set(self.matrices) <= set(self.noise.dims):
            raise ValueError("`matrices` must list only values of `noise.dims`")
        if self.conventions and ("standardize" in self.model_fields_set or "kind" in self.noise.model_fields_set):
            raise ValueError("`conventions` sets `standardize` and `noise.kind`; remove those keys")
        return self
