"""Strict sections of keys, their common types, and one clear message for a mistake."""

from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from robml.errors import InputError, brief, suggest

Item = TypeVar("Item")
Keys = TypeVar("Keys", bound=BaseModel)
FLAG_WORDS = {"yes": True, "on": True, "no": False, "off": False}


def as_flag(value: Any) -> Any:
    return FLAG_WORDS.get(value.lower(), value) if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | range) else [value]


def validated(model: type[Keys], content: Any) -> Keys:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause.
        problem = min(error.errors(include_url=False), key=lambda found: found["type"] != "extra_forbidden")
    path, owner, rule = _locate(model, problem["loc"], content)
    key = ".".join(map(str, path))
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        known = [name for name, field in owner.model_fields.items() if not field.exclude]
        raise InputError(f"unknown key `{key}`; {suggest(path[-1], known)}")
    if problem["type"] == "missing":
        raise InputError(f"the key `{key}` is required")
    text = problem["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    if problem["type"] in ("model_type", "dict_type"):
        text = "must be a mapping of keys to values"
    if problem["type"] == "too_short":
        text = "must not be empty"
    if problem["type"].startswith(("greater_than", "less_than", "int_type")) and rule:
        text = rule
    got = (
        ""
        if isinstance(problem["input"], dict) or hasattr(problem["input"], "shape")
        else f"; got {brief(problem['input'])}"
    )
    raise InputError(f"`{key}` {text}{got}" if key else text)


def _locate(model: type[BaseModel], location: tuple[Any, ...], content: Any) -> tuple[list[Any], type[BaseModel], str]:
    """The keys as the user wrote them, the section that holds the last, and that key's stated range."""
    path = []
    owner = model
    rule = ""
    section: type[BaseModel] | None = model
    for part in location:
        if isinstance(part, int) and section is not None and not isinstance(content, list | dict | tuple):
            continue  # a single value that stood for a list
        if isinstance(part, int):
            path += [part] if isinstance(content, list) else []
            content = content[part] if isinstance(content, list) else content
        elif section is not None:
            owner = section
            field = section.model_fields.get(part)
            path.append(part)
            content = content.get(part) if isinstance(content, dict) else None
            section, rule = (_section_in(field.annotation), field.description or "") if field else (None, "")
        elif isinstance(content, dict) and part in content:
            path.append(part)
    return path or list(location[-1:]), owner, rule


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError("must list at least one value, and none twice")
    return values


Flag = Annotated[bool, BeforeValidator(as_flag)]
Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(as_text)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Chance = Annotated[float, Field(gt=0, lt=1)]
Distinct = Annotated[list[Item], Field(fail_fast=True), BeforeValidator(as_list), AfterValidator(_distinct)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, ser_json_inf_nan="strings")
