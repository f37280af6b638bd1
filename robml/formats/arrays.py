"""NumPy's npy and npz, never with pickles, and MATLAB's mat."""

import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from robml.errors import InputError, listed, suggest
from robml.formats.frames import from_memory, text_of
from robml.formats.raw import RawTable, Request
from robml.formats.source import check_fits
from robml.numerics import Array
from robml.numerics.memory import require_memory

_FEATURE_NAMES = ("x", "data", "features", "fea", "embeddings")
_LABEL_NAMES = ("y", "label", "labels", "target", "targets", "gnd", "class", "classes")
_COLUMN_NAMES = ("feature_names", "columns")


def read_arrays(path: Path, kind: str, request: Request) -> RawTable:
    # An unpacked copy is removed after the read, which Windows refuses while it is mapped.
    may_map = path == Path(request.options.path)
    try:
        if kind == "npy":
            table = _as_table(np.load(path, mmap_mode="r" if may_map else None, allow_pickle=False), request)
        else:
            table = _from_named(_read_npz(path) if kind == "npz" else _read_mat(path), request)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # NumPy and SciPy raise almost anything on a damaged file.
        if "object" in str(error).lower():
            raise InputError("it holds Python objects, whose pickle could run code; save numbers or text") from None
        raise InputError(f"it is not a readable {kind} file ({error})") from None
    return replace(table, layout=replace(table.layout, format=kind))


def _as_table(array: Any, request: Request) -> RawTable:
    if not request.keep_rows or not isinstance(array, np.ndarray):
        check_fits(array.shape[0] if array.shape else 1, int(np.prod(array.shape[1:])), 1.5)
    array = array if isinstance(array, np.ndarray) else array.toarray()
    if array.ndim not in (1, 2) or array.dtype.kind == "c" or not array.size:
        raise InputError(f"it holds {array.dtype} in the shape {array.shape}, and a table has real rows and columns")
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    return from_memory(array)


def _read_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    require_memory(size / 4, "unpacking it", "save fewer rows")
    with np.load(path, allow_pickle=False) as archive:
        arrays = {name: archive[name] for name in archive.files}
    if {"format", "shape", "data"} <= set(arrays):
        import scipy.sparse

        matrix = scipy.sparse.load_npz(path)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        return {"X": matrix}
    return arrays


def _read_mat(path: Path) -> dict[str, Any]:
    import scipy.io

    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            raise InputError("it is in MATLAB's v7.3 format, which is HDF5; save it again with save(..., '-v7')")
        sizes = [float(np.prod(shape)) for _, shape, kind in scipy.io.whosmat(file) if kind != "sparse"]
        require_memory(2 * sum(sizes), "unpacking it", "save fewer rows")
        file.seek(0)
        content = scipy.io.loadmat(file, simplify_cells=True)
    # A struct's field goes by its own name, unless another has that too.
    structs = {name: value for name, value in content.items() if isinstance(value, dict)}
    counts = Counter([*content, *(key for fields in structs.values() for key in fields)])
    arrays = {name: value for name, value in content.items() if not name.startswith("__")}
    for name, fields in structs.items():
        arrays |= {key if counts[key] == 1 else f"{name}.{key}": field for key, field in fields.items()}
    arrays = {name: np.asarray(value) if isinstance(value, list) else value for name, value in arrays.items()}
    return {name: value for name, value in arrays.items() if hasattr(value, "shape")}


def _vector(array: Any, n_rows: int) -> Array | None:
    """One value for each row, from a vector, a single row or column, or one-hot rows."""
    if not isinstance(array, np.ndarray):
        return None
    if array.size == n_rows and n_rows in array.shape:
        return array.ravel()
    if array.ndim == 2 and len(array) == n_rows and array.dtype.kind in "fiub":
        is_one_hot = np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all()
        return array.argmax(axis=1) if is_one_hot else None
    return None


def _pick(names: list[str], usual: tuple[str, ...], what: str) -> str | None:
    preferred = [name for name in names if name.lower() in usual] or names
    if len(preferred) > 1:
        raise InputError(f"{listed(map(repr, preferred))} could each be {what}; set `arrays: [FEATURES, LABELS]`")
    return next(iter(preferred), None)


def _from_named(arrays: dict[str, Any], request: Request) -> RawTable:
    """The matrix, with each vector of its length beside it, so that `label` and `group` can name them."""
    options = request.options
    stated = options.arrays or []
    for name in stated:
        if name not in arrays:
            raise InputError(f"`arrays`: there is no array {name!r}; {suggest(name, arrays)}")
    matrices = [name for name, array in arrays.items() if array.ndim == 2 and array.shape[1] > 1]
    matrices = [name for name in matrices if name.lower() not in _LABEL_NAMES]
    features = stated[0] if stated else _pick(matrices or list(arrays), _FEATURE_NAMES, "the features")
    if features is None:
        raise InputError("it holds no array")
    X = arrays.pop(features)
    if X.ndim == 1 and request.keep_rows and len(X) == request.n_features:
        X = X[None]  # MATLAB's single row
    if options.transpose:
        X = X.T
    table = _as_table(X, request)
    names = next((arrays.pop(name) for name in _COLUMN_NAMES if np.size(arrays.get(name, [])) == table.width), None)
    if names is not None:
        table = replace(table, header=list(text_of(names.ravel()).strings()))
    vectors = {name: found for name, array in arrays.items() if (found := _vector(array, len(table))) is not None}
    wanted = stated[1:2] or [name for name in arrays if name.lower() in _LABEL_NAMES]
    if wanted and not set(wanted) & set(vectors):
        raise InputError(
            f"{wanted[0]!r} has the shape {arrays[wanted[0]].shape}, but {features!r} has {len(table)} rows; "
            "if its samples are columns, set `transpose`"
        )
    table = table.attached({name: text_of(vector) for name, vector in vectors.items()})
    label = stated[1] if len(stated) > 1 else None
    if label is None and options.label is None and request.expected is None and options.labels is None:
        label = _pick(
            [name for name in vectors if name not in (options.group, options.time, options.weight)],
            _LABEL_NAMES,
            "the labels",
        )
    layout = replace(table.layout, features=features, transposed=options.transpose)
    return replace(table, label=table.position("arrays", label) if label else None, layout=layout)
