"""Adapting frozen sentence embeddings: Banking77 with all-MiniLM-L6-v2."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

import robml
from benchmarks import suite
from benchmarks.tools import reached, timed, verdict
from robml.evaluation.scores import precisions_at_r
from robml.numerics import Array
from robml.numerics.knn import NearestNeighbors
from robml.predictors.embedding import on_sphere

EPOCHS = 20


def _peer(X: Array, y: Array, loss_name: str) -> Callable[[Array], Array]:
    """A linear layer from the identity, by Adam at its default rate, on batches of eight rows from 32 classes."""
    import torch
    from pytorch_metric_learning import losses, samplers

    torch.set_num_threads(1)
    torch.manual_seed(0)
    layer = torch.nn.Linear(X.shape[1], X.shape[1], bias=False)
    torch.nn.init.eye_(layer.weight)
    loss = getattr(losses, loss_name)()
    optimizer = torch.optim.Adam(layer.parameters())
    sampler = samplers.MPerClassSampler(y, 8, batch_size=256, length_before_new_iter=len(y))
    for _ in range(EPOCHS):
        for rows in np.reshape(list(sampler), (-1, 256)):
            optimizer.zero_grad()
            loss(layer(torch.from_numpy(X[rows])), torch.from_numpy(y[rows])).backward()
            optimizer.step()
    weights = layer.weight.detach().numpy()
    return lambda rows: on_sphere(rows @ weights.T)


def banking() -> None:
    """MAP@R of the test rows among themselves, and 3-NN error. The peer needs torch and pytorch-metric-learning"""
    path = suite.find("banking77.npz")
    if path is None:
        return
    data = dict(np.load(path))
    X = data["X_train"]
    classes, y = np.unique(data["y_train"], return_inverse=True)
    y_test = np.searchsorted(classes, data["y_test"])

    def judged(name: str, embed: Any, seconds: float) -> tuple[float, float, float]:
        points = embed(data["X_test"])
        error = float(np.mean(NearestNeighbors(embed(X), y, 3).predict(points) != y_test))
        precision = float(np.nanmean(precisions_at_r(points, y_test)))
        print(f"{name}: MAP@R {precision:.3f}, error {error:.3f}, {seconds:.1f} s", flush=True)
        return precision, error, seconds

    robml.NCA(normalize=True).fit(X[::20], y[::20])  # compiles
    raw = judged("raw", lambda rows: rows, 0.0)
    found = {}
    for learner in (robml.AutoMetric(), robml.NCA(normalize=True)):
        seconds = timed(learner.fit, X, y)[0]
        found[type(learner).__name__] = judged(repr(learner), learner.transform, seconds)
    reached("AutoMetric's MAP@R", found["AutoMetric"][0], 0.72)
    reached("AutoMetric's error", found["AutoMetric"][1], round(raw[1], 4), higher=False)
    if importlib.util.find_spec("pytorch_metric_learning") is None:
        print("skipped: pytorch-metric-learning is not installed")
        return
    best = max(judged(name, *timed(_peer, X, y, name)[::-1]) for name in ("SupConLoss", "MultiSimilarityLoss"))
    verdict(
        "NCA against the better loss, at a MAP@R of 0.715 or more",
        best[2] / found["NCA"][2],
        5,
        found["NCA"][0] >= 0.715,
    )
