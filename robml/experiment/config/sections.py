"""What all configs share: strict sections and common types."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from robml.validation import as_flag, as_list

MAX_TRIALS = 1_000_000


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _distinct(values: list[Any]) -> list[Any]:
    if not values or len(set(values)) < len(values):
        raise ValueError("must list at least one value, and none twice")
    return values


def _folder_name(name: str) -> str:
    if (
        not name.strip(". ")
        or name.startswith((".", "~"))
        or len(name.encode(errors="replace")) > 200
        or re.search(r"[/\\:\x00-\x1f]", name)
    ):
        raise ValueError(
            "must be a plain folder name, with no slash, colon or leading dot; for another place use --out"
        )
    return name


Flag = Annotated[bool, BeforeValidator(as_flag)]
Name = Annotated[str, Field(min_length=1, max_length=200), BeforeValidator(_as_text)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Chance = Annotated[float, Field(gt=0, lt=1)]
Repeats = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
Item = TypeVar("Item")
Distinct = Annotated[list[Item], Field(fail_fast=True), BeforeValidator(as_list), AfterValidator(_distinct)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, ser_json_inf_nan="strings")


class BaseConfig(Section):
    name: Annotated[str, BeforeValidator(_as_text), AfterValidator(_folder_name)]
    seed: Annotated[int, Field(ge=0)] = 0
    time_limit: Annotated[float, Field(gt=0, le=1e7)] | None = None
