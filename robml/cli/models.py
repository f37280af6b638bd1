"""`robml fit`, and the commands that use the model that it saves."""

import logging
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from robml.cli.console import reporting_errors, say
from robml.cli.inspecting import KeyOptions, Label, table_keys
from robml.errors import InputError, naming
from robml.progress import logging_to

if TYPE_CHECKING:
    from robml.config.keys import ExperimentConfig
    from robml.fitting.method import Method
    from robml.formats.options import TableOptions
    from robml.model.model import Model
    from robml.model.writing import Written

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `robml fit` wrote.")]
NewTable = Annotated[
    str, typer.Argument(metavar="TABLE", help="Rows with the model's columns, in any order and format.")
]
FormatKeys = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of the table's format, such as sheet=2.")
]
Other = Annotated[
    str | None, typer.Option(metavar="TABLE", help="With --pairs, a second table, which holds each pair's second id.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace a file at --out even if robml did not write it.")]
Search = Annotated[str, typer.Option(help="exact, or faiss, which is approximate and reports its recall.")]
MAX_PLOTTED_ROWS = 20_000
PLOT_STARTS = {".png": b"\x89PNG", ".pdf": b"%PDF", ".svg": b"<?xml"}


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
    no_label: Annotated[
        bool,
        typer.Option("--no-label", help="Learn only what the rows look like: for neighbours, clusters and outliers."),
    ] = False,
    method: Annotated[
        str | None, typer.Option(help="An algorithm of `robml list`, or a config's method. Otherwise: default.")
    ] = None,
    holdout: Annotated[
        float | None,
        typer.Option(help="The share held out. Default: 0.2. With 0, all rows are fitted, and nothing is certified."),
    ] = None,
    settings: KeyOptions = None,
    pairs: Annotated[Path | None, typer.Option(help="Learn from this file of two ids and same/different.")] = None,
    triplets: Annotated[
        Path | None, typer.Option(help="Learn from this file of three ids: anchor, nearer, farther.")
    ] = None,
    other: Other = None,
    positive: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Of two classes, the one to find. Default: the rarer.")
    ] = None,
    recall: Annotated[float | None, typer.Option(help="Set the threshold to find this share of that class.")] = None,
    precision: Annotated[
        float | None, typer.Option(help="Or so that this share of the flagged rows are of that class.")
    ] = None,
    cost_ratio: Annotated[
        float | None, typer.Option(help="Or from the cost of a miss over that of a false alarm.")
    ] = None,
    force: Force = False,
) -> None:
    """Fit a model on your table, score it, certify it and save it."""
    with reporting_errors():
        from robml.config.loading import parse_yaml
        from robml.datasets.links import LinkFile
        from robml.files.ownership import check_output, refuse_foreign
        from robml.fitting.deciding import Wishes
        from robml.fitting.route import fit_model
        from robml.model.archive import SIGNATURE
        from robml.model.description import next_command, summary
        from robml.model.plain import in_counts
        from robml.model.writing import FORCE
        from robml.text import one_line
        from robml.validation import as_flag

        check_output(out, [source, pairs, triplets, other])
        links = LinkFile.given(pairs, triplets)
        own = [text for text in settings or [] if text.partition("=")[0].strip() == "neighbors"]
        keeps_rows = as_flag(parse_yaml(own[-1].partition("=")[2])) if own else True
        wishes = Wishes(positive, recall, precision, cost_ratio, keeps_rows)
        table, stated, keys = _fit_request(source, label, method, [text for text in settings or [] if text not in own])
        check_output(out, [table.path, table.test, table.labels])
        if not force:
            refuse_foreign(out, advice=FORCE, start=SIGNATURE)
        with logging_to(_Progress()):
            second = None if other is None else table.model_copy(update={"path": other})
            model = fit_model(table, stated, keys, holdout, links, wishes, second, not no_label)
        model.save(out, force)
        say(*map(one_line, in_counts(model.assessment)), *summary(model.assessment, with_method=False))
        say(f"wrote {out}; use it with: {next_command(model.assessment, shlex.quote(str(out)))}")


def _fit_request(
    source: str, label: str | None, method: str | None, settings: list[str]
) -> tuple["TableOptions", "Method", "ExperimentConfig"]:
    """The table, the method and the settings that the options of `fit` state."""
    from robml.config.keys import ExperimentConfig, fit_request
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
    content = load_source({"dataset": keys, "methods": [method_keys(stated or "default")]}, others).content
    return fit_request(content, [Path()], None)


def _table(table: str, settings: list[str] | None, outputs: list[Path | None]) -> "TableOptions":
    from robml.datasets.keys import table_options
    from robml.files.ownership import check_output

    options = table_options(table_keys(table, None, settings) if settings else {"path": table})
    for output in filter(None, outputs):
        check_output(output, [options.path, options.labels])
    return options


def _open(
    path: Path, table: str, settings: list[str] | None, outputs: list[Path | None]
) -> tuple["Model", "TableOptions"]:
    from robml.files.ownership import check_output
    from robml.model.model import load

    options = _table(table, settings, outputs)
    for output in filter(None, outputs):
        check_output(output, [path])
    return load(path), options


