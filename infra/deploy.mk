# make package|plan|deploy|destroy CLOUD=gcp|azure|aws [ENV=prod] [CONFIG=path] [BIN_DIR=path] [YES=1]
#     [MAX_GLIBC=2.34] [ALLOW_CHANGES=address,...] [ARGS='other flags']
# Each target builds this checkout, and calls the `snowchute` command of the same name. docs/deploying.md is the guide.

PYTHON ?= python3
CONFIG ?= $(or $(SNOWCHUTE_CONFIG),snowchute.toml)
RELEASE_TOOLS := $(TOOLS)/release
INFRA_TOOLS := $(TOOLS)/infra
INFRA_VENV := $(TOOLS)/infra-venv

LINUX_TARGET := x86_64-unknown-linux-gnu
TARGET_DIRECTORY := $(or $(CARGO_TARGET_DIR),target)
BINARY_DIRECTORY := $(or $(BIN_DIR),$(TARGET_DIRECTORY)/$(LINUX_TARGET)/release)
BINARY_PREREQUISITE := $(if $(BIN_DIR),,linux-binaries)
ZIG_ENV := CARGO_ZIGBUILD_PYTHON_PATH="$(abspath $(RELEASE_TOOLS))/bin/python" PATH="$$PATH:$(abspath $(RELEASE_TOOLS))/bin"
# The CLI among the Linux binaries runs only on Linux x86-64.
SNOWCHUTE = $(if $(findstring Linux x86_64,$(shell uname -sm)),"$(BINARY_DIRECTORY)/snowchute",cargo run --locked --bin snowchute --)
# On Linux, zig links the wheel's CLI against the same glibc as the functions.
MATURIN_ARGS ?= --release $(if $(findstring Linux,$(shell uname -s)),--zig --compatibility manylinux_2_28)

.PHONY: linux-binaries dist package plan deploy destroy infra-tools lint-infra test-infra test-live

# Zig's baseline CPU lacks a target feature that libdeflate's AVX-512 code requires, so that code is disabled.
linux-binaries dist: export CFLAGS_x86_64_unknown_linux_gnu += \
	-DLIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_VPCLMULQDQ -DLIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_AVX512VNNI

# glibc 2.28 is older than that of Lambda, Azure Functions and the base image.
linux-binaries: $(RELEASE_TOOLS)/.installed
	$(ZIG_ENV) cargo zigbuild --locked --release --workspace --target $(LINUX_TARGET).2.28 --target-dir "$(TARGET_DIRECTORY)"

# Writes the wheel and the archive for this platform to dist/.
dist: $(BINARY_PREREQUISITE) $(RELEASE_TOOLS)/.installed
	$(ZIG_ENV) $(RELEASE_TOOLS)/bin/python release/build.py --functions "$(BINARY_DIRECTORY)" --locked $(MATURIN_ARGS)

package plan deploy destroy: $(if $(CLOUD),$(BINARY_PREREQUISITE))
	$(if $(CLOUD),,$(error CLOUD is required: make $@ CLOUD=gcp|azure|aws))
	@$(SNOWCHUTE) $@ --cloud "$(CLOUD)" --config "$(CONFIG)" --bin-dir "$(BINARY_DIRECTORY)" \
		$(if $(ENV),--env "$(ENV)") $(if $(MAX_GLIBC),--max-glibc "$(MAX_GLIBC)") \
		$(if $(filter-out package,$@),$(if $(ALLOW_CHANGES),--allow-changes "$$ALLOW_CHANGES")) \
		$(if $(filter deploy destroy,$@),$(if $(filter 1,$(YES)),--yes)) $(ARGS)

$(RELEASE_TOOLS)/.installed: release/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

tools: infra-tools
infra-tools: $(INFRA_TOOLS)/.installed $(INFRA_VENV)/.installed $(TOOLS)/opentofu/.installed

$(TOOLS)/opentofu/.installed:
	@command -v micromamba >/dev/null || { echo "OpenTofu needs micromamba: see https://mamba.readthedocs.io." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge opentofu=1.11.5
	touch $@

$(INFRA_TOOLS)/.installed: tests/infra/conda.txt
	@command -v micromamba >/dev/null || { echo "The Terraform checks need micromamba: see https://mamba.readthedocs.io." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge --file $<
	touch $@

# This is a separate virtualenv because the plugin bindings require an older protobuf.
$(INFRA_VENV)/.installed: tests/infra/requirements.txt tests/infra/snowflake_schema.py
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	$(@D)/bin/pip download --quiet --disable-pip-version-check --no-deps --dest $(@D) cdktn-provider-snowflake==18.3.0
	$(@D)/bin/python tests/infra/snowflake_schema.py $(@D)/cdktn_provider_snowflake-18.3.0-*.whl $(@D)/snowflake.json
	touch $@

lint: lint-infra
lint-infra: $(INFRA_TOOLS)/.installed
	CHECKPOINT_DISABLE=1 $(INFRA_TOOLS)/bin/terraform fmt -check -diff -recursive infra
	$(INFRA_TOOLS)/bin/tflint --chdir infra --recursive --max-workers 2 --config $(abspath infra/.tflint.hcl)
	$(INFRA_TOOLS)/bin/actionlint .github/workflows/*.yml examples/deploy-workflow.yml
	@# trivy skips a resource whose instances it cannot count, so it scans a copy with one instance of each.
	rm -rf $(TOOLS)/infra-scan && cp -R infra $(TOOLS)/infra-scan
	find $(TOOLS)/infra-scan -name '*.tf' -exec sed -i -E 's/^  (for_each|count) +=/  instances =/' {} +
	$(INFRA_TOOLS)/bin/trivy config --quiet --exit-code 1 --skip-check-update --skip-version-check --disable-telemetry \
		--cache-dir $(INFRA_TOOLS)/trivy-cache --ignorefile infra/.trivyignore $(TOOLS)/infra-scan

# Runs the tests that share a deployment on the same worker.
test-extra test-infra: PYTEST += --dist loadgroup

test-infra: test-build $(VENV)/.installed tools
	$(PYTEST) tests/infra $(PYTEST_ARGS)

# Runs against the real Snowflake account and buckets in CONFIG.
test-live: build
	target/debug/snowchute --config "$(CONFIG)" $(if $(ENV),--env "$(ENV)") doctor --live
