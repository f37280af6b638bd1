"""The model file: a zip of one JSON file and `.npy` arrays. It holds no pickle, so loading it runs no code.

model.json is a tree of plain values, in which {"$": "array", "file": ...} stands for an array, and {"$": NAME, ...}
for one of the classes in CLASSES. It lists each array's SHA-256, and that of its own content.
"""

import dataclasses
import hashlib
import io
import json
import math
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import robml
from robml.datasets.columns import Feature
from robml.datasets.encoder import Encoder
from robml.datasets.schema import TableSchema
from robml.errors import InputError
from robml.learners.kernels import FeatureMap, KernelMap
from robml.model.applying import Extent
from robml.model.model import Model
from robml.model.predictor import Predictor
from robml.numerics import Array
from robml.numerics.memory import require_memory
from robml.ownership import MARK, check_output, replacing
from robml.predictors import heads
from robml.predictors.calibration import Calibration
from robml.predictors.embedding import Embedding

FORMAT = 1
INDEX = "model.json"
MAX_INDEX_BYTES = 200_000_000
# These names are part of the format: a class may be renamed or gain a field with a default, but its key stays.
CLASSES: dict[str, Any] = {
    "Model": Model,
    "TableSchema": TableSchema,
    "Feature": Feature,
    "Encoder": Encoder,
    "Extent": Extent,
    "Predictor": Predictor,
    "Embedding": Embedding,
    "FeatureMap": FeatureMap,
    "KernelMap": KernelMap,
    "Calibration": Calibration,
    "KnnHead": heads.KnnHead,
    "KernelHead": heads.KernelHead,
    "WideKernelHead": heads.WideKernelHead,
    "Widening": heads.Widening,
    "NetworkHead": heads.NetworkHead,
    "PrototypeHead": heads.PrototypeHead,
    "LocalHead": heads.LocalHead,
    "ThresholdHead": heads.ThresholdHead,
}
_NAMES = {cls: name for name, cls in CLASSES.items()}


def save(model: Model, path: Path, force: bool = False) -> None:
    check_output(path, [])
    arrays: dict[int, tuple[str, Array]] = {}
    tree = _flatten(model, arrays)
    with replacing(path, force=force) as draft, draft.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            checksums = {}
            for name, array in arrays.values():
                content = io.BytesIO()
                np.lib.format.write_array(content, array, allow_pickle=False)
                checksums[name] = hashlib.sha256(content.getbuffer()).hexdigest()
                archive.writestr(zipfile.ZipInfo(name), content.getbuffer())
            index = {
                "format": FORMAT,
                "kind": "robml model",
                "robml": robml.__version__,
                "arrays": checksums,
                "model": tree,
            }
            index["checksum"] = _checksum(index)
            archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index, indent=1, allow_nan=False))
            archive.comment = MARK.encode()
        file.flush()
        os.fsync(file.fileno())


