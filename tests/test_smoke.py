"""A tiny version of every shipped config, through the installed command, outside the checkout."""

import json

import pandas as pd
import pytest
import yaml
from support import ROOT, command

TINY = yaml.safe_load((ROOT / "tests" / "smoke.yaml").read_text())
COLUMNS = {
    "results": "dataset noise_dim split method status test_error validation_error train_error "
    "params complexity rank converged fit_seconds",
    "summary": "dataset noise_dim method mean ci_low ci_high n",
    "bounds": "dataset noise_dim split method bound quantity empirical test value log10_value trivial status",
}
QUICK = ("iris_noise", "lower_bound")  # one experiment and one study


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in TINY]
)
def test_runs_and_draws(name, tmp_path):
    changes = [f"--set={key}={json.dumps(value)}" for key, value in TINY[name].items()]
    result = command("run", name, "--jobs=1", *changes, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    folder = tmp_path / "results" / name
    manifest = json.loads((folder / "run.json").read_text())
    assert (manifest["format"], manifest["trials"]["failed"]) == (2, 0)
    assert len(list(folder.glob("*.png"))) == len(list(folder.glob("*.pdf"))) > 0
    if "study" in manifest:
        assert len(pd.read_csv(folder / f"{manifest['study']}.csv")) > 1
        return
    for table, columns in COLUMNS.items():
        assert set(columns.split()) <= set(pd.read_csv(folder / f"{table}.csv").columns)
    rows = pd.read_csv(folder / "results.csv")
    assert rows[rows["noise_dim"] == 0]["test_error"].mean() < 0.25
    keys = rows.loc[:, :"method"]
    assert keys.equals(keys.sort_values(list(keys.columns)))
