PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CONFIGS := $(basename $(notdir $(wildcard configs/*.yaml)))
OLDEST_SKLEARN := 1.6.0

.PHONY: run test figures results bench

run: $(VENV)/.installed
	$(BIN)/robml run configs/iris_noise.yaml

test: $(VENV)/.dev $(VENV)/oldest-$(OLDEST_SKLEARN)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n auto --maxprocesses 8
	PYTHONPATH=$(VENV)/oldest-$(OLDEST_SKLEARN) $(BIN)/pytest -q -n auto --maxprocesses 8 \
		tests/learners/test_invariants.py tests/learners/test_hard_arrays.py tests/learners/test_itml.py \
		tests/bounds/test_certify.py

figures: $(VENV)/.installed
	$(BIN)/robml plot $(addprefix results/,$(filter-out %_noise,$(CONFIGS)))
	$(BIN)/robml plot results/iris_noise results/wine_noise results/ionosphere_noise

results: $(VENV)/.installed
	for name in $(CONFIGS); do $(BIN)/robml run configs/$$name.yaml || exit 1; done
	$(BIN)/robml report $(addprefix results/,$(filter-out claims,$(CONFIGS)))
	$(BIN)/robml report results/claims --claims results/claims.csv
	$(BIN)/robml plot results/iris_noise results/wine_noise results/ionosphere_noise

# BENCH="lmnn itml" runs only those.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(BENCH)

$(VENV)/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) -c constraints.txt -e .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: $(VENV)/.installed
	$(PIP) -c constraints.txt -e '.[$*]'
	touch $@

$(VENV)/oldest-$(OLDEST_SKLEARN): | $(VENV)/.installed
	$(PIP) --no-deps --target $@ scikit-learn==$(OLDEST_SKLEARN)
