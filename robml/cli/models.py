"""`robml fit`, and the commands that use the model that it saves."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from robml.cli.console import reporting_errors, say
from robml.cli.inspecting import KeyOptions, Label, table_keys
from robml.errors import InputError

if TYPE_CHECKING:
    from robml.datasets.options import TableOptions
    from robml.model.model import Model
    from robml.model.outputs import Written

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `robml fit` wrote.")]
Rows = Annotated[str, typer.Argument(metavar="TABLE", help="Rows with the model's columns, in any order and format.")]
FormatKeys = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A key of the table's format, such as sheet=2.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace a file at --out even if robml did not write it.")]
Search = Annotated[str, typer.Option(help="exact, or faiss, which is approximate and reports its recall.")]
MAX_PLOTTED_ROWS = 20_000


def _progress() -> Callable[[str], None]:
    """Every stage, but no more than a step a second."""
    started = time.monotonic()
    last = 0.0

    def show(text: str) -> None:
        nonlocal last
        seconds = time.monotonic() - started
        if not text.startswith("step") or seconds > last + 1:
            last = seconds
            say(f"[{seconds:4.0f} s] {text}", error=True)

    return show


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
        from robml.experiment.config.keys import ExperimentConfig
        from robml.experiment.config.loading import is_config, load_source, parse_yaml
        from robml.experiment.shipping import fit_model, method_keys, plan_fit
        from robml.learners.progress import listening
        from robml.model.description import summary
        from robml.model.outputs import FORCE
        from robml.ownership import check_output, refuse_foreign

        def warn(text: str) -> None:
            say(f"warning: {text}", error=True)

        def check_out(inputs: list[Any]) -> None:
            check_output(out, inputs)
            if not force:
                refuse_foreign(out, advice=FORCE)

        check_output(out, [source, pairs, triplets])
        stated = parse_yaml(method) if method and method.startswith("{") else method
        if pairs or triplets:
            from robml.experiment.linking import fit_from_tuples

            if pairs and triplets:
                raise InputError("give --pairs or --triplets, not both")
            check_out([])
            keys = table_keys(source, label, settings)
            with listening(_progress()):
                model = fit_from_tuples(keys, pairs or triplets, 2 if pairs else 3, stated, holdout, say)
        else:
            if is_config(source):
                config = load_source(source, [*([f"dataset.label={label}"] if label else []), *(settings or [])])
                try:
                    plan = plan_fit(config.content, config.folders, method, holdout)
                except InputError as error:
                    raise InputError(f"{source}: {error}") from None
                folders = config.folders
            else:
                # A key that a table lacks, such as scores or seed, is the config's.
                general = set(ExperimentConfig.model_fields) - {"name", "dataset"}
                others = [text for text in settings or [] if text.split("=")[0].split(".")[0].strip() in general]
                keys = table_keys(source, label, [text for text in settings or [] if text not in others])
                content = load_source({"dataset": keys, "methods": [method_keys(stated or "auto")]}, others).content
                folders = [Path()]
                plan = plan_fit(content, folders, None, holdout)
            files = plan.config.dataset[0].resolved(folders)
            check_out([files.path, files.test, files.labels])
            for remark in plan.remarks():
                say(remark)
            with listening(_progress()):
                model = fit_model(plan, warn)
        model.save(out, force)
        usage = "ITEMS --pairs NEW.csv" if pairs else "ITEMS --triplets NEW.csv" if triplets else "NEW.csv"
        say(*summary(model), f"wrote {out}; use it with: robml predict {out} {usage} --out predictions.csv")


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
    table: Rows,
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
        from robml.model.outputs import write_predictions
        from robml.ownership import check_output

        model, options = _open(model_file, table, settings, [out])
        if pairs and triplets:
            raise InputError("give --pairs or --triplets, not both")
        if tuples := pairs or triplets:
            from robml.model.tuples import write_judgements

            check_output(out, [tuples])
            return _report(write_judgements(model, options, tuples, 2 if pairs else 3, out, force), out)
        _report(write_predictions(model.with_search(search), options, out, force), out)


def transform(
    model_file: ModelFile,
    table: Rows,
    out: Annotated[Path | None, typer.Option(help="The CSV or .npy file to write.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the space in two dimensions, as .png, .pdf or .svg.")] = None,
    settings: FormatKeys = None,
    force: Force = False,
) -> None:
    """Write or draw rows in a saved model's learnt space."""
    with reporting_errors():
        from robml.model.outputs import FORCE, PlotSample, write_points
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
    table: Rows,
    out: Annotated[Path, typer.Option(help="The CSV to write: k rows for each input row.")],
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="How many neighbours.")] = 5,
    settings: FormatKeys = None,
    search: Search = "exact",
    force: Force = False,
) -> None:
    """Explain predictions by the nearest training rows."""
    with reporting_errors():
        from robml.model.outputs import write_neighbors

        model, options = _open(model_file, table, settings, [out])
        _report(write_neighbors(model.with_search(search), options, k, out, force), out)
