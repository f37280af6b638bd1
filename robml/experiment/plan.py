"""An experiment's config, checked against its tables and expanded into trials. Nothing is fitted here."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from robml.datasets.dataset import Dataset
from robml.datasets.encoding import encoded_width
from robml.datasets.splits import split_sizes
from robml.errors import InputError
from robml.experiment.config.keys import ExperimentConfig
from robml.experiment.config.sections import MAX_TRIALS
from robml.experiment.execution.tasks import Failure, Finished, Setup, Task
from robml.experiment.identity import code_version, digest
from robml.experiment.methods import Recipe, check_recipe, prepare_method
from robml.experiment.sampling import Draw
from robml.experiment.trial import MAX_MATRIX_COLUMNS, Shared, run_trial, warm_up
from robml.folder import Row
from robml.numerics.memory import require_memory

COLUMNS = {
    "results": [
        *("status", "test_error", "validation_error", "train_error", "params", "complexity", "rank"),
        *("converged", "fit_seconds", "reason", "warnings", "details"),
    ],
    "bounds": [
        *("bound", "quantity", "empirical", "test", "value", "log10_value", "trivial", "status"),
        *("euclidean_test", "note"),
    ],
    "matrices": ["row", "column", "value"],
}


class Convention(NamedTuple):
    noise: str
    standardize: bool
    sigma_max: float | None

    def __str__(self) -> str:
        cap = "uncapped" if self.sigma_max is None else f"sigma_max={self.sigma_max:g}"
        return f"{self.noise}/{'standardized' if self.standardize else 'raw'}/{cap}"


class ExperimentPlan:
    def __init__(self, config: ExperimentConfig, folders: list[Path]) -> None:
        self.config = config
        given = config.conventions
        combinations = itertools.product(given.noise, given.standardize, given.sigma_max) if given else []
        self.conventions = sorted(itertools.starmap(Convention, combinations), key=str)
        self.conventions = self.conventions or [Convention(config.noise.kind, config.standardize, None)]
        count = (
            len(config.dataset)
            * len(self.conventions)
            * len(config.noise.dims)
            * config.splits.repeats
            * len(config.methods)
        )
        if count > MAX_TRIALS:
            raise InputError(f"the plan has {count:,} trials, over the limit of {MAX_TRIALS:,}; lower `splits.repeats`")
        self.datasets = [table.read(folders) for table in config.dataset]
        if len({dataset.name for dataset in self.datasets}) < len(self.datasets):
            raise InputError("two tables under `dataset` have one name; give each its own `name`")
        for dataset in self.datasets:
            self._check_sizes(dataset)
        self.recipes: dict[str, Recipe] = {}
        self.methods = {convention: self._prepare_methods(convention) for convention in self.conventions}

    def _sizes(self, dataset: Dataset) -> tuple[int, int, int]:
        return split_sizes(len(dataset.codes), self.config.splits.validation, self.config.splits.test)

    def _check_sizes(self, dataset: Dataset) -> None:
        config = self.config
        n = len(dataset.codes)
        n_train, n_validation, n_test = self._sizes(dataset)
        if n_test < 1 or n_train < 2:
            raise InputError(f"`splits` leaves {n_train} training and {n_test} test rows of the {n} in {dataset.name}")
        if config.k > n_train:
            raise InputError(f"`k` must be from 1 to {n_train}, the number of training rows; got {config.k}")
        if n_validation == 0 and any(method.tune for method in config.methods):
            raise InputError("`tune` needs validation rows, and `splits.validation` leaves none")
        if config.matrices and encoded_width(dataset) + max(config.matrices) > MAX_MATRIX_COLUMNS:
            raise InputError(f"`matrices` can save at most {MAX_MATRIX_COLUMNS} columns, noise included")
        width = encoded_width(dataset) + max(config.noise.dims)
        what = f"{dataset.name} with {width:,} columns"
        require_memory(
            4.0 * n * width + 4.0 * config.noise.rotate * width**2, what, "lower `noise.dims`, or drop columns"
        )

    def _prepare_methods(self, convention: Convention) -> dict[str, str]:
        """Each method's name, in table order, with the key of its recipe."""
        keys = {}
        dims = self.config.noise.dims
        for method in sorted(self.config.methods, key=lambda method: method.title):
            try:
                recipe = prepare_method(method, convention.standardize, convention.sigma_max)
                keys[method.title] = key = digest(recipe.description())
                for dataset in self.datasets if key not in self.recipes else []:
                    widths = {encoded_width(dataset) + dim for dim in (min(dims), max(dims))}
                    check_recipe(recipe, self._sizes(dataset)[0], widths)
            except InputError as error:
                raise InputError(f"method {method.title!r}: {error}") from None
            self.recipes[key] = recipe
        return keys

    def setup(self) -> Setup:
        datasets = {dataset.hash: dataset for dataset in self.datasets}
        return Setup(
            code_version=code_version(),
            shared=Shared(datasets, self.recipes, self.config.k, self.config.bounds),
            warm_up=warm_up,
        )

    def tasks(self, table_order: bool = False) -> Iterator[Task]:
        config = self.config
        splits = range(self.config.splits.repeats)
        datasets = sorted(self.datasets, key=lambda dataset: dataset.name)
        cells = list(itertools.product(datasets, self.conventions, sorted(config.noise.dims)))
        order = (
            itertools.product(cells, splits) if table_order else ((cell, split) for split in splits for cell in cells)
        )
        common = digest(code_version(), config.k, config.bounds.model_dump())
        fits = {key: len(recipe.candidates()) for key, recipe in self.recipes.items()}
        for (dataset, convention, dim), split in order:
            # Without noise columns their kind and scale change nothing, so such trials are shared.
            noise = (convention.noise, config.noise.scale) if dim else ("isotropic", 1.0)
            shares = (config.splits.validation, config.splits.test, config.splits.stratify)
            draw = Draw(dataset.hash, config.seed, split, *shares, dim, *noise, config.noise.rotate)
            with_matrix = split == 0 and dim in config.matrices
            place = {"dataset": dataset.name, "convention": str(convention), "noise_dim": dim, "split": split}
            for name, recipe in self.methods[convention].items():
                key = digest(common, vars(draw), recipe, with_matrix)
                labels = place | {"method": name}
                if not config.conventions:
                    del labels["convention"]
                yield Task(
                    key=key, labels=labels, function=run_trial, arguments=(draw, recipe, with_matrix), fits=fits[recipe]
                )

    def columns(self) -> dict[str, list[str]]:
        labels = ["dataset", *["convention"] * bool(self.config.conventions), "noise_dim", "split", "method"]
        return {
            table: labels + names for table, names in COLUMNS.items() if table != "matrices" or self.config.matrices
        }

    def rows(self, finished: Iterable[Finished]) -> Iterator[tuple[str, Row]]:
        for task, record in finished:
            if isinstance(record, Failure):
                yield "results", task.labels | {"status": "failed", "reason": record.reason}
                continue
            yield "results", task.labels | {"status": "ok"} | record["results"][0]
            yield from (("bounds", task.labels | row) for row in sorted(record["bounds"], key=lambda row: row["bound"]))
            yield from (("matrices", task.labels | row) for row in record["matrices"])

    def manifest(self) -> dict[str, Any]:
        data = [
            {
                "name": dataset.name,
                "hash": dataset.hash,
                "rows": len(dataset.codes),
                "columns": dataset.columns,
                "classes": dataset.classes,
                **dict(zip(("n_train", "n_validation", "n_test"), self._sizes(dataset), strict=True)),
                "guessing_error": dataset.guessing_error,
                "majority_error": dataset.majority_error,
                "notes": dataset.notes + dataset.warnings,
            }
            for dataset in self.datasets
        ]
        hashes = [dataset.hash for dataset in self.datasets]
        methods = [method.title for method in self.config.methods]
        names = [str(convention) for convention in self.conventions]
        return {
            "data_hash": hashes[0] if len(hashes) == 1 else digest(hashes),
            "data": data,
            "methods": methods,
            "conventions": names,
        }

    def remarks(self) -> list[str]:
        named = len(self.datasets) > 1
        return [f"{dataset.name}: " * named + remark for dataset in self.datasets for remark in dataset.remarks()]
