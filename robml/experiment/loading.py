"""From a file, a shipped name or a dict, plus `--set` overrides, to the content of a config."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robml.datasets.source import decode
from robml.errors import InputError, brief, suggest
from robml.experiment.yaml_reader import MAX_BYTES, MINIMAL, parse_yaml
from robml.shipped import shipped_configs


@dataclass(frozen=True)
class Source:
    content: dict[str, Any]
    label: str  # for messages
    folders: list[Path]  # where relative paths and the user's modules are looked for


def load_source(config: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Source:
    if isinstance(config, Mapping):
        content, label, folders = ({"name": "experiment", **copy.deepcopy(dict(config))}, "config", [Path.cwd()])
    else:
        path, label = _find(str(config)), str(config)
        try:
            content, folders = {"name": path.stem, **_read(path)}, [path.parent]
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
    for override in overrides:
        try:
            _apply(content, override)
        except InputError as error:
            raise InputError(f"--set {brief(override)}: {error}") from None
        if override.split("=")[0].strip() in ("dataset", "dataset.path"):
            folders = [Path.cwd(), *folders]
    return Source(content, label, folders)


def _find(name: str) -> Path:
    path, shipped = Path(name).expanduser(), shipped_configs()
    try:
        if path.is_file():
            return path
    except (OSError, ValueError) as error:
        raise InputError(f"{brief(name)}: cannot read it: {error}") from None
    if name in shipped:
        return shipped[name]
    if path.is_dir():
        raise InputError(f"{name} is a folder, not a config file")
    raise InputError(f"{name}: no such file, and no shipped config has that name; {suggest(path.stem, shipped)}")


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // 10**6} MB for a config")
    try:
        text = decode(raw, None)[0]
    except InputError:
        raise InputError(f"it is not text; {MINIMAL}") from None
    content = parse_yaml(text)
    if not isinstance(content, dict) or not content:
        raise InputError(MINIMAL if content else f"it is empty; {MINIMAL}")
    return content


def _apply(content: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    parts = key.strip().split(".")
    if not equals or not all(parts):
        raise InputError("write it as KEY=VALUE, such as splits.repeats=5")
    if parts[0] == "dataset" and len(parts) > 1 and isinstance(content.get("dataset"), str):
        content["dataset"] = {"path": content["dataset"]}
    holder: Any = content
    for part in parts[:-1]:
        place = _place(holder, part)
        inner = holder[place] if isinstance(holder, list) else holder.get(place)
        if inner is not None and not isinstance(inner, dict | list):
            raise InputError(f"`{part}` is {brief(inner)}, which has no keys")
        # A copy, as a YAML alias may share this value with another key.
        holder[place] = holder = {} if inner is None else copy.copy(inner)
    holder[_place(holder, parts[-1])] = parse_yaml(text)


def _place(holder: Any, part: str) -> Any:
    """In a list, an item is found by its name or its position."""
    if not isinstance(holder, list):
        return part
    names = [str(item.get("name", item.get("algorithm")) if isinstance(item, dict) else item) for item in holder]
    if part.isdecimal() and int(part) < len(holder):
        return int(part)
    if part in names:
        return names.index(part)
    raise InputError(
        f"the list has no item {part!r}; give a position below {len(holder)}, or a name: {suggest(part, names)}"
    )
