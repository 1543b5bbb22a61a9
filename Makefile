PYTHON ?= python3
PRESET ?= paper
RECIPE ?= full
ARGS ?=
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install quick benchmark test lint types pretrain report speed

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

quick: install
	$(BIN)/tabpfn-mt run quick $(ARGS)

benchmark: install
	$(BIN)/tabpfn-mt benchmark $(PRESET) $(ARGS)

pretrain: install
	$(BIN)/tabpfn-mt pretrain $(RECIPE) $(ARGS)

report: install
	$(BIN)/tabpfn-mt report $(RUN) $(ARGS)

speed: install
	$(BIN)/tabpfn-mt speed $(ARGS)

# TabPFN v1 has the import name of today's tabpfn, so it is installed apart. Its adapter's tests need it.
.venv/tabpfn-v1: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps --target $@ tabpfn==0.1.11

test: install .venv/tabpfn-v1
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile $(ARGS)

# mypy does not follow setuptools' package-dir mapping, so it reads the packages through links.
types:
	mkdir -p build/types/tabpfn_mt
	for package in benchmark datasets models reports; do ln -sfn ../../../$$package build/types/tabpfn_mt/$$package; done

lint: install types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=build/types $(BIN)/mypy -p tabpfn_mt
