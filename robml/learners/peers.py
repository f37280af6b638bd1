"""metric-learn, made to work on current scikit-learn. Import it only through this module.

Its version 0.7.0 passes `force_all_finite`, which scikit-learn has renamed. The keyword is translated where
metric-learn looks the functions up, so scikit-learn itself stays as it is.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import metric_learn
import metric_learn._util

__all__ = ["metric_learn"]


def _translated(check: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(check)
    def call(*args: Any, **keywords: Any) -> Any:
        if "force_all_finite" in keywords:
            keywords["ensure_all_finite"] = keywords.pop("force_all_finite")
        return check(*args, **keywords)

    return call


for _name in ("check_array", "check_X_y"):
    setattr(metric_learn._util, _name, _translated(getattr(metric_learn._util, _name)))
