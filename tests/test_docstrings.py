"""Whatever is public has a valid numpydoc docstring, an example that runs, and a type that an editor can see."""

import doctest
import inspect
import re
import subprocess
import sys

import pytest
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from support import IRIS, LEARNERS, ROOT

import robml

PUBLIC = {f"robml.{name}": getattr(robml, name) for name in robml.__all__ if name not in ("__version__", "bounds")}
PUBLIC |= {f"robml.bounds.{name}": getattr(robml.bounds, name) for name in robml.bounds.__all__}
# Sections in order, every parameter with a type and a text, and the result. Matters of taste are left out.
CHECKS = {"GL05", "GL06", "GL07", "GL08", "PR01", "PR02", "PR03", "PR04", "PR07", "PR10", "RT01", "RT03", "SS01"}


def own_methods(cls):
    for name, member in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") and member.__module__.startswith("robml."):
            yield name


@pytest.mark.parametrize("path", PUBLIC)
def test_numpydoc(path):
    paths = [path, *(f"{path}.{name}" for name in own_methods(PUBLIC[path]) if inspect.isclass(PUBLIC[path]))]
    checks = CHECKS - {"PR01"} if path in ("robml.Outcome", "robml.InputError") else CHECKS
    assert [(each, error) for each in paths for error in validate(each)["errors"] if error[0] in checks] == []


@pytest.mark.parametrize("path", PUBLIC)
def test_example(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[path]), {}, path, None, None)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize(
    "cls", [*LEARNERS, robml.Euclidean, robml.PrototypeClassifier, robml.MetricClassifier, robml.ProgressiveClassifier]
)
def test_every_fitted_attribute_is_listed(cls):
    listed = {name for entry in NumpyDocString(inspect.getdoc(cls))["Attributes"] for name in entry.name.split(", ")}
    fitted = cls().fit(IRIS[0][::3], IRIS[1][::3])
    assert {name for name in vars(fitted) if re.fullmatch(r"[a-z]\w*_", name)} <= listed


def test_the_reference_has_every_name():
    listed = re.findall(r"^::: robml\.(\w+)$", (ROOT / "docs" / "reference.md").read_text(), re.M)
    assert set(listed) == set(robml.__all__) - {"__version__"}


@pytest.mark.slow
def test_mypy_sees_every_name(tmp_path):
    names = [path for path in PUBLIC if path.count(".") == 1]
    (tmp_path / "use.py").write_text("import robml\n" + "".join(f"reveal_type({path})\n" for path in names))
    line = [sys.executable, "-m", "mypy", tmp_path / "use.py"]
    output = subprocess.run(line, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r'Revealed type is "(?:def |Overload)', output)) == len(names)
    assert "-> robml.learners.lmnn.LMNN" in output
