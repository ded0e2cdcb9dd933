"""What the model's reference tests share."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]
DEMO_CHECKPOINT = ROOT / "models/demo-checkpoint"


def shared(name: str) -> Path:
    """Other people's data, which lies beside the repository and not in it."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        if os.environ.get("TENDON_REQUIRE_SHARED") == "1":
            pytest.fail(f"{path} is missing")
        pytest.skip(f"{path} is missing")
    return path


def bridge_frames() -> list[Path]:
    frames = sorted(shared("bridge/frames").glob("ep*"))
    assert len(frames) == 8
    return frames


def tendon(*arguments: object) -> Any:
    """Runs the program, which must succeed, and returns its JSON."""
    command = [str(ROOT / "target/release/tendon"), "--json", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
