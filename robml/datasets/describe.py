"""A Dataset in words, for `robml inspect`."""

import numpy as np

from robml.datasets.dataset import Dataset
from robml.datasets.kinds import KINDS
from robml.errors import listed
from robml.text import one_line

MAX_COLUMNS = 60


def describe(dataset: Dataset) -> list[str]:
    n, p = dataset.X.shape
    y = dataset.y
    target = f"{len(dataset.classes)} classes" if dataset.classes else "a numeric target"
    lines = [
        f"{dataset.name}: {n - dataset.n_fixed_test} rows, {p} features, {target}",
        "read as: " + ", ".join(f"{key} {value}" for key, value in dataset.layout.shown().items()),
        f"label: {dataset.schema.label.name}",
    ]
    if dataset.classes:
        classes = sorted(zip(dataset.classes, np.bincount(y[: n - dataset.n_fixed_test]), strict=True))
        lines.append("classes: " + listed((f"{name}: {size}" for name, size in classes), 30))
        lines.append(f"always guessing the largest class has error {dataset.majority_error:.3f}")
    else:
        lines.append(f"target: {y.min():g} to {y.max():g}, mean {y.mean():g}, standard deviation {y.std():g}")
    if dataset.info.groups is not None:
        sizes = np.bincount(dataset.info.groups)
        lines.append(f"groups: {len(sizes)}, of {sizes.min()} to {sizes.max()} rows")
    if dataset.info.times is not None:
        lines.append(f"time: {len(np.unique(dataset.info.times))} distinct values; the latest rows are tested")
    if dataset.n_fixed_test:
        lines.append(f"test file: {dataset.n_fixed_test} more rows")
    lines.append("features:")
    width = min(max(map(len, dataset.columns)), 30)
    for values, feature in zip(dataset.X.T[:MAX_COLUMNS], dataset.schema.features, strict=False):
        content = KINDS[feature.kind].describe(feature)
        if feature.kind == "number":
            content += f", {np.nanmin(values):g} to {np.nanmax(values):g}"
        if gaps := int(np.isnan(values).sum()):
            content += f"; {gaps} missing"
        lines.append(f"  {feature.name:<{width}}  {content}")
    if p > MAX_COLUMNS:
        lines.append(f"  and {p - MAX_COLUMNS} more")
    return [one_line(line) for line in lines + dataset.notices.lines]
