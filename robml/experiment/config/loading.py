"""From a file, a shipped name or a dict, plus `--set` overrides, to the content of a config.

YAML is read as people mean it: `1e-3` and `inf` are numbers, `no` is a word, and a key cannot repeat.
"""

import copy
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import yaml

from robml.datasets.source import decode
from robml.errors import InputError, brief, suggest
from robml.shipped import shipped_configs

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000
MINIMAL = "a config is one mapping, with at least `dataset: iris` and `methods: [{algorithm: lmnn}]`"
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if not isinstance(key.value, Hashable):
                raise InputError(f"line {key.start_mark.line + 1}: a key must be a word")
            if key.value in seen:
                raise InputError(f"line {key.start_mark.line + 1}: the key {brief(key.value)} appears twice")
            seen.add(key.value)
        return node


for _kind, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?[0-9][0-9_]{0,300}",
    "float": r"[-+]?(?:(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:\.?inf|infinity))|(?i:\.nan)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor(_TAG + "int", lambda _, node: int(node.value.replace("_", "")))
_Loader.add_constructor(_TAG + "float", lambda _, node: float(re.sub(r"_|\.(?=[iInN])", "", node.value)))


def parse_yaml(text: str) -> Any:
    try:
        _check_events(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line if mark else 0
        if "\\t" in str(error.problem):
            raise InputError(f"line {line + 1}: a tab is not allowed here; indent with spaces") from None
        raise InputError(f"line {line + 1} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"it is not valid YAML: {str(error).splitlines()[0]}") from None


def _check_events(text: str) -> None:
    """Measure what the document would expand to, without building it."""
    anchors: dict[str, tuple[int, int]] = {}  # the values and depth that each stands for
    opened: list[list[Any]] = []  # anchor, values before it, deepest level within it
    values = documents = 0
    for event in yaml.parse(text, _Loader):
        where = f"line {event.start_mark.line + 1 if event.start_mark else 1}"
        documents += isinstance(event, yaml.DocumentStartEvent)
        reach = len(opened)
        if documents > 1:
            raise InputError(f"{where} starts a second document; {MINIMAL}")
        if tag := getattr(event, "tag", None):
            raise InputError(f"{where}: the tag {tag.replace(_TAG, '!!')} is not allowed")
        if isinstance(event, yaml.AliasEvent):
            if str(event.anchor) not in anchors:
                raise InputError(f"{where}: the alias *{event.anchor} is inside itself, or not defined")
            size, depth = anchors[str(event.anchor)]
            values = values + size
            reach = reach + depth
        elif isinstance(event, yaml.ScalarEvent):
            values += 1 + len(event.value) // 100
            anchors[str(event.anchor)] = (1 + len(event.value) // 100, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, values, 0])
            values = values + 1
            reach = reach + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, reach = opened.pop()
            anchors[str(anchor)] = (values - before, reach - len(opened))
        if opened:
            opened[-1][2] = max(opened[-1][2], reach)
        if reach > MAX_DEPTH:
            raise InputError(f"{where}: nesting is deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise InputError(f"{where}: with its aliases expanded, it has over {MAX_VALUES:,} values, the limit")


@dataclass(frozen=True)
class Source:
    content: dict[str, Any]
    label: str  # for messages
    folders: list[Path]  # where relative paths and the user's modules are looked for


def load_source(config: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Source:
    if isinstance(config, Mapping):
        content = {"name": "experiment", **copy.deepcopy(dict(config))}
        label = "config"
        folders = [Path.cwd()]
    else:
        path = _find(str(config))
        label = str(config)
        try:
            content = {"name": path.stem, **_read(path)}
            folders = [path.parent]
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
    for override in overrides:
        try:
            _apply(content, override)
        except InputError as error:
            raise InputError(f"--set {brief(override)}: {error}") from None
        if override.split("=")[0].strip() in ("dataset", "dataset.path"):
            folders = [Path.cwd(), *folders]
    return Source(content=content, label=label, folders=folders)


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    shipped = shipped_configs()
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
