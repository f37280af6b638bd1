"""YAML as people mean it: `1e-3` and `inf` are numbers, `no` is a word, and a key cannot repeat."""

import re
from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

from robml.errors import InputError, brief

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000
MINIMAL = "a config is one mapping, with at least `dataset: iris` and `methods: [{algorithm: lmnn}]`"
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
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
            values, reach = values + size, reach + depth
        elif isinstance(event, yaml.ScalarEvent):
            values += 1 + len(event.value) // 100
            anchors[str(event.anchor)] = (1 + len(event.value) // 100, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append([event.anchor, values, 0])
            values, reach = values + 1, reach + 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, reach = opened.pop()
            anchors[str(anchor)] = (values - before, reach - len(opened))
        if opened:
            opened[-1][2] = max(opened[-1][2], reach)
        if reach > MAX_DEPTH:
            raise InputError(f"{where}: nesting is deeper than the limit of {MAX_DEPTH} levels")
        if values > MAX_VALUES:
            raise InputError(f"{where}: with its aliases expanded, it has over {MAX_VALUES:,} values, the limit")
