"""What a user can say about a table. All but the path are worked out when left unsaid."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Column = int | str


class TableOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    path: str
    name: str | None = None
    label: Column = -1
    features: list[Column] | None = None
    drop: list[Column] | None = None
    categorical: list[Column] = []
    missing: list[str | int | float] = []
    not_missing: list[str] = []
    header: bool | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    comment: str | None = None
    encoding: str | None = None
    skip_rows: Annotated[int, Field(ge=0, le=1_000_000)] = 0
    sheet: int | str | None = None
