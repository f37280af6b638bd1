"""The rows of one split at one noise dimension. They never depend on the method."""

from dataclasses import dataclass

from robml.certificate.evidence import Rows
from robml.datasets.dataset import Dataset
from robml.datasets.encoding import encode
from robml.datasets.noise import add_noise
from robml.datasets.splits import Split, draw_split
from robml.experiment.identity import rng_for


@dataclass(frozen=True)
class Draw:
    dataset: str  # its hash
    seed: int
    split: int
    validation: float
    test: float
    stratify: bool
    noise_dim: int
    kind: str
    scale: float
    rotate: bool


@dataclass(frozen=True)
class Parts:
    train: Rows
    validation: Rows
    test: Rows
    split: Split
    columns: list[str]


def draw_parts(dataset: Dataset, draw: Draw) -> Parts:
    # Seeds see the table's length, not its name or bytes: a renamed or corrected table keeps its splits.
    origin = (draw.seed, len(dataset.codes), draw.split)
    split = draw_split(dataset.codes, rng_for("split", *origin), draw.validation, draw.test, draw.stratify)
    X, columns = encode(dataset, split.train)
    X = add_noise(X, rng_for("noise", *origin, draw.noise_dim), draw.kind, draw.noise_dim, draw.scale, draw.rotate)
    columns = [*columns, *(f"noise {j}" for j in range(draw.noise_dim))]
    if draw.rotate:
        columns = [f"mixed {j}" for j in range(len(columns))]
    train, validation, test = (Rows(X[rows], dataset.codes[rows]) for rows in split)
    return Parts(train, validation, test, split, columns)
