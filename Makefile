PYTHON ?= python3
VENV := .venv
TOOLS := .tools
BENCH := .bench
# More workers than cores, because many tests wait for a retry delay or a timeout.
PYTEST := $(VENV)/bin/pytest -n 4

.PHONY: build test-build test test-rust test-e2e test-e2e-extra test-extra test-all
.PHONY: tools e2e-tools lint format docs demo bench fuzz

build:
	cargo build --locked --workspace

# Builds the binaries and the Rust tests in one command, since separate ones enable different features and compile many
# dependencies twice. Links the fault simulation next to the binaries so that pytest can run it.
test-build:
	mkdir -p target
	cargo build --locked --workspace --all-targets --message-format=json-render-diagnostics > target/test-artifacts.json
	ln -sf "$$(sed -n 's|.*"executable":"\([^"]*/fault_injection-[^"]*\)".*|\1|p' target/test-artifacts.json)" \
		target/debug/fault-injection

# Needs only Rust and Python. The two suites run concurrently.
test: test-build $(VENV)/.installed
	$(MAKE) --no-print-directory --keep-going --jobs 2 --assume-old test-build test-rust test-e2e

test-rust:
	cargo test --locked --workspace --quiet

test-e2e: test-build $(VENV)/.installed
	$(PYTEST) -m 'not extra and not slow' $(PYTEST_ARGS)

# Everything that `test` omits. Also needs npm and micromamba.
test-extra: test-build $(VENV)/.installed tools
	$(PYTEST) -m 'extra or slow' $(PYTEST_ARGS)

# The part of `test-extra` that is not in `test-infra`.
test-e2e-extra: test-build $(VENV)/.installed e2e-tools
	$(PYTEST) -m 'extra or slow' tests/e2e $(PYTEST_ARGS)

test-all: test test-extra

lint: $(VENV)/.installed $(TOOLS)/deny/.installed
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(TOOLS)/deny/bin/cargo-deny --locked check licenses bans sources
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

format: $(VENV)/.installed
	cargo fmt --all
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

# Regenerates the JSON Schema and the config reference from the config types.
docs: build
	target/debug/snowchute schema > docs/snowchute.schema.json
	$(PYTHON) docs/config_reference.py

demo: build
	$(PYTHON) examples/demo/demo.py

# For example: make bench BENCH_ARGS='--cases csv --peers duckdb,pyarrow'
bench: $(BENCH)/venv/.installed $(TOOLS)/crypto/.installed
	cargo build --locked --release --workspace
	PYTHONPATH=tests $(BENCH)/venv/bin/python -m benches $(BENCH_ARGS)

# Not part of CI. For example: make fuzz FUZZ_TARGETS=csv FUZZ_SECONDS=60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
FUZZ_SECONDS ?= 600
FUZZ_MEMORY_MIB ?= 512
fuzz:
	cp Cargo.lock fuzz/
	cd fuzz && cargo build --release
	cd fuzz && for target in $(FUZZ_TARGETS); do \
		mkdir -p corpus/$$target artifacts/$$target && \
		target/*/release/$$target corpus/$$target seeds/$$target -artifact_prefix=artifacts/$$target/ \
			-max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=$(FUZZ_MEMORY_MIB) -timeout=20 -len_control=0 -max_len=2048 -print_final_stats=1 || exit; \
	done

$(VENV)/.installed: tests/requirements.txt
$(BENCH)/venv/.installed: benches/requirements.txt
$(VENV)/.installed $(BENCH)/venv/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

tools: e2e-tools
e2e-tools: $(TOOLS)/azurite/.installed $(TOOLS)/lambda/.installed $(TOOLS)/crypto/.installed $(TOOLS)/dbt/.installed

$(TOOLS)/azurite/.installed:
	@command -v npm >/dev/null || { echo "Azurite needs npm: install Node.js 20 or later." >&2; exit 1; }
	npm install --prefix $(@D) --no-audit --no-fund --loglevel error azurite@3.35.0
	touch $@

$(TOOLS)/lambda/.installed:
	@command -v micromamba >/dev/null || { echo "The Lambda emulator needs micromamba: see https://mamba.readthedocs.io." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
		aws-lambda-runtime-interface-emulator=1.34
	touch $@

$(TOOLS)/crypto/.installed:
	@command -v micromamba >/dev/null || { echo "GnuPG and OpenSSH need micromamba: see https://mamba.readthedocs.io." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
		gnupg=2.5 openssh=10.5p1
	touch $@

# dbt 1.12 downloads a parser from GitHub while it is installed, which a package mirror cannot serve.
$(TOOLS)/dbt/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile dbt-core==1.11.17 dbt-snowflake==1.11.6
	touch $@

$(TOOLS)/deny/.installed:
	@command -v micromamba >/dev/null || { echo "cargo-deny needs micromamba: see https://mamba.readthedocs.io." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge cargo-deny=0.19
	touch $@

-include infra/deploy.mk
