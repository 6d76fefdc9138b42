# Everything installs into .venv. `make run ARGS="--port 9000"` and `make test ARGS="-k erase"` pass options on.
# PYTHON=/path/to/python chooses the interpreter of a new .venv; by default scripts/find-python.sh finds or fetches one.
VENV ?= .venv
BIN := $(VENV)/bin
# Only the console's checks need Node. Without it they are skipped, and say so.
NODE_TOOLS := $(if $(shell command -v npm 2>/dev/null),node_modules/.installed)
TEST_WORKERS ?= 2
VENV_VERSION := $(shell $(BIN)/python -c 'import pip, sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)

.PHONY: run test test-slow lint lint-console bench model
# A .venv that is missing, broken or of another Python version is created again.
ifneq ($(VENV_VERSION),$(shell cat .python-version))
.PHONY: $(VENV)/pyvenv.cfg
endif

run: $(VENV)/.serve
	@$(BIN)/inkproof serve $(ARGS)

test: $(VENV)/.test $(NODE_TOOLS)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist loadfile $(ARGS)

test-slow: $(VENV)/.test
	$(BIN)/pytest -m slow $(ARGS)

lint: $(VENV)/.lint lint-console
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

lint-console: $(VENV)/.lint $(NODE_TOOLS)
ifdef NODE_TOOLS
	@mkdir -p build
	$(BIN)/python tests/console/answer_types.py > build/answers.d.ts
	node_modules/.bin/tsc
	node_modules/.bin/prettier --check --log-level warn app/inkproof/console
else
	@echo "Skipped: the console's type check needs npm."
endif

bench: $(VENV)/.lint
	$(BIN)/python -m benchmarks $(ARGS)

# Trains the shipped bundle into build/bundle, and resumes after an interruption. docs/models.md lists its inputs.
model: $(VENV)/.lint
	$(BIN)/inkproof train "$(SIGNATURES)/train" --pages "$(DOCUMENTS)/train" --out build/bundle --work build/training $(ARGS)

$(VENV)/pyvenv.cfg:
	@python=$$(sh scripts/find-python.sh "$(PYTHON)") && "$$python" -m venv $(if $(wildcard $@),--clear) $(VENV)

$(VENV)/.test: EXTRAS := [test,report,heic,dask]
$(VENV)/.lint: EXTRAS := [test,report,heic,dask,train,lint]
$(VENV)/.serve $(VENV)/.test $(VENV)/.lint: pyproject.toml $(VENV)/pyvenv.cfg
	@echo "Installing into $(VENV) ..."
	@$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".$(EXTRAS)"
	@touch $@

node_modules/.installed: package.json
	npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	@touch $@
