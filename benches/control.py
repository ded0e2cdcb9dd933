"""The control loop beside cyclictest, and IK beside modern_robotics, each in one run.

Needs real-time rights, Debian's rt-tests, and `make test`'s environment:

    .venv/bin/python benches/control.py loop [--seconds 60]
    .venv/bin/python benches/control.py ik
    .venv/bin/python benches/control.py memory
"""

import argparse
import contextlib
import json
import math
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import modern_robotics
import numpy as np

TENDON = os.environ.get("TENDON", str(Path(__file__).parents[1] / "target/release/tendon"))
HISTOGRAM_US = 20_000


def tendon(*args: str) -> Any:
    return json.loads(subprocess.check_output([TENDON, "--json", *args]))


@contextlib.contextmanager
def inference_on_every_core() -> Iterator[None]:
    command = [TENDON, "eval", "--sim", "--trials", "1000000", "--threads", "1"]
    loads = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in os.sched_getaffinity(0)]
    try:
        yield
        assert all(load.poll() is None for load in loads), "the load ended early"
    finally:
        for load in loads:
            load.kill()
            load.wait()


def loop_beside_cyclictest(seconds: int) -> str:
    # The same period and priority. --laptop leaves CPU idle states alone, as Tendon does.
    options = f"-q -m -p 80 -i 10000 -D {seconds} -h {HISTOGRAM_US} --laptop"
    peer = subprocess.Popen(["cyclictest", *options.split()], stdout=subprocess.PIPE, text=True)
    ours = tendon("bench", "loop", "--seconds", str(seconds))
    report = peer.communicate()[0]
    counts = [int(count) for count in re.findall(r"^\d{6}\s+(\d+)", report, re.MULTILINE)]
    counts += map(int, re.findall(r"Overflows: (\d+)", report))
    theirs = int(np.searchsorted(np.cumsum(counts), 0.99 * sum(counts)))
    assert ours["realtime"], "run with real-time rights"
    return (
        f"wake-up p99 {ours['wakeup_p99_us']:.0f} us, cyclictest {theirs} us, "
        f"ratio {ours['wakeup_p99_us'] / theirs:.2f}; compute p50 {ours['compute_p50_us']:.0f} us, "
        f"p99 {ours['compute_p99_us']:.0f} us; {ours['stops']} stops {ours['causes']}; "
        f"worst wake-up {ours['wakeup_max_us']:.0f} us"
    )


def ik_beside_modern_robotics() -> str:
    with tempfile.TemporaryDirectory() as folder:
        ours = tendon("bench", "ik", "--save-poses", f"{folder}/poses.json")["solve_us"]
        cases = json.loads(Path(folder, "poses.json").read_text())
    axes = np.eye(3)[[2, 1, 1, 0, 1, 0]]
    points = [(0, 0, 0), (0, 0, 0.11065), *((x, 0, 0.36065) for x in (0.04975, 0, 0.29975, 0))]
    screws = np.hstack([axes, np.cross(points, axes)]).T
    home = np.eye(4)
    home[:3, 3] = 0.458325, 0, 0.36065

    # Tolerances far looser than the closed form's error, so the peer stops early.
    start = time.perf_counter()
    solved = [
        modern_robotics.IKinSpace(screws, home, np.array(case["matrix"]), case["near"], 1e-3, 1e-4)[
            1
        ]
        for case in cases
    ]
    theirs = (time.perf_counter() - start) / len(cases) * 1e6
    return f"{ours:.3f} us, peer {theirs:.0f} us ({sum(solved)} solved), ratio {theirs / ours:.0f}"


def memory_over_an_hour() -> str:
    """Resident memory of both processes through a run of over an hour on the simulated clock."""
    command = [TENDON, "run", "--sim", "--think-ms", "180000", "--no-record", "--json"]
    run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert run.stderr is not None
    sizes = []
    for line in run.stderr:
        with contextlib.suppress(OSError, IndexError):
            if "move:" in line:
                children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
                pages = [
                    Path(f"/proc/{pid}/statm").read_text().split()[1]
                    for pid in (run.pid, children[0])
                ]
                sizes.append(
                    [round(int(count) * os.sysconf("SC_PAGE_SIZE") / 1e6, 1) for count in pages]
                )
    minutes = math.floor(json.loads(run.communicate()[0])["steps"] * 3)
    return f"{minutes} simulated minutes; MB for [tendon, policy] at each step: {sizes}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["loop", "ik", "memory"])
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()
    if args.what == "loop":
        print("idle:", loop_beside_cyclictest(args.seconds), flush=True)
        with inference_on_every_core():
            print("loaded:", loop_beside_cyclictest(args.seconds))
    else:
        print(ik_beside_modern_robotics() if args.what == "ik" else memory_over_an_hour())


if __name__ == "__main__":
    main()
