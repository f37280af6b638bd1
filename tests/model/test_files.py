"""No command loses a user's file, or its permissions."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import invoke

import robml


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = robml.fit("iris", method="identity")
    model.save("model.robml")
    return model


@pytest.mark.usefixtures("model")
@pytest.mark.parametrize(
    ("command", "header"), [("predict", "gene,prediction,p_value"), ("transform", "name,x0,y0,z0")]
)
def test_a_file_that_only_looks_like_ours_stays(command, header, tmp_path):
    (tmp_path / "out.csv").write_text(f"{header}\n")
    result = invoke(command, "model.robml", "iris", "--out", "out.csv")
    assert (result.exit_code, (tmp_path / "out.csv").read_text()) == (2, f"{header}\n")
    for flags in (["--force"], []):
        assert invoke(command, "model.robml", "iris", "--out", "out.csv", *flags).exit_code == 0


def test_predictions_never_replace_another_model(model):
    model.save("other.robml")
    assert invoke("predict", "model.robml", "iris", "--out", "other.robml").exit_code == 2
    assert repr(robml.load("other.robml")) == repr(model)


def test_saving_again_keeps_the_permissions(model):
    os.chmod("model.robml", 0o600)
    model.save("model.robml")
    assert os.stat("model.robml").st_mode & 0o777 == 0o600


def test_threads_may_save_to_one_path(model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.save, ["model.robml"] * 40))
    assert (os.listdir(), repr(robml.load("model.robml"))) == (["model.robml"], repr(model))


@pytest.mark.usefixtures("model")
def test_a_pipe_and_a_misleading_name_are_refused():
    os.mkfifo("pipe.csv")
    for out in ("pipe.csv", "p.parquet"):
        assert invoke("predict", "model.robml", "iris", "--out", out, "--force").exit_code == 2
    assert sorted(os.listdir()) == ["model.robml", "pipe.csv"]
    assert not os.path.isfile("pipe.csv")
