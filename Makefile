# Every target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(CURDIR)/.tools/bin:$(PATH)
# pip compiles nothing here, so Python must keep what it compiles: otherwise every new process starts three times slower.
unexport PYTHONDONTWRITEBYTECODE
QUIET := TQDM_DISABLE=1 HF_HUB_DISABLE_PROGRESS_BARS=1 HF_HUB_VERBOSITY=error TRANSFORMERS_VERBOSITY=error
# The pages' figures are in float32 on every CPU, unless a page names another type.
EXACT := UQLIT_DTYPE=float32
NB ?= *
SCALE ?= cpu

.PHONY: demo test test-notebooks test-files test-slow test-ollama lint sync export outputs results papers docs readme package lowest

demo: .venv/.installed
	"$(BIN)/uqlit" demo

test: .venv/.dev
	$(MAKE) -j2 test-notebooks test-files

test-notebooks: .venv/.dev
	$(QUIET) $(EXACT) OMP_NUM_THREADS=1 "$(BIN)/nbdev_test"

test-files: .venv/.dev
	$(QUIET) OMP_NUM_THREADS=1 "$(BIN)/pytest" -q -n 2 --dist loadfile

# The part of `make test` that `.ci/run` leaves out.
test-slow: .venv/.dev
	PYTEST_ADDOPTS='-m slow' .ci/with-server $(MAKE) test-files

# Ollama comes from conda-forge, and its model from local files. `.ci/run` leaves this out.
test-ollama: .venv/.dev
	$(QUIET) OMP_NUM_THREADS=1 .ci/with-server --ollama "$(BIN)/pytest" -q tests/test_ollama.py

# Only the checks on the generated package can see an exported function that leans on a demo cell.
lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/ruff" check uqlit --select F,E402,SLF --config 'extend-exclude = []'
	"$(BIN)/mypy" --strict

sync: .venv/.dev
	bash .ci/check-sync

export: .venv/.dev
	"$(BIN)/ruff" format -q nbs
	"$(BIN)/nbdev-clean"
	"$(BIN)/nbdev-export"

# Run notebooks (all, or NB=name, or NB=folder/name) and store their outputs. `results` also runs the slow cells.
results: FLAGS := --flags slow --cell-timeout 0
outputs results: export
	$(QUIET) $(EXACT) "$(BIN)/nbdev-test" 'nbs/$(dir $(NB))' --file-glob '$(notdir $(NB)).ipynb' --save $(FLAGS)
	"$(BIN)/nbdev-clean"

papers: .venv/.dev
	UQLIT_SCALE=$(SCALE) UQLIT_AFRESH=$(AFRESH) $(MAKE) results $(if $(filter paper,$(SCALE)),EXACT=) NB='papers/$(subst *,[0-9]_*,$(NB:papers/%=%))'

# Builds the wheel from the sdist, into dist/.
package: .venv/.dev
	rm -rf dist build
	"$(BIN)/python" -m build -q
	"$(BIN)/twine" check --strict dist/*

# Runs tests/ on the oldest versions that settings.ini allows.
lowest:
	$(PYTHON) -m venv .tools/lowest
	sed 's/\[data\]//' settings.ini | grep -o '[a-z0-9_-]*>=[0-9.]*' | sed 's/>=/==/' > .tools/lowest.txt
	.tools/lowest/bin/pip install -q --no-compile -c .tools/lowest.txt -e '.[dev,onnx,ray]'
	$(QUIET) OMP_NUM_THREADS=1 .tools/lowest/bin/pytest -q -n 2 --dist loadfile

# WITHOUT=internals leaves out three quarters of the pages, and of the time.
docs: .venv/.dev nbs/katex
	bash .ci/get-quarto
	"$(BIN)/nbdev-docs" $(if $(WITHOUT),--skip-folder-re '^([_.]|$(WITHOUT)$$)')
	"$(BIN)/python" .ci/drop_widget_scripts.py
	"$(BIN)/python" .ci/check_site.py $(WITHOUT)
	bash .ci/get-chromium
	"$(BIN)/python" .ci/check_layout.py

readme: .venv/.dev
	bash .ci/get-quarto
	"$(BIN)/nbdev-readme"

.venv/.installed: settings.ini constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("uqlit needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install -q --no-compile -c constraints.txt -e .
	touch $@

.venv/.dev: .venv/.installed
	"$(BIN)/python" -m pip install -q --no-compile -c constraints.txt -e '.[dev,onnx,ray]'
	ln -sf nbdev-test .venv/bin/nbdev_test
	touch $@

# KaTeX is served with the site, so that the maths renders offline.
nbs/katex:
	mkdir -p .tools/katex
	cd .tools/katex && npm pack --silent katex@0.16.22 && tar xzf katex-*.tgz
	mkdir $@
	cp -R $(addprefix .tools/katex/package/dist/,katex.min.js katex.min.css fonts) $@
