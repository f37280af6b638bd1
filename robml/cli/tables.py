"""`robml inspect` and `robml init`: the commands that start from a user's table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from robml.cli.console import reporting_errors, say

Label = Annotated[str | None, typer.Option(help="The label's name, or its position from 0. Default: the last column.")]
TableKeys = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A key of `dataset`, such as header=true or drop=[0]."),
]


def _keys(table: str, label: str | None, settings: list[str] | None) -> dict[str, Any]:
    from robml.experiment.config.loading import load_source

    given = (
        {"path": table}
        if label is None
        else {"path": table, "label": int(label) if label.removeprefix("-").isdecimal() else label}
    )
    overrides = ["dataset." + setting.removeprefix("dataset.") for setting in settings or []]
    return load_source({"dataset": given}, overrides).content["dataset"]


def inspect(
    table: Annotated[str, typer.Argument(help="A table, or the name of a shipped one.")],
    label: Label = None,
    settings: TableKeys = None,
) -> None:
    """Show how a table is read."""
    with reporting_errors():
        from robml.datasets.describe import describe
        from robml.experiment.config.keys import open_table

        say(*describe(open_table(_keys(table, label, settings))))


def init(
    table: Annotated[str, typer.Argument(help="Your table. Default: the shipped Iris.")] = "iris",
    out: Annotated[Path | None, typer.Option(help="The config to write. Default: <table>.yaml, here.")] = None,
    label: Label = None,
    settings: TableKeys = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a config that exists.")] = False,
) -> None:
    """Write a commented config that runs as it is."""
    with reporting_errors():
        import shlex

        from robml.experiment.config.starter import write_starter

        path, remarks = write_starter(_keys(table, label, settings), out, force)
        say(*remarks, f"wrote {path}; run it with: robml run {shlex.quote(str(path))}")
