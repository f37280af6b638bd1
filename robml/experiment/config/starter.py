"""The config that `robml init` writes."""

import json
import os
import re
from pathlib import Path
from typing import Any

from robml.errors import InputError
from robml.experiment.config.keys import open_table
from robml.folder import write_text
from robml.shipped import shipped_tables
from robml.text import for_terminal

TEMPLATE = """\
# {rows} rows, {features} features, {classes} classes. `robml inspect` shows how the table is read.
name: {name}  # results go to results/<name>

dataset:  # the path is relative to this file; the label is a name, or a position from 0
{dataset}
  # drop: [0]          # columns to leave out
  # missing: [9999]    # more ways to write a missing value

# noise: {{kind: isotropic, dims: [0, 10, 50]}}  # add columns that carry no signal
standardize: true  # scale the columns on each split's training rows
splits: {{repeats: 20, train: 0.7, validation: 0.1, test: 0.2}}
k: {k}  # neighbours in k-NN
seed: 0

methods:  # `robml list` shows the algorithms; other keys are their arguments
  - {{name: euclidean, algorithm: identity}}
  - {{name: lmnn, algorithm: lmnn}}
  - {{name: sparse, algorithm: sparse}}
  # - name: lmnn_frobenius
  #   algorithm: lmnn
  #   tune: {{strength: [0, 0.01, 0.1, 1]}}  # chosen on the validation rows
"""


def write_starter(keys: dict[str, Any], out: Path | None, force: bool) -> tuple[Path, list[str]]:
    """Returns the file written, and what the reader noticed in the table."""
    dataset = open_table(keys)
    name = re.sub(r"[^\w-]+", "_", dataset.name).strip("_-")[:50] or "experiment"
    path = out or Path(f"{name}.yaml")
    if path.exists() and not force:
        raise InputError(f"{path} exists; choose another --out, or replace it with --force")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"--out must be a file in a folder that exists; got {path}")
    keys = {"path": keys["path"], "label": -1} | keys
    if keys["path"] not in shipped_tables():
        table = Path(keys["path"]).expanduser()
        if path.resolve() == table.resolve():
            raise InputError(f"--out is the table itself, {path}")
        keys["path"] = os.path.relpath(table.parent.resolve() / table.name, path.parent.resolve())
    lines = "\n".join(for_terminal(f"  {key}: {json.dumps(value, ensure_ascii=False)}") for key, value in keys.items())
    n, p = dataset.X.shape
    sizes = {"rows": n, "features": p, "classes": len(dataset.classes), "k": min(3, n // 2)}
    write_text(path, TEMPLATE.format(name=name, dataset=lines, **sizes))
    return path, dataset.remarks()
