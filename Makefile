PYTHON ?= python3
BASE := .venv-base
TEST := .venv
BENCHMARKS := trees map_process map_models map_providers map_paths scaling planning small_jobs matchups model_paths \
	trends replay replay_job analysis analysis_paths analysis_update analysis_ponds ponds model_general accuracy cnn

.PHONY: demo test test-slow bench lock

demo: $(BASE)/ready
	$(BASE)/bin/chla demo

test: $(TEST)/ready
	$(TEST)/bin/ruff check .
	$(TEST)/bin/ruff format --check .
	$(TEST)/bin/mypy
	$(TEST)/bin/lint-imports --no-cache
	$(TEST)/bin/pytest -n 2 --dist loadgroup --ignore tests/slow

test-slow: $(TEST)/ready
	$(TEST)/bin/pip install --quiet --no-deps -r requirements/slow.txt
	$(TEST)/bin/pytest -n 2 --dist loadgroup tests/slow

bench: $(TEST)/ready
	$(TEST)/bin/pip install --quiet -r requirements/bench.txt
	cd benchmarks && for name in $(or $(ONLY),$(BENCHMARKS)) table; do ../$(TEST)/bin/python $$name.py || exit; done

$(BASE)/ready: requirements/base.txt pyproject.toml
$(TEST)/pinned: requirements/test.txt pyproject.toml
$(BASE)/ready $(TEST)/pinned:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --no-deps -r $(filter %.txt,$^)
	$(@D)/bin/pip install --quiet --no-deps -e .
	touch $@

# torch's own dependencies differ between its CPU and CUDA builds, so pip resolves them.
$(TEST)/ready: $(TEST)/pinned
	$(TEST)/bin/pip install --quiet torch==2.13.0 -c requirements/test.txt
	touch $@

# numba notices a change in a kernel's own file, but not in the kernels that it calls.
demo test test-slow bench: .kernels
.kernels: $(shell find chla_cloud -name '*.py')
	find chla_cloud -name '*.nb[ic]' -delete
	touch $@

# Needs uv.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) pyproject.toml -o requirements/base.txt
	$(COMPILE) pyproject.toml --extra gateway --extra ml --extra stackstac --group test -o requirements/test.txt
	$(COMPILE) pyproject.toml --extra gateway --extra ml -c requirements/base.txt -o requirements/image.txt
	$(COMPILE) --group slow -c requirements/test.txt -o requirements/slow.txt
	$(COMPILE) --group bench -c requirements/test.txt -o requirements/bench.txt
