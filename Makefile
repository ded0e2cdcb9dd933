# A Jetson gets the CUDA build. Elsewhere, ask for it with FEATURES=cuda.
FEATURES ?= $(if $(wildcard /etc/nv_tegra_release),cuda)
CARGO_FLAGS = --release --locked --features "$(FEATURES)"
TENDON = target/release/tendon
PYTHON = .venv/bin/python
# For retraining the demo model.
EPISODES = 20000
STEPS = 21000
WORDED_EPISODES = 10000
FLOW_STEPS = 9000
PLAIN_EPISODES = 2000
WORD_STEPS = 400
QUERY_STEPS = 12000
TRIALS = 100
DEMO = out/demo
MODELS = models
TRAIN = PYTHONPATH=models/train $(PYTHON) -m tendon_train
export PATH := $(PATH):/usr/local/cuda/bin

.PHONY: build demo check test lint lint-python lint-rust deb retrain build-tools test-tools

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
	$(PYTHON) -m pytest -m "not alone" -n $(shell nproc) --maxprocesses 2 --dist worksteal --max-worker-restart 0
	$(PYTHON) -m pytest -m alone

lint: lint-python lint-rust

lint-python: .venv/installed
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy

lint-rust: build-tools
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --locked -- -D warnings
	cargo clippy $(CARGO_FLAGS) --workspace --all-targets -- -D warnings

deb: build
	@packaging/need dpkg-dev
	packaging/build-deb

# Each stage goes on where it was. Delete out/demo-* to start afresh.
retrain: $(DEMO)-checkpoint
	cp $</* $(MODELS)/demo-checkpoint
	$(TENDON) model convert $(MODELS)/demo-checkpoint --out $(MODELS)/demo.gguf --quant Q8_0
	cargo build $(CARGO_FLAGS)
	$(TENDON) eval --sim --trials $(TRIALS) --model $(MODELS)/demo.gguf --against query --against flow --no-record

$(DEMO)-backbone: | build .venv/installed
	$(TENDON) dataset record $(DEMO)-data --sim --episodes $(EPISODES) --vary --pictures 4
	$(TENDON) dataset label $(DEMO)-data
	$(TRAIN) $(DEMO)-data --out $@ --steps $(STEPS)

$(DEMO)-flow: $(DEMO)-backbone
	$(TENDON) model convert $< --out $<.gguf --quant Q8_0
	$(TENDON) dataset record $(DEMO)-words --sim --episodes $(WORDED_EPISODES) --reword --vary --pictures 5 --seed 4295067296
	$(TENDON) dataset label $(DEMO)-words --scale-of $<.gguf
	$(TENDON) dataset vqa $(DEMO)-words --per-kind 1
	$(TRAIN) $(DEMO)-words --base $< --head flow --out $@ --steps $(FLOW_STEPS) --questions 0.03

$(DEMO)-steady: $(DEMO)-flow
	$(TENDON) dataset record $(DEMO)-plain --sim --episodes $(PLAIN_EPISODES) --pictures 1 --seed 4295267296
	$(TENDON) dataset label $(DEMO)-plain --scale-of $(DEMO)-backbone.gguf
	$(TRAIN) $(DEMO)-words $(DEMO)-plain --base $< --rare-words --out $@ --steps $(WORD_STEPS)

$(DEMO)-checkpoint: $(DEMO)-steady
	$(TENDON) model convert $< --out $<.gguf --quant Q8_0
	$(TENDON) dataset features $(DEMO)-words --model $<.gguf
	$(TRAIN) $(DEMO)-words --base $< --head query --out $@ --steps $(QUERY_STEPS) --batch 64

build-tools:
	@packaging/need cmake g++ libclang-dev
	@# llama.cpp is configured once, so cargo does not notice when its options change.
	@cmp -s .cargo/config.toml target/config.toml || { cargo clean --release -p llama-cpp-sys-2 \
		&& install -Dm644 .cargo/config.toml target/config.toml; }

test-tools: build-tools
	@packaging/need python3-venv chromium ffmpeg openssl procps

.venv/installed: tests/requirements.txt tests/requirements-alone.txt models/train/requirements.txt python/pyproject.toml | test-tools
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet uv==0.14.0
	$(PYTHON) -m uv pip install --quiet -r tests/requirements.txt
	$(PYTHON) -m uv pip install --quiet --no-deps -r tests/requirements-alone.txt -e python
	touch $@
