"""The docs' examples run, their links lead somewhere, and the packages import what the docs say."""

import re
import shlex

import pytest
from support import ROOT, command, invoke

from robml.api import make_plan
from robml.datasets.options import TableOptions
from robml.experiment.config.keys import BoundOptions, ExperimentConfig, Method, Noise, Splits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = {
    "numerics": set(),
    "bounds": set(),
    "datasets": {"numerics"},
    "learners": {"numerics", "bounds"},
    "certificate": {"numerics", "bounds", "learners"},
    "experiment": {"numerics", "bounds", "learners", "datasets", "certificate"},
    "studies": {"numerics", "bounds", "learners", "datasets", "certificate", "experiment"},
    "report": {"numerics"},
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), namespace := {})
    assert "robml" in namespace


def test_the_users_own_method(tmp_path):
    (tmp_path / "my_method.py").write_text(blocks("docs/running.md", "python")[0])
    (tmp_path / "mine.yaml").write_text(blocks("docs/running.md", "yaml")[0])
    result = command("run mine.yaml", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search(r"widest +0\.0\d\d", result.stdout)


def test_the_config_example(tmp_path):
    (tmp_path / "c.yaml").write_text(blocks("docs/config.md", "yaml")[0])
    assert len(list(make_plan(tmp_path / "c.yaml").tasks())) == 2 * 20 * 3


@pytest.mark.parametrize(
    "line", [line for page in ("bounds", "config") for line in blocks(f"docs/{page}.md", "sh")[0].splitlines()]
)
def test_commands(line):
    assert invoke(*shlex.split(line)[1:]).exit_code == 0


@pytest.mark.parametrize("section", [ExperimentConfig, Noise, Splits, BoundOptions, Method, TableOptions])
def test_every_key_is_documented(section):
    text = (ROOT / "docs" / "config.md").read_text() + (ROOT / "docs" / "own-data.md").read_text()
    assert [key for key in section.model_fields if not re.search(rf"[`.]{key}[`.]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else [""]
        assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("package", LAYERS)
def test_data_moves_one_way(package):
    source = "".join(path.read_text() for path in (ROOT / "robml" / package).rglob("*.py"))
    used = set(re.findall(r"robml(?:\.| import )(\w+)", source)) & {*LAYERS, "api", "cli"}
    assert used - {package} <= LAYERS[package]
