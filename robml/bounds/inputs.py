"""Every input of a bound, with its meaning and range. Functions and command-line options share these."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, cast

from robml.errors import InputError, brief

Function = TypeVar("Function", bound=Callable[..., Any])


class Input(NamedTuple):
    meaning: str
    low: float = 0.0
    high: float = math.inf
    whole: bool = False
    open: bool = False  # whether the ends of the range are left out
    choices: tuple[str, ...] = ()


def _count(meaning: str, low: int = 1, high: float = math.inf) -> Input:
    return Input(meaning, low, high, whole=True)


def _positive(meaning: str) -> Input:
    return Input(meaning, open=True)


INPUTS = {
    "rows": _count("How many rows the bound uses."),
    "pairs": _count("m, the number of disjoint pairs: half the rows."),
    "triples": _count("m, the number of disjoint triples: a third of the rows."),
    "features": _count("D, the number of columns, noise included.", high=1e15),
    "classes": _count("C, the number of classes.", 2, 1e15),
    "errors": _count("How many rows were misclassified.", 0),
    "columns": _count("s, the number of columns that the classifier uses.", high=1e15),
    "prototypes": _count("k, the number of training rows that the classifier keeps.", high=1e15),
    "candidates": _count("G, the number of settings, fixed beforehand, that these rows chose among."),
    "cells": _count("K, the number of cells that rows and labels are cut into."),
    "log_cells": Input("ln K, for when K is too large to type."),
    "empirical": Input("The mean loss on the rows that the bound uses."),
    "delta": Input("δ, the chance that the bound fails.", 0.0, 1.0, open=True),
    "epsilon": _positive("ε, the gap to reach."),
    "radius": _positive("R: all inputs lie this near a centre that was fixed in advance."),
    "gamma": _positive("γ, the diameter of a cell. Default: the best of 2R, R, R/2, R/4 and R/8."),
    "norm": Input("ν, the norm of the fitted M."),
    "strength": _positive("c, in place of the norm: at the optimum ν ≤ g₀/c."),
    "regularizer": Input(
        "Which norm ν is. With l1, R and γ are in ℓ∞; with the others, in ℓ2.",
        choices=("spectral", "frobenius", "l1", "l21", "trace"),
    ),
    "form": Input("How M compares two rows.", choices=("mahalanobis", "bilinear")),
    "sigma": _positive("σ, if M acts through the RBF kernel exp(−‖a − b‖²/2σ²)."),
    "feature_radius": _positive("The largest ‖φ(x)‖, if M acts on φ(x): a kernel's map, or a shift."),
    "feature_slope": _positive("The Lipschitz constant of φ."),
    "feature_exponent": Input("h, if φ is only Hölder: ‖φ(a) − φ(b)‖ ≤ feature_slope·‖a − b‖^h.", 1e-3, 1.0),
    "loss_bound": _positive("B, the largest value of the loss."),
    "variation": Input("ε, how far a robust pair's loss can move within its cells."),
    "robust_share": Input("p̂/n², the share of training pairs that are robust.", 0.0, 1.0),
    "slope": _positive("λ, the Lipschitz constant of the loss."),
    "complexity": Input("d, which limits ‖M‖_F²."),
    "fourth_powers": Input("The sum of fourth powers over the sample that the theorem names."),
    "prior": Input("μ_d, the prior weight of this d. Default: 1/(d(d + 1)).", 1e-300, 1.0),
    "activation_slope": _positive("κ, the Lipschitz constant of the activation."),
    "baseline": Input("The loss of the best constant answer, which an informative bound must beat."),
    "groups": _count("G, the number of held-out groups.", high=1e15),
    "loss": Input("g in Eq. 9. For another, give its constants.", choices=("hinge", "logistic")),
    "loss_slope": _positive("U, the Lipschitz constant of g."),
    "loss_at_zero": _positive("g₀, the largest loss at M = 0: g(−1)."),
    "regions": _count("P, the number of regions, fixed in advance, that each have their own metric."),
    "mixture_slope": Input("κ, the Lipschitz constant (ℓ2 to ℓ1) of the weights of a mixture of metrics."),
    "slack": _positive("ITML's gamma, the weight of its slack variables."),
    "dissimilar": _count("N, ITML's number of pairs from different classes.", 0),
    "prior_norm": _positive("‖M₀‖₂, the largest eigenvalue of the prior."),
    "certificate": Input("V, a certificate on the source distribution."),
    "density_ratio": Input("W: no input is more than W times as likely in the target as in the source.", 1.0),
    "label_shift": Input("λ: given the input, each label keeps at least 1 − λ of its chance.", 0.0, 1.0),
    "target_rows": _count("n′, the number of unlabelled rows from the target."),
    "step": _positive("c, the cap on a step of the online learner."),
    "longest": Input("The largest ‖x₁ − x₂‖ in the stream."),
    "threshold": Input("b*, the comparator's threshold.", 1.0),
    "total_loss": Input("Σℓ*, the comparator's summed hinge loss."),
    "move": Input("r, how far a row may move."),
    "weight_sum": Input("W, which limits the sum of the diagonal."),
}

FLAGS = {
    "odd": "The activation is odd, as tanh is.",
    "fitted": "The size limit was read from the fit.",
    "triplets": "The loss is of triplets, not of pairs.",
}
_RETURNS = {
    "Bound": "With `value`, `gap` and `status`.",
    "Statement": "With its `text`, and a `number` if it has one.",
}


def check_input(name: str, value: Any) -> None:
    rule = INPUTS[name]
    if rule.choices:
        if value not in rule.choices:
            raise InputError(f"{name} must be one of {', '.join(rule.choices)}; got {brief(value)}")
        return
    typed = isinstance(value, Integral if rule.whole else Real) and not isinstance(value, bool)
    if typed and (
        rule.low < value < rule.high or (not rule.open and value in (rule.low, rule.high) and value < math.inf)
    ):
        return
    ends = f"above {rule.low:g}" if rule.open else f"of at least {rule.low:g}"
    if rule.high < math.inf:
        ends += f" and {'below' if rule.open else 'at most'} {rule.high:g}"
    raise InputError(f"{name} must be a {'whole' if rule.whole else 'finite'} number {ends}; got {brief(value)}")


def checked(function: Function) -> Function:
    """Refuse an argument that is outside its range, and document them all.

    If `empirical` is left out, the result is marked as a gap.
    """
    signature = inspect.signature(function)
    optional = {name for name, parameter in signature.parameters.items() if parameter.default is None}

    @wraps(function)
    def call(*leading: Any, **inputs: Any) -> Any:
        inputs = signature.bind(*leading, **inputs).arguments if leading else inputs
        for name, value in inputs.items():
            if name in INPUTS and not (value is None and name in optional):
                check_input(name, value)
        result = function(**inputs)
        if "empirical" in signature.parameters and "empirical" not in inputs:
            return replace(result, gap_only=True)
        return result

    call.__doc__ = _with_parameters(inspect.getdoc(function) or "", signature)
    return cast(Function, call)


def _with_parameters(doc: str, signature: inspect.Signature) -> str:
    """Add numpydoc's Parameters and Returns, so that an input means the same wherever it appears."""
    lines = ["", "", "Parameters", "----------"]
    for name, parameter in signature.parameters.items():
        rule = INPUTS.get(name)
        kind = "bool" if rule is None else "int" if rule.whole else "float"
        if rule and rule.choices:
            kind = "{" + ", ".join(map(repr, rule.choices)) + "}"
        if parameter.default is not parameter.empty:
            kind += ", optional" if parameter.default is None else f", default={parameter.default!r}"
        lines += [f"{name} : {kind}", f"    {rule.meaning if rule else FLAGS.get(name, 'See above.')}"]
    returned = getattr(signature.return_annotation, "__name__", "Bound")
    lines += ["", "Returns", "-------", returned, f"    {_RETURNS.get(returned, _RETURNS['Bound'])}"]
    summary, *rest = doc.partition("\n\nReferences\n")
    return summary + "\n".join(lines) + "".join(rest)


def at_most(name: str, value: float, limit: float, limit_name: str) -> None:
    if value > (limit * (1 + 1e-9) if isinstance(value, float) else limit):
        raise InputError(f"{name} must be at most {limit_name} ({limit:g}); got {value:g}")


def one_of(**inputs: object) -> None:
    if sum(value is not None for value in inputs.values()) != 1:
        raise InputError(f"give exactly one of {' and '.join(inputs)}")
