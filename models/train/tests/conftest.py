from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def sampler():
    path = ROOT / "target/release/tendon-samples"
    assert path.is_file(), "run `cargo build --release -p tendon-samples` first"
    return path
