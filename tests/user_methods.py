"""Estimators that a config names by import path, to make trials misbehave."""

import os
import time
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


class Columns(TransformerMixin, BaseEstimator):
    """Keeps some columns. Where noise has been added, it first does what `fault` says."""

    def __init__(self, keep=(2, 3), fault=None, gate=None):
        self.keep, self.fault, self.gate = keep, fault, gate

    def fit(self, X, y):
        print("an estimator may print")
        if X.shape[1] > 4:
            self._misbehave()
        self.fitted_ = True
        return self

    def _misbehave(self):
        if self.gate:
            Path(f"{self.gate}.{os.getpid()}.waiting").touch()
        while self.fault == "hang" or (self.gate and not Path(self.gate).exists()):
            time.sleep(0.02)
        if self.fault == "raise":
            raise ZeroDivisionError("=as asked")
        if self.fault == "crash":
            os._exit(9)

    def transform(self, X):
        return X[:, list(self.keep)] * (np.nan if self.fault == "nan" and X.shape[1] > 4 else 1.0)
