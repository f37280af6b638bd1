"""A Dataset in words, for `robml inspect`."""

import numpy as np

from robml.datasets.dataset import Dataset
from robml.errors import listed
from robml.text import one_line

MAX_COLUMNS = 60


def describe(dataset: Dataset) -> list[str]:
    n, p = dataset.X.shape
    classes = sorted(zip(dataset.classes, np.bincount(dataset.codes), strict=True))
    lines = [
        f"{dataset.name}: {n} rows, {p} features, {len(classes)} classes",
        "read as: " + ", ".join(f"{key} {value}" for key, value in dataset.layout.items()),
        f"label: {dataset.label}",
        "classes: " + listed((f"{name}: {size}" for name, size in classes), 30),
        f"always guessing the largest class has error {dataset.majority_error:.3f}",
        "features:",
    ]
    width = min(max(map(len, dataset.columns)), 30)
    for values, name, levels in zip(dataset.X.T[:MAX_COLUMNS], dataset.columns, dataset.levels, strict=False):
        content = f"number, {np.nanmin(values):g} to {np.nanmax(values):g}"
        if levels:
            content = f"text, {len(levels)} values: {listed((level[:20] for level in levels), 4)}"
        gaps = int(np.isnan(values).sum())
        lines.append(f"  {name:<{width}}  {content}" + f"; {gaps} missing" * bool(gaps))
    lines += [f"  and {p - MAX_COLUMNS} more"] * (p > MAX_COLUMNS)
    return [one_line(line) for line in lines + dataset.remarks()]
