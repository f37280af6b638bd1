import os

# Test processes run side by side, so each gets one thread.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# What `make check` runs: tests that start no process, and fit little.
QUICK = (
    "bounds/test_formulas.py",
    "evaluation/",
    "experiment/test_config.py",
    "learners/test_knn.py",
    "learners/test_lmnn.py",
    "learners/test_losses.py",
    "learners/test_solvers.py",
    "learners/test_tuples.py",
    "model/test_model.py",
    "tables/test_reader.py",
    "tables/test_formats.py",
    "test_compatibility.py::test_estimators",
    "test_docs.py::test_every",
    "test_docs.py::test_links",
    "test_docs.py::test_data",
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run only the tests that take about a minute together.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        items[:] = [item for item in items if item.nodeid.removeprefix("tests/").startswith(QUICK)]
