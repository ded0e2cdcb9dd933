# A Jetson gets the CUDA build. Elsewhere, ask for it with FEATURES=cuda.
FEATURES ?= $(if $(wildcard /etc/nv_tegra_release),cuda)
CARGO_FLAGS = --release --locked --features "$(FEATURES)"
TENDON = target/release/tendon
PYTHON = .venv/bin/python
# For retraining the demo model.
EPISODES = 20000
STEPS = 21000
export PATH := $(PATH):/usr/local/cuda/bin

.PHONY: build demo check test lint deb retrain build-tools test-tools

build: build-tools
	cargo build $(CARGO_FLAGS)

demo: build
	$(TENDON) run --sim --animation out/demo.gif

check: build-tools
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --workspace --all-targets -- -D warnings
	cargo test $(CARGO_FLAGS) --workspace

test: test-tools .venv/installed
	cargo build $(CARGO_FLAGS) --workspace --all-targets
	cargo test $(CARGO_FLAGS) --workspace
	$(PYTHON) -m pytest

lint: build-tools .venv/installed
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --locked -- -D warnings
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	cargo clippy $(CARGO_FLAGS) --workspace --all-targets -- -D warnings

deb: build
	@packaging/need dpkg-dev
	packaging/build-deb

# Each stage goes on where it was. Delete out/demo-* to start afresh.
retrain: build .venv/installed
	$(TENDON) dataset record out/demo-data --sim --episodes $(EPISODES) --vary --pictures 4
	$(TENDON) dataset label out/demo-data
	rm -rf out/demo-checkpoint
	PYTHONPATH=models/train $(PYTHON) -m tendon_train out/demo-data --out out/demo-checkpoint --steps $(STEPS)
	cp out/demo-checkpoint/* models/demo-checkpoint
	$(TENDON) model convert models/demo-checkpoint --out models/demo.gguf --quant Q8_0
	cargo build $(CARGO_FLAGS)
	$(TENDON) eval --sim --trials 100
	$(TENDON) eval --sim --trials 100 --vary

build-tools:
	@packaging/need cmake g++ libclang-dev
	@# llama.cpp is configured once, so cargo does not notice when its options change.
	@cmp -s .cargo/config.toml target/config.toml || { cargo clean --release -p llama-cpp-sys-2 \
		&& install -Dm644 .cargo/config.toml target/config.toml; }

test-tools: build-tools
	@packaging/need python3-venv chromium ffmpeg openssl procps

.venv/installed: tests/requirements.txt tests/requirements-alone.txt models/train/requirements.txt python/pyproject.toml | test-tools
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --no-compile -r tests/requirements.txt
	$(PYTHON) -m pip install --quiet --no-compile --no-deps -r tests/requirements-alone.txt -e python
	touch $@
