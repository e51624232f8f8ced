# Each target first installs what it lacks, from Debian or conda-forge, and says what.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: build demo console screenshot test test-console test-etcd test-grpcurl test-users lint test-faults test-kernel test-hosts test-hosts-quick
.PHONY: test-slurm test-kubernetes benchmark-kubernetes package benchmark fuzz soak

need = . deploy/tools.sh; need_debian
to_build := gcc libc6-dev libibumad-dev protobuf-compiler libprotobuf-dev
to_build_verbs := pkg-config libclang1-14 libclang-common-14-dev libibverbs-dev librdmacm-dev
to_simulate := ibsim-utils libumad2sim0 infiniband-diags opensm
to_run_hosts := gcc-12 libelf1 iproute2 infiniband-diags opensm etcd-client
tools := . deploy/tools.sh; need_unpacked etcd etcd-server; need_unpacked promtool prometheus
built := $(or $(CARGO_TARGET_DIR),target)
release := $(built)/release/weft
node := . deploy/tools.sh; need_node_modules
browser := $(node); need_debian chromium fonts-dejavu-core
FABRIC := tree-128
ETCD_SUITE := trixie

build:
	@$(need) $(to_build)
	cargo build --locked --release -p weft

demo: build
	@deploy/demo $(release)

console: build
	@$(node); WEFT=$(abspath $(release)) node console/tools/try.js $(FABRIC)

# The README's picture.
screenshot: build
	@$(browser); WEFT=$(abspath $(release)) node console/tools/screenshots.js tree-32 docs route
	mv docs/route.png docs/console.png

test:
	@$(need) $(to_build) $(to_simulate) etcd-client curl python3-grpcio python3-protobuf \
		bsdutils dpkg-dev graphviz openssl protobuf-compiler-grpc
	cargo build --locked --workspace --bins --tests
	@$(tools); cargo test --locked --workspace -- --skip grpcurl
	@$(MAKE) --no-print-directory test-console

test-console:
	@$(need) $(to_build)
	cargo build --locked --workspace --bins --tests
	@$(tools); $(browser); WEFT=$(abspath $(built))/debug/weft node --test --test-concurrency 1 console/tests/*.test.js

# `make test` has Debian 12's etcd 3.4. This takes that of another release.
test-etcd:
	@$(need) $(to_build) $(to_simulate) curl
	cargo build --locked --workspace --bins --tests
	@. deploy/tools.sh; need_etcd_of $(ETCD_SUITE); etcd --version | head -n 1; \
		cargo test --locked --workspace --test store --test backup

# Apart, since Debian has no grpcurl, and `make test` must not need conda.
test-grpcurl:
	@$(need) $(to_build)
	cargo build --locked --workspace --bins --tests
	@. deploy/tools.sh; need_conda grpcurl grpcurl; cargo test --locked --workspace --test api grpcurl

# Apart, since it calls as other users, and so needs root.
test-users:
	@$(need) $(to_build) curl
	cargo build --locked --workspace --bins --tests
	cargo test --locked --workspace --test api -- --ignored local::

lint:
	@$(need) $(to_build) $(to_build_verbs) clang-format
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	@. deploy/tools.sh; need_conda buf buf; buf lint proto
	deploy/lint
	@$(node); console/lint
	cp Cargo.lock tests/fuzz/
	cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
	cargo clippy --manifest-path tests/fuzz/Cargo.toml --no-default-features -- -D warnings
	shellcheck -x console/lint tests/fuzz/run tests/guest/* tests/hosts/run tests/kernel/* tests/slurm/run
	clang-format --dry-run --Werror tests/hosts/adapter/*.[ch]
	@. deploy/tools.sh; need_conda ruff ruff; need_conda mypy mypy; cd services/api/examples; set -x; \
		ruff check --no-cache --line-length 110; ruff format --no-cache --check --line-length 110; \
		mypy --cache-dir /dev/null --strict --ignore-missing-imports .

test-faults:
	@$(need) $(to_build)
	WEFT_FAULT_SEEDS=0..10000 cargo test --locked --release --workspace --test faults every_promise
	cargo test --locked --release --workspace --lib model_check -- --ignored

test-kernel:
	@$(need) $(to_build) $(to_build_verbs) ibverbs-providers iproute2
	tests/kernel/run

# SCENARIOS narrows it, as in `make test-hosts SCENARIOS=handover`.
test-hosts:
	@$(need) $(to_build) $(to_run_hosts)
	cargo build --locked --release --workspace --bins
	tests/hosts/run $(built)/release $(SCENARIOS)

# On the build that `make test` makes.
test-hosts-quick:
	@$(need) $(to_build) $(to_run_hosts)
	cargo build --locked --workspace --bins --tests
	tests/hosts/run $(built)/debug --quick

test-slurm: build
	tests/slurm/run $(release)

test-kubernetes: build
	tests/kubernetes/run $(release)

benchmark-kubernetes: build
	tests/kubernetes/run $(release) benchmark

package: build
	@$(need) dpkg-dev
	deploy/debian/build $(release) target/package

benchmark: build
	@$(need) $(to_simulate) etcd-client
	cargo run --locked --release -p weft-benchmark -- compare
	cargo run --locked --release -p weft-benchmark -- lanes
	cargo run --locked --release -p weft-benchmark -- repairs
	@$(tools); cargo run --locked --release -p weft-benchmark -- failover
	cargo run --locked --release -p weft-benchmark -- scale
	@$(browser); WEFT=$(abspath $(release)) node console/tools/benchmark.js
	@$(tools); cargo bench --locked --workspace --no-fail-fast --bench routing --bench paths --bench window --bench joins --bench counters --bench tenants --bench load

fuzz:
	@$(need) g++
	@command -v cargo-fuzz > /dev/null || cargo install --locked cargo-fuzz
	tests/fuzz/run

soak: build
	@$(need) $(to_simulate) etcd-client
	@$(tools); WEFT=$(abspath $(release)) cargo test --locked -p weft-tests --test soak
