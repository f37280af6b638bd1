"""`robml bound NAME`: one command for each function of `robml.bounds`, with its inputs as options."""

import inspect
import json
import math
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from robml.bounds import BOUNDS, STATEMENTS, Bound, Statement, sample_size
from robml.bounds.inputs import FLAGS, INPUTS, check_input
from robml.bounds.record import shown
from robml.bounds.sample_size import SIZES, size_input
from robml.cli.console import reporting_errors, say
from robml.errors import InputError

bound_app = typer.Typer(
    help="Compute one bound from numbers, or the sample size that it needs.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Answer = tuple[dict[str, Any], list[str]]


def _value(bound: Bound) -> Answer:
    numbers = ("value", "log10_value", "empirical", "gap", "log10_gap", "trivial", "baseline", "lower")
    fields = {name: value if math.isfinite(value := getattr(bound, name)) else None for name in numbers}
    gap = shown(bound.log10_gap)
    parts = f"{bound.name} limits {bound.quantity}: empirical {bound.empirical:.6g} + gap {gap}"
    if bound.gap_only:
        parts = f"this is the gap of {bound.name}; for a limit on {bound.quantity}, add the mean loss with --empirical"
    limits = f"{bound.status}: the trivial limit is {bound.trivial:.6g}"
    if not math.isnan(bound.baseline):
        limits += f", and the best constant answer's loss is {bound.baseline:.6g}"
    if bound.note:
        limits += f" ({bound.note})"
    lines = [shown(bound.log10_value), parts, limits]
    if bound.two_sided and not bound.gap_only:
        lines.append(f"the gap is two-sided, so the risk is also at least {bound.lower:.6g}")
    about = {"bound": bound.name, "quantity": bound.quantity}
    return about | fields | {"status": bound.status, "note": bound.note}, lines


def _size(function: Callable[..., Bound], epsilon: float, inputs: dict[str, Any]) -> Answer:
    size = sample_size(function, epsilon, **inputs)
    unit = size_input(function)
    exact = size if size <= 10**15 else None
    fields = {
        "bound": function.__name__,
        "epsilon": epsilon,
        "unit": unit,
        "sample_size": exact,
        "log10_sample_size": math.log10(size),
    }
    return fields, [
        str(exact or shown(math.log10(size))),
        f"{unit} bring the gap of {function.__name__} down to {epsilon:g}",
    ]


def _answer(function: Callable[..., Any], given: dict[str, Any]) -> Answer:
    inputs = {name: value for name, value in given.items() if value is not None}
    if function.__name__ in STATEMENTS:
        statement: Statement = function(**inputs)
        return asdict(statement), ([f"{statement.number:.6g}"] if statement.number else []) + [statement.text]
    baseline = inputs.pop("baseline", math.nan)
    if not math.isnan(baseline):
        check_input("baseline", baseline)
    if "epsilon" in inputs:
        return _size(function, inputs.pop("epsilon"), inputs)
    if size_input(function) and size_input(function) not in inputs:
        raise InputError(f"give --{size_input(function)}, or --epsilon to find how many are needed")
    return _value(replace(function(**inputs), baseline=baseline))


def _option(name: str, default: Any) -> inspect.Parameter:
    rule = INPUTS.get(name)
    kind: Any = bool if rule is None else (str if rule.choices else int if rule.whole else float) | None
    meaning = (
        FLAGS[name] if rule is None else rule.meaning + (f" One of {', '.join(rule.choices)}." if rule.choices else "")
    )
    annotation = Annotated[kind, typer.Option(f"--{name.replace('_', '-')}", help=meaning)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _is_optional(parameter: inspect.Parameter) -> bool:
    """A size can be asked for with --epsilon, and without the empirical loss the answer is a gap."""
    return parameter.name in SIZES or (parameter.name == "empirical" and parameter.default is not parameter.empty)


def _register(name: str, function: Callable[..., Any]) -> None:
    def command(as_json: bool, **given: Any) -> None:
        with reporting_errors():
            fields, lines = _answer(function, given)
            say(*([json.dumps(fields)] if as_json else lines))

    inputs = inspect.signature(function).parameters.values()
    options = [_option(given.name, None if _is_optional(given) else given.default) for given in inputs]
    if name in BOUNDS:
        options += [_option("epsilon", None), _option("baseline", None)]
    as_json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
    options.append(inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=as_json))
    # Typer reads a command's options from these two.
    vars(command)["__signature__"] = inspect.Signature(options)
    command.__annotations__ = {option.name: option.annotation for option in options}
    bound_app.command(name, help=re.split("\n\n(?:Parameters|Returns)\n", inspect.getdoc(function) or "")[0])(command)


for _name, _function in {**BOUNDS, **STATEMENTS}.items():
    _register(_name, _function)
