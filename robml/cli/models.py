"""`robml fit`, and the commands that use the model that it saves."""

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robml.cli.console import reporting_errors, say
from robml.cli.inspecting import KeyOptions, Label, table_keys
from robml.errors import InputError, naming
from robml.progress import logging_to

if TYPE_CHECKING:
    from robml.cli.outputs import Written
    from robml.config.keys import ExperimentConfig
    from robml.fitting.method import Method
    from robml.formats.options import TableOptions
    from robml.model.model import Model

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `robml fit` wrote.")]
NewTable = Annotated[
    str, typer.Argument(metavar="TABLE", help="Rows with the model's columns, in any order and format.")
]
FormatKeys = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of the table's format, such as sheet=2.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace a file at --out even if robml did not write it.")]
Search = Annotated[str, typer.Option(help="exact, or faiss, which is approximate and reports its recall.")]
MAX_PLOTTED_ROWS = 20_000


class _Progress(logging.Handler):
    """Prints every stage of a fit, but no more than one step of a solver a second."""

    def __init__(self) -> None:
        super().__init__()
        self.started = time.monotonic()
        self.last = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        seconds = time.monotonic() - self.started
        if record.levelno > logging.DEBUG or seconds > self.last + 1:
            self.last = seconds
            say(f"[{seconds:4.0f} s] {record.getMessage()}", error=True)


def fit(
    source: Annotated[str, typer.Argument(metavar="TABLE", help="Your table; or a config, to fit one of its methods.")],
    out: Annotated[Path, typer.Option(help="The model file to write, such as model.robml.")],
    label: Label = None,
    method: Annotated[
        str | None, typer.Option(help="An algorithm of `robml list`, or a config's method. Default: auto.")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(help="The share held out to score and certify. Default: 0.2. With 0, every row is fitted."),
    ] = None,
    settings: KeyOptions = None,
    pairs: Annotated[Path | None, typer.Option(help="Learn from this file of two ids and same/different.")] = None,
    triplets: Annotated[
        Path | None, typer.Option(help="Learn from this file of three ids: anchor, nearer, farther.")
    ] = None,
    force: Force = False,
) -> None:
    """Fit a model on your table, score it, certify it and save it."""
    with reporting_errors():
        from robml.cli.outputs import FORCE
        from robml.datasets.links import LinkFile
        from robml.fitting.route import fit_model
        from robml.ownership import check_output, refuse_foreign

        check_output(out, [source, pairs, triplets])
        links = LinkFile.given(pairs, triplets)
        table, stated, keys = _fit_request(source, label, method, settings or [])
        check_output(out, [table.path, table.test, table.labels])
        if not force:
            refuse_foreign(out, advice=FORCE)
        with logging_to(_Progress()):
            model = fit_model(table, stated, keys, holdout, links)
        model.save(out, force)
        usage = f"ITEMS --{links.kind} NEW.csv" if links else "NEW.csv"
        say(repr(model), f"wrote {out}; use it with: robml predict {out} {usage} --out predictions.csv")


def _fit_request(
    source: str, label: str | None, method: str | None, settings: list[str]
) -> tuple["TableOptions", "Method", "ExperimentConfig"]:
    """The table, the method and the settings that the options of `fit` state."""
    from robml.config.for_fit import fit_request
    from robml.config.keys import ExperimentConfig
    from robml.config.loading import is_config, load_source, parse_yaml
    from robml.fitting.method import method_keys

    if is_config(source):
        config = load_source(source, [f"dataset.label={label}", *settings] if label else settings)
        with naming(source):
            return fit_request(config.content, config.folders, method)
    # A key that a table lacks, such as scores or seed, is one of the settings.
    general = set(ExperimentConfig.model_fields) - {"name", "dataset"}
    others = [text for text in settings if text.split("=")[0].split(".")[0].strip() in general]
    keys = table_keys(source, label, [text for text in settings if text not in others])
    stated = parse_yaml(method) if method and method.startswith("{") else method
    content = load_source({"dataset": keys, "methods": [method_keys(stated or "auto")]}, others).content
    return fit_request(content, [Path()], None)


def _open(
    path: Path, table: str, settings: list[str] | None, outputs: list[Path | None]
) -> tuple["Model", "TableOptions"]:
    from robml.datasets.keys import table_options
    from robml.model.storage import load
    from robml.ownership import check_output

    options = table_options(table_keys(table, None, settings) if settings else {"path": table})
    for output in filter(None, outputs):
        check_output(output, [path, options.path, options.labels])
    return load(path), options


def _report(written: "Written", out: Path) -> None:
    findings = written.findings
    for warning in findings.warnings():
        say(f"warning: {warning}", error=True)
    say(*(f"note: {note}" for note in findings.notes()), *written.lines, f"wrote {out}, for {findings.n_rows} rows")


def predict(
    model_file: ModelFile,
    table: NewTable,
    out: Annotated[Path, typer.Option(help="The CSV to write: one row for each input row, in order.")],
    pairs: Annotated[Path | None, typer.Option(help="Judge these pairs of the table's ids, and not its rows.")] = None,
    triplets: Annotated[
        Path | None, typer.Option(help="Say whether each anchor is nearer its second id than its third.")
    ] = None,
    settings: FormatKeys = None,
    search: Search = "exact",
    force: Force = False,
) -> None:
    """Predict new rows with a saved model."""
    with reporting_errors():
        from robml.cli.outputs import write_predictions
        from robml.datasets.links import LinkFile
        from robml.ownership import check_output

        model, options = _open(model_file, table, settings, [out])
        if links := LinkFile.given(pairs, triplets):
            from robml.cli.judgements import write_judgements

            check_output(out, [pairs, triplets])
            return _report(write_judgements(model, options, links, out, force), out)
        _report(write_predictions(model.with_search(search), options, out, force), out)


def transform(
    model_file: ModelFile,
    table: NewTable,
    out: Annotated[Path | None, typer.Option(help="The CSV or .npy file to write.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the space in two dimensions, as .png, .pdf or .svg.")] = None,
    settings: FormatKeys = None,
    force: Force = False,
) -> None:
    """Write or draw rows in a saved model's learnt space."""
    with reporting_errors():
        from robml.cli.outputs import FORCE, PlotSample, write_points
        from robml.ownership import refuse_foreign

        if out is None and plot is None:
            raise InputError("give --out, --plot, or both")
        if plot and (plot.suffix.lower() not in (".png", ".pdf", ".svg") or plot == out):
            raise InputError(f"--plot must be a .png, .pdf or .svg file of its own; got {plot}")
        model, options = _open(model_file, table, settings, [out, plot])
        if plot and not force:
            refuse_foreign(plot, advice=FORCE.replace("--out", "--plot"))
        sample = PlotSample(model, MAX_PLOTTED_ROWS if plot else 0)
        written = write_points(model, options, out, force, sample.add)
        if plot:
            from robml.report.figures.space import draw_space

            draw_space(*sample.drawn(), plot, force=True)
        if out and plot:
            say(f"wrote {plot}")
        _report(written, out or plot)  # type: ignore[arg-type]


def neighbors(
    model_file: ModelFile,
    table: NewTable,
    out: Annotated[Path, typer.Option(help="The CSV to write: k rows for each input row.")],
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="How many neighbours.")] = 5,
    settings: FormatKeys = None,
    search: Search = "exact",
    force: Force = False,
) -> None:
    """Explain predictions by the nearest training rows."""
    with reporting_errors():
        from robml.cli.outputs import write_neighbors

        model, options = _open(model_file, table, settings, [out])
        _report(write_neighbors(model.with_search(search), options, k, out, force), out)
