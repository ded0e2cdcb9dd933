"""Times the commands as users call them, on a small input and on one ten times as large.

    python benches/commands.py [--seed N]

The machine's limit is the time to read a command's input and to write and sync as many bytes as it
does. Commands that wait for a real arm are in control.py, and the servers in serving.py and
arm_server.py.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TENDON = os.environ.get("TENDON", str(ROOT / "target/release/tendon"))
DEMO = ROOT / "models/demo.gguf"


def commands(scale: int, seed: int) -> Iterator[tuple[str, str]]:
    """Each command, and what it reads. Those without an input to scale come once."""
    endless = f"'wave the hand' --sim --seed {seed} --max-steps {8 * scale}"
    yield f"run {endless} --record run.mcap", ""
    yield f"run {endless} --head query --no-record", ""
    yield f"run {endless} --head flow --no-record", ""
    yield "replay run.mcap --sim --no-record", "run.mcap"
    yield "report run.mcap", "run.mcap"
    yield "report run.mcap --animation run.gif", "run.mcap"
    yield f"model compare {DEMO} {DEMO} --frames run.mcap", "run.mcap"
    yield f"eval --sim --seed {seed} --trials {2 * scale} --out trials", ""
    yield "report trials", "trials"
    yield "dataset import trials --out runs", "trials"
    yield f"dataset record set --sim --seed {2**32 + seed} --episodes {3 * scale}", ""
    for job in ("check set", "label set", "vqa set", f"features set --model {DEMO}"):
        yield f"dataset {job}", "set"
    yield "report set", "set"
    yield "dataset export set --out lerobot", "set"
    yield "dataset import lerobot --out again", "lerobot"
    if scale == 1:
        frame = ROOT / "tests/data/tabletop.jpg"
        yield f"model convert {ROOT / 'models/demo-checkpoint'} --out demo.gguf", ""
        yield "model inspect demo.gguf", ""
        yield f"model ask 'pick up the red block' --image {frame}", ""
        yield f"camera detect {frame} --detector marker", ""
        yield "arm ik 0.3 0 0.1 0 0 0", ""
        yield "park --sim", ""


def files(path: Path) -> list[Path]:
    return [path] if path.is_file() else [each for each in path.rglob("*") if each.is_file()]


def limit(inputs: list[Path], written: int, folder: Path) -> float:
    began = time.perf_counter()
    subprocess.run(["cat", os.devnull, *inputs], stdout=subprocess.DEVNULL, check=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(bytes(max(written, 0)))
        os.fsync(file.fileno())
    return time.perf_counter() - began


def measure(scale: int, seed: int) -> Iterator[tuple[str, float, float, float]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        settings = os.environ | {"XDG_DATA_HOME": name, "XDG_STATE_HOME": name}
        for command, source in commands(scale, seed):
            before = sum(path.stat().st_size for path in files(folder))
            began = time.perf_counter()
            shell = f"exec {TENDON} {command} </dev/null >log 2>&1"
            process = subprocess.Popen(shell, shell=True, cwd=folder, env=settings)
            _, status, used = os.wait4(process.pid, 0)
            took = time.perf_counter() - began
            assert status == 0, f"{command}: {(folder / 'log').read_text()[-500:]}"
            written = sum(path.stat().st_size for path in files(folder)) - before
            least = limit(files(folder / source) if source else [], written, folder)
            yield command, took, took / least, used.ru_maxrss / 1e3


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=500)
    seed = parser.parse_args().seed
    small, large = list(measure(1, seed)), list(measure(10, seed))
    print("seconds  ÷ limit  MB | ten times: seconds  ÷ limit  MB")
    for index, (command, *figures) in enumerate(small):
        both = [figures, *(row[1:] for row in large[index : index + 1])]
        shown = " | ".join("{:6.2f} {:5.0f} {:4.0f}".format(*each) for each in both)
        print(f"{shown:<37}  {command.replace(str(ROOT), '.')}")
