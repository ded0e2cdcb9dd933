"""What recording and viewing cost the control loop, and how a report's time grows with its run.

    python3 benches/recording.py loop [--pairs 8] [--steps 20]
    python3 benches/recording.py report

Each prints a ratio of two measurements that take turns. `loop` needs real-time rights.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
TENDON = os.environ.get("TENDON", str(ROOT / "target/release/tendon"))
# As the live page does.
POLL_SECONDS = 0.1
USUAL_STEPS = 25
SAFETY_STOP = 3


def start(*args: object) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    command = [TENDON, "--json", *map(str, args)]
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def finish(process: subprocess.Popen[str], script: str = "") -> Any:
    output, errors = process.communicate(script)
    if process.returncode not in (0, SAFETY_STOP):
        raise SystemExit(errors)
    return json.loads(output)


@contextlib.contextmanager
def served_arm(folder: Path) -> Iterator[Any]:
    server = start("sim", "serve", "--link", folder / "arm", "--listen", "127.0.0.1:0")
    assert server.stdout
    try:
        yield json.loads(server.stdout.readline())
    finally:
        server.terminate()
        server.wait()


def watch(address: str, fetched: list[int]) -> None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError):
        while True:
            fetched += [len(opener.open(address + path).read()) for path in ("status", "camera")]
            time.sleep(POLL_SECONDS)


def run_on_port(model: Path, steps: int, is_kept: bool) -> Any:
    with tempfile.TemporaryDirectory() as folder, served_arm(Path(folder)) as arm:
        source = ["--port", arm["link"], "--camera", arm["camera"], "--model", model]
        source += ["--detector", "marker"]
        keeping = ["--record", f"{folder}/run.mcap", "--view"] if is_kept else ["--no-record"]
        run = start("run", arm["task"], *source, "--max-steps", steps, *keeping)
        assert run.stderr
        fetched: list[int] = []
        if is_kept:
            found = next(filter(None, (re.search("page: (.*)", line) for line in run.stderr)))
            threading.Thread(target=watch, args=(found[1], fetched), daemon=True).start()
        try:
            result = finish(run)
        except SystemExit as failure:
            # A busy host can fail the check of the link, which comes before the loop starts.
            if "too slow" not in str(failure):
                raise
            return None
        assert bool(fetched) == is_kept, "the page was not watched"
        return result


def compare(name: str, base: list[float], other: list[float]) -> None:
    for label, values in ("base", base), ("other", other):
        print(f"{name}, {label}: median {statistics.median(values):.4g}, of", end=" ")
        print(*(f"{value:.4g}" for value in values))
    print(f"{name}: ratio of medians {statistics.median(other) / statistics.median(base):.2f}")


def loop(model: Path, pairs: int, steps: int) -> None:
    runs: dict[bool, list[Any]] = {False: [], True: []}
    for pair in range(pairs):
        for is_kept in (False, True) if pair % 2 else (True, False):
            attempts = (run_on_port(model, steps, is_kept) for _ in range(10))
            runs[is_kept].append(next(filter(None, attempts)))
    print("base: neither recorded nor viewed; other: both")
    # A stopped run counts as far as it got: leaving it out would hide the worst.
    for is_kept, label in (False, "base"), (True, "other"):
        print(f"steps, {label}:", *(f"{r['steps']} {r['cause'] or ''}" for r in runs[is_kept]))
    for field in "wakeup_p99_us", "compute_p99_us":
        # A run that stopped before its first tick has no figure.
        compare(field, *([run[field] for run in side if run[field]] for side in runs.values()))


def report(model: Path, pairs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seconds: dict[Path, list[float]] = {}
        for episodes in 1, 10:
            path = Path(folder, f"{episodes}.mcap")
            options = ["--model", model, "--max-steps", USUAL_STEPS, "--record", path]
            # The judge does not know a task with a politeness, so no episode ends in success.
            script = "pick up the blue block please\n" * episodes
            run = finish(start("run", "--sim", "--interactive", *options), script)
            steps = sum(episode["steps"] for episode in run["episodes"])
            print(f"{steps} steps, {path.stat().st_size / 1e6:.1f} MB")
            seconds[path] = []
        for _ in range(pairs):
            for path, times in seconds.items():
                began = time.perf_counter()
                finish(start("report", path))
                times.append(time.perf_counter() - began)
        compare("seconds", *seconds.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["loop", "report"])
    parser.add_argument("--model", type=Path, default=ROOT / "models/demo.gguf")
    parser.add_argument("--pairs", type=int, default=8)
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    if args.what == "loop":
        loop(args.model, args.pairs, args.steps)
    else:
        report(args.model, args.pairs)


if __name__ == "__main__":
    main()
