"""The arguments of a learner's kernel."""

from typing import Any

import numpy as np

from robml.learners.inputs.arguments import check_choice, check_count, check_number, check_unused

# Released pickles name these two classes by this module.
from robml.predictors.feature_maps import FeatureMap as FeatureMap
from robml.predictors.feature_maps import KernelMap as KernelMap

LINEAR = ("linear", None)


DISTANCE_KERNELS = ("rbf", "laplace", "laplacian")  # which depend on differences alone


def check_kernel(kernel: Any, gamma: Any, degree: Any, coef0: Any, constants: Any = None) -> None:
    if callable(kernel):
        check_unused("with a kernel that is a function", gamma=gamma, degree=degree, coef0=coef0)
        if constants is not None and not (np.shape(constants) == (3,) and min(constants) > 0 and constants[2] <= 1):
            raise ValueError(f"kernel_constants must be three numbers above 0, the last at most 1; got {constants!r}")
        return
    check_choice("kernel, unless it is a function,", kernel, "linear", *DISTANCE_KERNELS, "poly", "polynomial", None)
    check_unused("with a named kernel", kernel_constants=constants)
    if kernel in LINEAR:
        check_unused("with kernel='linear'", gamma=gamma, degree=degree, coef0=coef0)
    if kernel in DISTANCE_KERNELS:
        check_unused(f"with kernel={kernel!r}", degree=degree, coef0=coef0)
    if gamma is not None:
        check_number("gamma", gamma, strict=True)
    if degree is not None:
        check_count("degree", degree)
    if coef0 is not None:
        check_number("coef0", coef0)
