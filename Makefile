PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow test-long lint constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint constraints.txt --editable '.[bigquery,celery,databricks,dev,postgres,sequence,snowflake,spark]'
	touch $@

demo: install
	$(BIN)/liftline demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m 'not slow and not long'

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m 'slow and not long'

test-long: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -m long

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.dev $(BIN)/lint-imports

constraints:
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version $(PYTHON_VERSION) \
		--upgrade --no-header --no-annotate --output-file constraints.txt

# Fresh secrets for docker-compose.yml, readable only by you.
.env:
	mkdir -p campaigns
	umask 077; { echo "LIFTLINE_USER=$$(id -u):$$(id -g)"; \
		for name in ADMIN_PASSWORD API_SECRET FERNET_KEY JWT_SECRET POSTGRES_PASSWORD REDIS_PASSWORD; do \
			echo "$$name=$$($(PYTHON) -c 'import secrets; print("a" + secrets.token_urlsafe(32)[1:] + "=")')"; \
		done; } > $@
