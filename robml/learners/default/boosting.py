"""Boosted trees by LightGBM, stopped early on an inner fold and kept as plain arrays."""

from typing import Any

import numpy as np

from robml.learners.core.sample import column_scales
from robml.learners.core.training import Training
from robml.numerics import Array
from robml.numerics.threads import single_threaded_blas
from robml.predictors.trees import TreesHead

MAX_ROUNDS = 1000
PATIENCE = 30  # rounds without a gain on the held rows
PARAMETERS = {
    "learning_rate": 0.06,
    "max_depth": 8,  # a row walks every tree to its full depth
    "feature_fraction": 0.5,
    "lambda_l2": 5.0,
    "max_bin": 127,
    # So that neither threads nor a second run change a tree.
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def boosted_trees(training: Training, train: Array, held: Array, seed: int) -> tuple[TreesHead, TreesHead]:
    """Trees on the rows `train`, with as many rounds as do best on the rows `held`; and the trees to keep.

    They are the same, unless the rows are in time. The held ones are then the latest, and must be learnt from too.
    """
    import lightgbm

    classes = None
    y: Array
    center = 0.0
    unit = 1.0
    objective: dict[str, Any] = {"objective": "l2"}
    if training.n_classes:
        classes, y = np.unique(training.y, return_inverse=True)
        objective = (
            {"objective": "binary"} if len(classes) == 2 else {"objective": "multiclass", "num_class": len(classes)}
        )
    else:
        # LightGBM holds its targets in single precision.
        center = float(np.median(training.y))
        unit = float(column_scales(training.y[:, None] - center)[0])
        y = (training.y - center) / unit
    weights = training.info.with_unit_weights().weights
    with single_threaded_blas() as threads:
        parameters = PARAMETERS | objective | {"seed": seed, "num_threads": threads}
        everything = lightgbm.Dataset(training.X, y, weight=weights, params=parameters).construct()
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        fitted, judged = (everything.subset(np.sort(rows).tolist()) for rows in (train, held))
        booster = lightgbm.train(parameters, fitted, MAX_ROUNDS, [judged], callbacks=[stop])
        final = booster
        if training.info.times is not None:
            final = lightgbm.train(parameters, everything, booster.best_iteration)

    def head_of(fit: Any) -> TreesHead:
        arrays = _as_arrays(
            [tree["tree_structure"] for tree in fit.dump_model()["tree_info"]], fit.num_model_per_iteration()
        )
        arrays["values"] *= unit
        offset = np.full(arrays["roots"].shape[1], center)
        return TreesHead(**arrays, offset=offset, classes=classes, n_classes=training.n_classes)

    blind = head_of(booster)
    return blind, blind if final is booster else head_of(final)


def _as_arrays(trees: list[dict[str, Any]], n_outputs: int) -> dict[str, Array]:
    """The arrays of a TreesHead, from LightGBM's nested nodes. The roots come first, and children stand in pairs."""
    nodes = [(root, tree, 0) for tree, root in enumerate(trees)]
    depths = np.zeros(len(trees), dtype=np.int32)
    rows = []
    for place, (node, tree, depth) in enumerate(nodes):  # the list grows as it is read
        depths[tree] = depth
        if "leaf_value" in node:
            rows.append((0, np.inf, place, node["leaf_value"]))
        else:
            rows.append((node["split_feature"], node["threshold"], len(nodes), 0.0))
            nodes += [(node[side], tree, depth + 1) for side in ("left_child", "right_child")]
    columns, thresholds, children, values = np.array(rows).T.copy()
    return {
        "roots": np.arange(len(trees), dtype=np.uint32).reshape(-1, n_outputs),
        "depths": depths.reshape(-1, n_outputs),
        "columns": columns.astype(np.uint32),
        "thresholds": thresholds,
        "children": children.astype(np.uint32),
        "values": values,
    }
