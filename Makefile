# make                   the plugins in build/plugins, and target/release/splan
# make SLURM_TREE=DIR    the same for your own configured Slurm source tree
# make demo | test | bench | soak | lint | clean

PRIVATE_TREE := $(CURDIR)/build/slurm-src
SLURM_TREE ?= $(PRIVATE_TREE)
override SLURM_TREE := $(abspath $(SLURM_TREE))
IS_PRIVATE := $(filter $(PRIVATE_TREE),$(SLURM_TREE))

INSPECT = slurm_headers/inspect-tree.sh '$(SLURM_TREE)'
SLURM_VERSION = $(shell $(INSPECT) version)
# Where the tree's programs were installed. Only the tests, the demo and the benchmarks run them.
SLURM_PREFIX ?= $(if $(IS_PRIVATE),$(CURDIR)/build/slurm,$(shell sed -n 's/^prefix = //p' '$(SLURM_TREE)/Makefile' 2>/dev/null))
BALANCED_PLUGINS ?= $(CURDIR)/build/plugins
export SLURM_TREE SLURM_PREFIX BALANCED_PLUGINS

CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra
INCLUDES = $(addprefix -isystem ,$(shell $(INSPECT) includes))
# Lazy binding lets sshare load a shim that names slurmctld's symbols.
SHIM_FLAGS := -shared -fPIC -Wl,-z,lazy -Wl,--enable-new-dtags '-Wl,-rpath,$$ORIGIN:$$ORIGIN/..'

.PHONY: all plugins faulty-plugins splan slurm build-packages test-packages demo test bench soak lint clean
.NOTPARALLEL:

all: plugins splan

# $(call plugins,FEATURE,FOLDER,RUSTC_OPTIONS). install replaces a file, so a running slurmctld keeps the old one.
define plugins
	$(CARGO) rustc --locked --release --lib --crate-type cdylib --no-default-features --features $(1) \
		--target-dir $(TARGET)/plugin -- $(3)
	mkdir -p $(2)/as-backfill
	install -m 755 $(TARGET)/plugin/release/libslurm_balanced.so $(2)/
	for shim in priority sched; do \
		$(CC) $(CFLAGS) $(WARNINGS) $(INCLUDES) $(SHIM_FLAGS) $(LDFLAGS) -o $(2)/$${shim}_balanced.so \
			c_shim/$${shim}_balanced.c -ldl -lm || exit; \
	done
	install -m 755 $(2)/sched_balanced.so $(2)/as-backfill/sched_backfill.so
endef

plugins: slurm
	$(call plugins,plugin,$(BALANCED_PLUGINS))

# The tests' own build, which can be told to panic or pause, and panics on overflow.
faulty-plugins: slurm
	$(call plugins,fault-injection,$(BALANCED_PLUGINS)-faulty,-C overflow-checks=on)

splan:
	$(CARGO) build --locked --release --bin splan

slurm: $(if $(IS_PRIVATE),build/slurm/.built)
	@$(INSPECT) version >/dev/null

build/slurm/.built: | build-packages
	slurm_headers/prepare-slurm.sh $(PRIVATE_TREE) build/slurm
	touch $@

build-packages:
	@slurm_headers/install-packages.sh build

test-packages:
	@slurm_headers/install-packages.sh test

demo: build-packages plugins
	$(CARGO) run --locked --features cluster --example demo

test: test-packages faulty-plugins plugins
	$(CARGO) test --locked --workspace --features cluster -- $(TESTS)

bench: test-packages plugins
	$(CARGO) bench --locked --features cluster --bench controller -- $(BENCH)

soak: test-packages faulty-plugins plugins
	tests/soak.sh

lint: test-packages slurm
	$(CARGO) fmt --all --check
	$(CARGO) check --locked --no-default-features
	$(CARGO) check --locked --no-default-features --features plugin
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	$(CC) -fsyntax-only $(WARNINGS) -Werror $(INCLUDES) c_shim/*.c

clean:
	rm -rf build $(TARGET)

-include packaging/install.mk
