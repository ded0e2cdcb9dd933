"""Packs out/tendon-gpu-kit.tar.xz, for a GPU machine that has no Rust and no network.

    .venv/bin/python packaging/gpu_kit/pack.py FILES

FILES is a folder with openvla-7b's JSON files.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/reference"))

import random_checkpoint  # noqa: E402

MOST_BYTES = 40_000_000
BACKENDS = ("cpu", "cuda", "rpc")


def build() -> Path:
    """For any x86-64 CPU with AVX2. It has no stand-in of its own, so a rehearsal loads one."""
    settings = {"RUSTFLAGS": "-C target-cpu=x86-64-v3", "GGML_RPC": "OFF"}
    command = ["cargo", "build", "--release", "--locked", "--target-dir", "target/kit"]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    return ROOT / "target/kit/release/tendon"


def llama_source() -> Path:
    listed = subprocess.check_output(["cargo", "metadata", "--format-version=1"], cwd=ROOT)
    packages = {package["name"]: package for package in json.loads(listed)["packages"]}
    return Path(packages["llama-cpp-sys-2"]["manifest_path"]).parent / "llama.cpp"


def other_backends(folder: str, names: list[str]) -> list[str]:
    others = (path for path in Path(folder).glob("ggml-*") if path.is_dir())
    return [path.name for path in others if path.name.removeprefix("ggml-") not in BACKENDS]


def main(files: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (kit := Path(folder, "tendon-gpu-kit")).mkdir()
        subprocess.run(["strip", "-o", kit / "tendon", build()], check=True)
        shutil.copytree(llama_source() / "ggml", kit / "ggml", ignore=other_backends)
        shutil.copy(llama_source() / "LICENSE", kit / "ggml")
        shutil.copy(Path(__file__).with_name("run.py"), kit)
        for size in ("full", "small"):
            shapes = random_checkpoint.write_all_but_weights(files, kit / size, size == "small")
            (kit / size / "shapes.json").write_text(json.dumps(shapes))
        (ROOT / "out").mkdir(exist_ok=True)
        with tarfile.open(archive := ROOT / "out/tendon-gpu-kit.tar.xz", "w:xz") as tar:
            tar.add(kit, kit.name)
    print(f"Wrote {archive}: {archive.stat().st_size / 1e6:.1f} MB")
    sys.exit(archive.stat().st_size > MOST_BYTES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path)
    main(parser.parse_args().files)
