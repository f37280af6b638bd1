"""The one table and method that `robml fit` takes from a config, or from its own options."""

from pathlib import Path
from typing import Any

from robml.config.keys import ExperimentConfig
from robml.errors import InputError, suggest
from robml.fitting.method import Method
from robml.formats.options import TableOptions
from robml.validation import validated


def fit_request(
    content: dict[str, Any], folders: list[Path], name: str | None
) -> tuple[TableOptions, Method, ExperimentConfig]:
    """The table, the method of that name, and the settings."""
    if "study" in content:
        raise InputError("a study has no method to fit")
    config = validated(ExperimentConfig, content)
    methods = {method.title: method for method in config.methods}
    if name is None and len(methods) > 1 and "auto" not in methods:
        raise InputError(f"it has several methods; name one with --method: {', '.join(methods)}")
    name = name or ("auto" if "auto" in methods else next(iter(methods)))
    if name not in methods:
        raise InputError(f"it has no method {name!r}; {suggest(name, methods)}")
    if len(config.dataset) > 1 or config.conventions:
        raise InputError("a model needs one table and no `conventions`; choose with --set dataset=...")
    return config.dataset[0].resolved(folders), methods[name], config
