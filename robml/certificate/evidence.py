"""All that the bounds may look at for one fit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from robml.bounds import Bound
from robml.certificate.quantities import RISKS, BoundSettings, Points, pair_hinge
from robml.certificate.space import Space
from robml.numerics import Array


class NotApplicable(Exception):
    """The bound is about another kind of learner."""


class Unmet(Exception):
    """The bound suits the learner, but something that it needs is missing."""


class Rows(NamedTuple):
    X: Array
    codes: Array


class Ball(NamedTuple):
    center: Array
    radius: float

    @classmethod
    def around(cls, X: Array) -> "Ball":
        center = X.mean(axis=0)
        return cls(center, float(np.linalg.norm(X - center, axis=1).max()))

    def project(self, X: Array) -> tuple[Array, Array]:
        """Which rows lie outside, and where they land."""
        lengths = np.linalg.norm(X - self.center, axis=1)
        outside = lengths > self.radius
        return outside, self.center + (X[outside] - self.center) * (self.radius / lengths[outside, None])


class View(NamedTuple):
    """How a bound sees the metric: inputs projected onto the ball or not, and M rescaled or as fitted."""

    projected: bool
    rescaled: bool


class Finding(NamedTuple):
    bound: Bound
    test: float = np.nan  # the same quantity on the test rows
    euclidean: float = np.nan  # and for the identity metric


@dataclass
class Evidence:
    estimator: Any
    space: Space | None  # None for a classifier that has no `transform`
    train: Rows  # in random order
    n_classes: int
    settings: BoundSettings = field(default_factory=BoundSettings)
    test: Rows | None = None
    test_is_population: bool = False  # if so, a tuple may hold a row twice, and `test` is the exact risk
    test_errors: int = 0
    classifier: str = "knn"  # what made the test errors
    ball: Ball | None = None
    prototypes: Any = None
    caps_tried: int = 1
    training_flaw: str = ""  # why the training rows are not an i.i.d. sample
    holdout_flaw: str = ""  # why the test rows are not a fresh one
    _cache: dict[Any, Any] = field(default_factory=dict)

    def geometry(self) -> Space:
        if self.space is None:
            raise NotApplicable("the estimator has no transform, so it defines no metric")
        return self.space

    def mahalanobis(self) -> Space:
        if not self.geometry().is_mahalanobis:
            raise NotApplicable("it needs a Mahalanobis distance on the columns, not a kernel, similarity or other map")
        return self.geometry()

    def support(self) -> Ball:
        if self.ball is None or not self.ball.radius > 0:
            raise Unmet("bounded support: no radius was stated, and no two distinct validation rows give one")
        return self.ball

    def held_out(self, least: int) -> Rows:
        if self.test is None or len(self.test.X) < least:
            raise Unmet(f"it needs {least} or more held-out rows")
        return self.test

    def inputs(self, rows: Rows, projected: bool) -> Array:
        if not projected:
            return rows.X
        outside, landed = self.support().project(rows.X)
        X = rows.X.copy()
        X[outside] = landed
        return X

    def points(self, rows: Rows, view: View) -> Points:
        space = self.geometry()
        key = (rows is self.train, view.projected)
        if key not in self._cache:
            if view.projected:
                outside, landed = self.support().project(rows.X)
                self._cache[key] = self.points(rows, View(False, False)).Z.copy()
                if outside.any():
                    self._cache[key][outside] = space.embed(landed)
            else:
                self._cache[key] = space.embed(rows.X)
        points = Points(self._cache[key], rows.codes, space.similarity)
        return points.scaled(space.unit) if view.rescaled else points

    @cached_property
    def training_pair_hinge(self) -> float:
        return self.points(self.train, View(True, False)).pair_mean(pair_hinge, distinct=False)

    def on_test(self, quantity: str, view: View) -> tuple[float, float]:
        """The quantity on the test rows, for the fitted metric and for the identity."""
        if self.test is None:
            return np.nan, np.nan
        if (quantity, view) not in self._cache:
            plain = Points(self.inputs(self.test, view.projected), self.test.codes)
            measured = [
                RISKS[quantity](points, self.settings, not self.test_is_population)
                for points in (self.points(self.test, view), plain)
            ]
            self._cache[quantity, view] = tuple(measured)
        return self._cache[quantity, view]