def _report(written: "Written", out: Path) -> None:
    findings = written.findings
    for warning in findings.warnings() + written.warnings:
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
    other: Other = None,
    coverage: Annotated[
        float | None, typer.Option(help="Add a set of classes, or an interval, that is right for this share of rows.")
    ] = None,
    by_class: Annotated[bool, typer.Option("--by-class", help="Cover that share of every class.")] = False,
    on_average: Annotated[
        bool, typer.Option("--on-average", help="Smaller sets, whose coverage is not certified for this very model.")
    ] = False,
    max_error: Annotated[
        float | None, typer.Option(help="Mark the rows that are sure: at most this share of them are wrong.")
    ] = None,
    reasons: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Add the K columns that move each prediction most.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Give every row's reasons for this one class.")
    ] = None,
    novelty: Annotated[
        bool, typer.Option("--novelty", help="Add a p-value, which is small for a row unlike the training rows.")
    ] = False,
    settings: FormatKeys = None,
    search: Search = "exact",
    force: Force = False,
) -> None:
    """Predict new rows with a saved model."""
    with reporting_errors():
        from robml.datasets.links import LinkFile
        from robml.files.ownership import check_output
        from robml.model.writing import Extras, write_predictions

        model, options = _open(model_file, table, settings, [out])
        extras = Extras(coverage, by_class, not on_average, max_error, reasons or 0, positive, novelty)
        if links := LinkFile.given(pairs, triplets):
            from robml.model.writing import write_judgements

            if extras != Extras():
                raise InputError(f"sets, intervals, sure answers and reasons are for rows, and not for --{links.kind}")
            check_output(out, [pairs, triplets])
            tables = [options] if other is None else [options, _table(other, settings, [out])]
            return _report(write_judgements(model, tables, links, out, force), out)
        if other is not None:
            raise InputError("a second table is for --pairs")
        _report(write_predictions(model.with_search(search), options, extras, out, force), out)


def check(
    model_file: ModelFile,
    table: NewTable,
    alpha: Annotated[float, typer.Option(help="The chance of a false alarm.")] = 0.01,
    settings: FormatKeys = None,
) -> None:
    """Test whether new rows have drifted, or refute the certificate.

    The exit status is 0 if all is quiet, and 3 on an alarm.
    """
    with reporting_errors():
        from robml.model.applying import Oddities

        model, options = _open(model_file, table, settings, [])
        findings = Oddities()
        found = model._checked(model.chunks(options, findings), findings, alpha)
        for warning in findings.warnings():
            say(f"warning: {warning}", error=True)
        say(*(f"note: {note}" for note in findings.notes()), repr(found))
    raise typer.Exit(3 if found.drifted or found.refuted else 0)


def match(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] ITEMS [OTHER]", help="A model of pairs, if you have one; and one table or two."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The CSV to write: one row for each pair that matches.")],
    one_to_one: Annotated[bool, typer.Option("--one-to-one", help="Keep at most one link for each record.")] = False,
    min_probability: Annotated[float | None, typer.Option(metavar="P", help="The least probability of a link.")] = None,
    ask: Annotated[int | None, typer.Option(metavar="N", help="Write the N pairs most worth labelling.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Write N links at random, to be checked.")] = None,
    settings: FormatKeys = None,
    force: Force = False,
) -> None:
    """Link two tables of records, or find duplicates in one."""
    with reporting_errors():
        from robml.files.ownership import check_output
        from robml.linkage.links import Wanted
        from robml.model.model import is_model_file, load
        from robml.model.writing import write_matches

        has_model = is_model_file(Path(files[0]))
        if len(files) - has_model not in (1, 2):
            raise InputError("give one table or two, after a model if you have one")
        check_output(out, [*files])
        tables = [_table(table, settings, [out]) for table in files[has_model:]]
        model = load(files[0]) if has_model else None
        with logging_to(_Progress()):
            written = write_matches(model, tables, Wanted(one_to_one, min_probability, ask, sample), out, force)
        _report(written, out)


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
        from robml.files.ownership import refuse_foreign
        from robml.model.writing import FORCE, PlotSample, write_points

        if out is None and plot is None:
            raise InputError("give --out, --plot, or both")
        if plot and (plot.suffix.lower() not in PLOT_STARTS or plot == out):
            raise InputError(f"--plot must be a .png, .pdf or .svg file of its own; got {plot}")
        model, options = _open(model_file, table, settings, [out, plot])
        if plot and not force:
            refuse_foreign(plot, advice=FORCE.replace("--out", "--plot"), start=PLOT_STARTS[plot.suffix.lower()])
        sample = PlotSample(model, MAX_PLOTTED_ROWS if plot else 0)
        written = write_points(model, options, out, force, sample.add)
        if plot:
            from robml.report.figures.model import draw_space

            draw_space(*sample.drawn(), plot, force=True)
        if out and plot:
            say(f"wrote {plot}")
        _report(written, out or plot)  # type: ignore[arg-type]


def neighbors(
    model_file: ModelFile,
    table: NewTable,
    out: Annotated[Path, typer.Option(help="The CSV to write: k rows for each input row.")],
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="How many neighbours.")] = 5,
    among: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Search this table. Default: the training rows.")
    ] = None,
    settings: FormatKeys = None,
    search: Search = "exact",
    force: Force = False,
) -> None:
    """Find the rows that are most like each of yours."""
    with reporting_errors():
        from robml.model.writing import write_neighbors

        model, options = _open(model_file, table, settings, [out])
        tables = [options] if among is None else [options, _table(among, settings, [out])]
        _report(write_neighbors(model.with_search(search), tables, k, out, force), out)


def report_model(paths: list[Path], claims: Path | None, out: Path | None, force: bool) -> None:
    with reporting_errors():
        from robml.files.ownership import check_output
        from robml.model.model import load
        from robml.report.model.page import write_model_page

        if len(paths) > 1 or claims or paths[0].is_dir():
            raise InputError("give one model, with or without --out; or else results folders, with or without --claims")
        out = out or paths[0].with_suffix(".html")
        check_output(out, [paths[0]])
        write_model_page(load(paths[0]), paths[0].stem, out, force)
        say(f"wrote {out}")
