# Each target first installs what it lacks, from Debian or conda-forge, and says what.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: build demo test test-grpcurl test-users lint test-faults test-kernel test-hosts test-hosts-quick
.PHONY: test-kubernetes benchmark-kubernetes package benchmark fuzz soak

need = . deploy/tools.sh; need_debian
to_build := gcc libc6-dev libibumad-dev protobuf-compiler libprotobuf-dev
to_build_verbs := pkg-config libclang1-14 libclang-common-14-dev libibverbs-dev librdmacm-dev
to_simulate := ibsim-utils libumad2sim0 infiniband-diags opensm
to_run_hosts := gcc-12 libelf1 iproute2 infiniband-diags opensm etcd-client
tools := . deploy/tools.sh; need_unpacked etcd etcd-server; need_unpacked promtool prometheus
built := $(or $(CARGO_TARGET_DIR),target)
release := $(built)/release/weft

build:
	@$(need) $(to_build)
	cargo build --locked --release -p weft

demo: build
	@deploy/demo $(release)

test:
	@$(need) $(to_build) $(to_simulate) etcd-client curl python3-grpcio python3-protobuf \
		bsdutils dpkg-dev graphviz protobuf-compiler-grpc
	cargo build --locked --workspace --bins --tests
	@$(tools); cargo test --locked --workspace -- --skip grpcurl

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
	cp Cargo.lock tests/fuzz/
	cargo fmt --manifest-path tests/fuzz/Cargo.toml --check
	cargo clippy --manifest-path tests/fuzz/Cargo.toml --no-default-features -- -D warnings
	shellcheck -x tests/fuzz/run tests/guest/* tests/hosts/run tests/kernel/*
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
	@$(tools); cargo bench --locked --workspace --no-fail-fast --bench routing --bench paths --bench window --bench joins --bench counters --bench load

fuzz:
	@$(need) g++
	@command -v cargo-fuzz > /dev/null || cargo install --locked cargo-fuzz
	tests/fuzz/run

soak: build
	@$(need) $(to_simulate) etcd-client
	@$(tools); WEFT=$(abspath $(release)) cargo test --locked -p weft-tests --test soak
