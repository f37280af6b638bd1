"""What the configs of experiments and of studies share."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from robml.validation import Section, as_text

MAX_TRIALS = 1_000_000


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


class BaseConfig(Section):
    name: Annotated[str, BeforeValidator(as_text), AfterValidator(_folder_name)]
    seed: Annotated[int, Field(ge=0)] = 0
    time_limit: Annotated[float, Field(gt=0, le=1e7)] | None = None


Repeats = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