def _checksum(index: dict[str, Any]) -> str:
    content = {key: value for key, value in index.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _flatten(value: Any, arrays: dict[int, tuple[str, Array]]) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return {"$": "texts", "values": value.tolist()}
        return {"$": "array", "file": arrays.setdefault(id(value), (f"arrays/{len(arrays)}.npy", value))[0]}
    if type(value) in _NAMES:
        names = value._fields if isinstance(value, tuple) else [part.name for part in dataclasses.fields(value)]  # type: ignore[attr-defined]
        return {"$": _NAMES[type(value)]} | {name: _flatten(getattr(value, name), arrays) for name in names}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": str(value)}
    if isinstance(value, list | tuple):
        return [_flatten(item, arrays) for item in value]
    if isinstance(value, dict):
        # As pairs, since a user's column may be named "$".
        return {"$": "dict", "items": [[key, _flatten(item, arrays)] for key, item in value.items()]}
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(f"the model holds a {type(value).__name__}, which cannot be saved without a pickle")


def is_model_file(path: Path) -> bool:
    """Whether it is meant to be one, whole or not."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError:
        return False
    return path.suffix == ".robml" or (
        head.startswith(b"PK") and head[30:].startswith((b"arrays/0.npy", INDEX.encode()))
    )


def load(path: str | Path) -> Model:
    """Read a model that `Model.save` or `robml fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    Model
        It predicts exactly as the one that was saved.

    Raises
    ------
    InputError
        If the file is cut short, altered, of a newer format, or not a model.

    Examples
    --------
    >>> import pathlib, tempfile, robml
    >>> path = pathlib.Path(tempfile.mkdtemp(), "iris.robml")
    >>> robml.fit("iris", method="lmnn").save(path)
    >>> robml.load(path).classes_.tolist()
    ['setosa', 'versicolor', 'virginica']
    """
    path = Path(path).expanduser()
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "no such file")
        with zipfile.ZipFile(path) as archive:
            index = _read_index(archive, path.stat().st_size)
            arrays = {name: _read_array(archive, name, checksum) for name, checksum in index["arrays"].items()}
        model = _rebuild(index["model"], arrays)
        _try_out(model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror or error}") from None
    except (zipfile.BadZipFile, EOFError, zlib.error):
        raise InputError(f"{path}: it is not a robml model, or it is damaged or cut short") from None
    except Exception as error:
        # Whatever else an altered file may cause.
        raise InputError(f"{path}: the model is damaged ({type(error).__name__}: {str(error)[:100]})") from None
    return model


def _read_index(archive: zipfile.ZipFile, file_size: int) -> dict[str, Any]:
    if INDEX not in archive.namelist():
        raise InputError(f"it is not a robml model: it has no {INDEX}")
    # robml packs nothing, so an archive that unpacks to far more than its size is not what it seems.
    claimed = sum(member.file_size for member in archive.infolist())
    if claimed > max(20 * file_size, 10_000_000) or archive.getinfo(INDEX).file_size > MAX_INDEX_BYTES:
        raise InputError(f"it claims to unpack to {claimed / 1e6:,.0f} MB, too large for a model of its size")
    require_memory(claimed / 4, "loading it", "use a larger machine")
    with archive.open(INDEX) as file:
        index = json.loads(file.read(archive.getinfo(INDEX).file_size))
    version = index.get("format") if isinstance(index, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"it has model format {version}, newer than this robml's {FORMAT}; upgrade robml")
    if version != FORMAT or index.get("kind") != "robml model":
        raise InputError(f"it is not a robml model: its {INDEX} names no format of robml's")
    if index.get("checksum") != _checksum(index) or set(archive.namelist()) != {INDEX, *index["arrays"]}:
        raise InputError("it was altered or damaged after it was saved: its checksum differs")
    return index


def _read_array(archive: zipfile.ZipFile, name: str, checksum: str) -> Array:
    with archive.open(name) as file:
        content = file.read(archive.getinfo(name).file_size)
    if hashlib.sha256(content).hexdigest() != checksum:
        raise InputError(f"it was altered or damaged after it was saved: the checksum of {name} differs")
    header = io.BytesIO(content[:10_000])
    np.lib.format.read_magic(header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.kind not in "fiub" or math.prod(shape) * dtype.itemsize != len(content) - header.tell():
        raise InputError(f"the model is damaged: {name} is not the array of numbers that it claims to be")
    # A copy is aligned as the saved array was, so that BLAS rounds alike.
    return (
        np.frombuffer(content, dtype, offset=header.tell()).copy().reshape(shape, order="F" if fortran_order else "C")
    )


def _rebuild(tree: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(tree, list):
        return [_rebuild(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    kind = tree["$"]
    if kind == "array":
        return arrays[tree["file"]]
    if kind == "texts":
        return np.array(tree["values"], dtype=object)
    if kind == "float":
        return float(tree["value"])
    if kind == "dict":
        return {key: _rebuild(item, arrays) for key, item in tree["items"]}
    return CLASSES[kind](**{name: _rebuild(item, arrays) for name, item in tree.items() if name != "$"})


def _try_out(model: Model) -> None:
    """Parts that do not fit together are found now, and not in the middle of a table."""
    if not isinstance(model, Model) or model.predictor.embed is None or model.predictor.reference is None:
        raise TypeError("it lacks a part")
    X = model.encoder.transform(np.full((1, len(model.schema.features)), np.nan))
    reference = model.predictor.reference
    if reference.points.shape != (len(model.training_rows), model.predictor.embed(X).shape[1]):
        raise ValueError("its arrays differ in shape")
    if reference.n_classes != len(model.schema.label.levels or []):
        raise ValueError("its classes differ in number")
    if not isinstance(model.predictor.head, heads.KnnHead | heads.ThresholdHead):
        model.answer(X)
    repr(model)
