PYTHON ?= python3
BASE := .venv-base
TEST := .venv

.PHONY: demo test test-slow bench lock

demo: $(BASE)/ready
	$(BASE)/bin/chla demo

test: $(TEST)/ready
	$(TEST)/bin/ruff check .
	$(TEST)/bin/ruff format --check .
	$(TEST)/bin/mypy
	$(TEST)/bin/pytest -n 2 -m "not slow"

test-slow: $(TEST)/ready
	$(TEST)/bin/pytest -m slow

bench: $(TEST)/ready
	$(TEST)/bin/pip install --quiet -r requirements/bench.txt
	cd benchmarks && for name in $(or $(ONLY),trees map_process); do ../$(TEST)/bin/python $$name.py || exit; done

$(BASE)/ready: requirements/base.txt pyproject.toml
$(TEST)/ready: requirements/test.txt pyproject.toml
$(BASE)/ready $(TEST)/ready:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-deps -r $(filter %.txt,$^)
	$(@D)/bin/pip install --quiet --no-deps -e .
	touch $@

# Needs uv.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) pyproject.toml -o requirements/base.txt
	$(COMPILE) pyproject.toml --all-extras --group test -o requirements/test.txt
	$(COMPILE) --group bench -c requirements/test.txt -o requirements/bench.txt
