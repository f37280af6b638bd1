"""The keys of an experiment's config. docs/config.md explains them."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from robml.certificate.quantities import BoundSettings
from robml.datasets.dataset import Dataset
from robml.datasets.noise import NOISES
from robml.datasets.options import TableOptions
from robml.datasets.table import read_table
from robml.errors import suggest
from robml.experiment.config.sections import (
    BaseConfig,
    Chance,
    Distinct,
    Flag,
    Name,
    Positive,
    Repeats,
    Section,
    as_flag,
    as_list,
    validated,
)
from robml.shipped import shipped_tables

_LISTS = ("features", "drop", "categorical", "missing", "not_missing")


class Table(TableOptions):
    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in shipped_tables() and not Path(value).suffix:
            raise ValueError(
                f"is not a known dataset (for a file, write {{path: FILE}}); {suggest(value, shipped_tables())}"
            )
        keys = {"path": value} if isinstance(value, str | Path) else value
        if not isinstance(keys, dict):
            return keys
        lists = {key: as_list(keys[key]) for key in _LISTS if keys.get(key) is not None}
        path = {"path": str(keys["path"])} if isinstance(keys.get("path"), Path) else {}
        return {**keys, **lists, **path, "header": as_flag(keys.get("header"))}

    def read(self, folders: list[Path]) -> Dataset:
        places = [str(folder / os.path.expanduser(self.path)) for folder in folders]
        existing = [place for place in places if os.path.exists(place)]
        path = shipped_tables().get(self.path) or (existing or places)[0]
        return read_table(self.model_copy(update={"path": str(path)}))


def open_table(keys: dict[str, Any]) -> Dataset:
    return validated(Table, keys).read([Path()])


MAX_NOISE_DIM = 100_000
NoiseDim = Annotated[int, Field(ge=0, le=MAX_NOISE_DIM)]


def _known_noise(kind: str) -> str:
    if kind not in NOISES:
        raise ValueError(f"is not a known kind of noise; {suggest(kind, NOISES)}")
    return kind


NoiseKind = Annotated[str, AfterValidator(_known_noise)]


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

    @model_validator(mode="after")
    def _fractions_sum_to_one(self) -> Self:
        total = self.train + self.validation + self.test
        if abs(total - 1.0) > 1e-6:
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

    @model_validator(mode="before")
    @classmethod
    def _from_flag(cls, value: Any) -> Any:
        return {"enabled": value} if isinstance(as_flag(value), bool) else value

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self.settings()
        return self

    def settings(self) -> BoundSettings:
        return BoundSettings(self.delta, self.slope, self.upper, self.lower)


class Method(Section):
    """Keys that are not named here are the estimator's arguments."""

    model_config = ConfigDict(extra="allow")

    name: Name | None = None
    algorithm: Name
    standardize: Flag | None = None
    classifier: Literal["knn", "own"] | None = None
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
    dataset: Annotated[list[Table], Field(min_length=1), BeforeValidator(as_list)]
    methods: Annotated[list[Method], Field(min_length=1)]
    noise: Annotated[Noise, BeforeValidator(lambda value: {} if value is None else value)] = Noise()
    standardize: Flag = True
    splits: Splits = Splits()
    k: Annotated[int, Field(ge=1)] = Field(
        default=3, description="must be an integer from 1 to the number of training rows"
    )
    bounds: BoundOptions = BoundOptions()
    matrices: list[NoiseDim] = []
    conventions: Conventions | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        titles = [method.title for method in self.methods]
        if len(set(titles)) < len(titles):
            raise ValueError(f"two methods are named {max(titles, key=titles.count)!r}; give each its own `name`")
        if not set(self.matrices) <= set(self.noise.dims):
            raise ValueError("`matrices` must list only values of `noise.dims`")
        if self.conventions and ("standardize" in self.model_fields_set or "kind" in self.noise.model_fields_set):
            raise ValueError("`conventions` sets `standardize` and `noise.kind`; remove those keys")
        return self
