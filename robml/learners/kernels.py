"""The arguments of a learner's kernel."""

from typing import Any

from robml.learners.inputs.arguments import check_choice, check_count, check_number, check_unused

# Released pickles name these two classes by this module.
from robml.predictors.feature_maps import FeatureMap as FeatureMap
from robml.predictors.feature_maps import KernelMap as KernelMap

LINEAR = ("linear", None)


def check_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any) -> None:
    check_choice("kernel", kernel, "linear", "rbf", "poly", "polynomial", None)
    if kernel in LINEAR:
        check_unused("with kernel='linear'", gamma=gamma, degree=degree, coef0=coef0)
    if kernel == "rbf":
        check_unused("with kernel='rbf'", degree=degree, coef0=coef0)
    if gamma is not None:
        check_number("gamma", gamma, strict=True)
    if degree is not None:
        check_count("degree", degree)
    if coef0 is not None:
        check_number("coef0", coef0)
