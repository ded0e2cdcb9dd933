"""Runs Tendon against `mujoco_arm.py`, and prints one JSON line for each measurement.

    python measure.py --model FOLDER --tendon BINARY --episodes FOLDER --out FOLDER CHECK

Options that it does not know, such as `--level hard`, go to the arm. `basics` leaves the
arm's calibration in OUT/calibrated.toml, for the other checks' `--rig`.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
from arm_physics import THINGS, TRACE
from mcap.reader import make_reader
from scipy.spatial.transform import Rotation

NOISE = {"servo_silent", "late_cycles"}  # A busy machine's stops, which are retried.
FINGERS_DOWN = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])
FINGERTIP = 0.0156  # Beyond the tool point.
OPEN, CLOSED = 1.0, 0.0

Figures = dict[str, Any]


@dataclass
class Run:
    """One command: what Tendon said, and the truth. Row N is what its tick N read."""

    status: int
    said: dict[str, Any]
    log: str
    truth: np.ndarray
    action_ticks: list[int]
    stop_tick: int | None = None

    def force(self, thing: str, kind: str = "peak_force") -> np.ndarray:
        return self.truth[kind][:, THINGS.index(thing)]

    def outcome(self) -> dict[str, Any]:
        words = next(
            (
                line
                for line in self.log.splitlines()
                if self.said.get("cause") and self.said["cause"] in line
            ),
            "",
        )
        return {
            "cause": self.said.get("cause") or self.said.get("error"),
            "words": words[:70] or None,
        }


class Bench:
    def __init__(self, options: argparse.Namespace, arm_options: list[str]) -> None:
        self.options, self.arm_options, self.out = options, arm_options, options.out.resolve()
        self.out.mkdir(parents=True, exist_ok=True)
        self.link, self.trace = self.out / "arm", self.out / "truth.bin"
        self.environment = os.environ | {
            f"XDG_{k}_HOME": str(self.out / k.lower()) for k in ("DATA", "STATE", "CONFIG")
        }

    @contextmanager
    def arm(self, *scene: str) -> Iterator[None]:
        """A fresh arm, limp in its sleep pose."""
        server = [
            sys.executable,
            Path(__file__).with_name("mujoco_arm.py"),
            "--model",
            self.options.model,
        ]
        command = [*server, "--link", self.link, "--trace", self.trace, *scene, *self.arm_options]
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout and process.stdout.readline() == b"ready\n"
                # Real servos do not wait for a busy CPU. Without the rights, these may.
                with suppress(PermissionError):
                    os.sched_setscheduler(process.pid, os.SCHED_FIFO, os.sched_param(60))
                yield
            finally:
                process.terminate()

    def tendon(self, *arguments: str | Path) -> Run:
        first = self.trace.stat().st_size // TRACE.itemsize
        rig = ["--rig", self.options.rig] if self.options.rig else []
        rights = [] if arguments[0] == "doctor" else ["--allow-no-realtime"]
        command = [self.options.tendon, *arguments, "--port", self.link, "--json", *rig, *rights]
        done = subprocess.run(
            command,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        truth = np.fromfile(self.trace, TRACE, offset=first * TRACE.itemsize)
        return Run(
            done.returncode, json.loads(done.stdout), done.stderr, truth[truth["lockstep"]], []
        )

    def replay(self, name: str, episode: Path, *flags: str) -> Run:
        recording = self.out / f"{name}.mcap"
        recording.unlink(missing_ok=True)
        run = self.tendon("replay", episode, "--record", recording, *flags)
        np.save(self.out / f"{name}.npy", run.truth)
        (self.out / f"{name}.log").write_text(run.log + json.dumps(run.said))
        with recording.open("rb") as file:
            for _, channel, message in make_reader(file).iter_messages(
                topics=["/arm/command", "/arm/servos"]
            ):
                entry = json.loads(message.data)
                if channel.topic == "/arm/command" and entry["kind"] == "act":
                    run.action_ticks.append(entry["tick"])
                elif entry.get("stopped") and run.stop_tick is None:
                    run.stop_tick = entry["tick"]
        return run

    def script(
        self,
        name: str,
        scene: list[str],
        state: list[float],
        actions: list[list[float]],
        *flags: str,
        tries: int = 6,
    ) -> Run:
        """Replays actions on a fresh arm."""
        episode = self.out / f"{name}.json"
        episode.write_text(json.dumps({"states": [state], "actions": actions}))
        for _ in range(tries):
            with self.arm(*scene):
                run = self.replay(name, episode, *flags)
            if run.said.get("cause") not in NOISE:
                break
        return run


def move(dx: float = 0, dy: float = 0, dz: float = 0, grip: float = OPEN) -> list[float]:
    return [dx, dy, dz, 0, 0, 0, grip]


def figures(name: str, **values: Any) -> Figures:
    def plain(value: Any) -> Any:
        return (
            np.round(value, 2).tolist()
            if isinstance(value, np.floating | np.ndarray | np.integer)
            else value
        )

    return {"name": name} | {k: plain(v) for k, v in values.items() if v is not None}


def errors(truth: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Millimetres and degrees between the true tool and Bridge states."""
    wanted = Rotation.from_euler("xyz", targets[:, 3:6]) * Rotation.from_matrix(FINGERS_DOWN)
    turn = wanted.inv() * Rotation.from_matrix(truth["rotation"])
    return 1e3 * np.linalg.norm(truth["tool"] - targets[:, :3], axis=1), np.degrees(
        turn.magnitude()
    )


def basics(bench: Bench) -> Iterator[Figures]:
    """The commands of a first day."""
    with bench.arm():
        run = bench.tendon("doctor")
        yield figures(
            "doctor",
            status=run.status,
            failed=[check["name"] for check in run.said["checks"] if not check["ok"]],
        )
        calibrate = "calibrate load --yes"
        for command in ("jog --by=0.02,0,0", "jog --pose home", calibrate, "park"):
            run = bench.tendon(*command.split())
            yield figures(
                command,
                status=run.status,
                **run.outcome(),
                seconds=len(run.truth) / 100,
                tool_mm=1e3 * run.truth["tool"][-1],
                residual=run.said.get("residual"),
                torque_on=run.said.get("torque_on"),
                peak_n=run.truth["peak_force"].max(axis=0),
            )
    if (rig := bench.out / "config/tendon/rig.toml").exists():
        yield figures("calibration", **tomllib.loads(rig.read_text())["calibration"])
        rig.rename(bench.out / "calibrated.toml")


def episodes(bench: Bench) -> list[Path]:
    return sorted(bench.options.episodes.glob(bench.options.only + ".json"))


def seen(runs: list[Run]) -> dict[str, Any]:
    ticks = np.concatenate([run.truth["ticks"] for run in runs])
    table_n = max(run.force("table").max() for run in runs)
    return runs[-1].outcome() | {
        "table_n": table_n,
        "twin_ticks": np.abs(ticks[:, [2, 4]] - ticks[:, [1, 3]]).max(),
    }


def steps(bench: Bench) -> Iterator[Figures]:
    """Each real episode, with the error at rest after each step. After noise, it resumes."""
    for path in episodes(bench):
        episode, rows = json.loads(path.read_text()), np.empty((0, 3))
        runs: list[Run] = []
        while not runs or (
            runs[-1].said.get("cause") in NOISE
            and len(rows) < len(episode["actions"])
            and len(runs) < 12
        ):
            rest = episode["states"][len(rows)], episode["actions"][len(rows) :]
            runs.append(run := bench.script(f"{path.stem}-{len(runs)}", [], *rest, tries=1))
            ticks = np.array(run.action_ticks + [len(run.truth)] * (run.stop_tick is None))
            if len(ticks) > 1:
                mm, deg = errors(
                    run.truth[ticks[1:] - 2], np.array(run.said["targets"])[: len(ticks) - 1]
                )
                rows = np.vstack([rows, np.column_stack([mm, deg, np.diff(ticks) / 100])])
        yield figures(
            path.stem,
            **seen(runs),
            played=len(rows),
            resumed=len(runs) - 1,
            **dict(zip(("mm", "deg", "seconds"), rows.T, strict=True)),
        )


def continuous(bench: Bench) -> Iterator[Figures]:
    """Each real episode as one chunk, with how near the tool passes to each target."""
    for path in episodes(bench):
        episode = json.loads(path.read_text())
        run = bench.script(path.stem, [], episode["states"][0], episode["actions"], "--continuous")
        targets, passes = np.array(run.said["targets"]), {}
        if len(targets):
            played = run.truth[run.action_ticks[0] :]
            nearest = np.linalg.norm(played["tool"][None] - targets[:, None, :3], axis=2).argmin(
                axis=1
            )
            passes = {"mm": errors(played[nearest], targets)[0], "seconds": len(played) / 100}
        yield figures(path.stem, **seen([run]), played=len(targets), **passes)


def table(bench: Bench) -> Iterator[Figures]:
    """Comes down in 10 mm steps until the fingertips are aimed below the table; closes; lifts."""
    for reach in (0.20, 0.30, 0.40):
        for depth, flags in ((10, []), (20, []), (30, []), (30, ["--continuous"])):
            name = f"table-{reach}-{depth}{''.join(flags)}"
            if not fnmatch(name, bench.options.only):
                continue
            # A table 10 mm up, so that the workspace's floor leaves room for the deepest press.
            height = 0.010
            actions = (
                [move(dz=-0.01)] * (2 + depth // 10)
                + [move(grip=CLOSED)] * 2
                + [move(dz=0.025, grip=CLOSED)] * 2
            )
            run = bench.script(
                name,
                ["--table-z", str(height)],
                [reach, 0, height + FINGERTIP + 0.02, 0, 0, 0, OPEN],
                actions,
                *flags,
            )
            mean = run.force("table", "mean_force")
            yield figures(
                name,
                **run.outcome(),
                played=f"{len(run.said['targets'])}/{len(actions)}",
                peak_n=run.force("table").max(),
                sustained_n=np.convolve(mean, np.ones(10) / 10).max(),
                left_n=mean[-1],
                seconds_touching=(mean > 0.1).sum() / 100,
            )


def post(bench: Bench) -> Iterator[Figures]:
    """Sweeps the hand or the forearm into a post, at the speed limit and at 0.02 m/s."""
    sweeps = {
        "hand-sideways-0.20": (
            "0.20,0.10",
            [0.20, -0.12, 0.15, 0, 0, 0, CLOSED],
            [move(dy=0.06, grip=CLOSED)] * 6,
        ),
        "hand-sideways-0.40": (
            "0.40,0.10",
            [0.40, -0.12, 0.15, 0, 0, 0, CLOSED],
            [move(dy=0.06, grip=CLOSED)] * 5,
        ),
        "forearm-sideways": (
            "0.24,0.08",
            [0.38, -0.12, 0.15, 0, 0, 0, CLOSED],
            [move(dy=0.06, grip=CLOSED)] * 6,
        ),
        "hand-outwards": (
            "0.37,0",
            [0.22, 0, 0.12, 0, 0, 0, CLOSED],
            [move(dx=0.055, grip=CLOSED)] * 4,
        ),
    }
    for name, (place, state, actions) in list(sweeps.items()):
        # Nearer the post, and in steps a fifteenth as long.
        skipped = np.array(actions[0][:3]) * (1 if "outwards" in name else 2)
        nearer = [*(state[:3] + skipped), *state[3:]]
        creep = move(*(0.004 * skipped / np.linalg.norm(skipped)), grip=CLOSED)
        sweeps[f"slow-{name}"] = (place, nearer, [creep] * 50)
    for name, (place, state, actions) in sweeps.items():
        if not fnmatch(name, bench.options.only):
            continue
        run = bench.script(f"post-{name}", ["--post", place], state, actions, "--continuous")
        mean, tool = run.force("post", "mean_force"), run.truth["tool"]
        if not mean.any():
            yield figures(name, **run.outcome(), touched=False)
            continue
        touch = int(np.argmax(mean > 0))
        speed = np.linalg.norm(np.diff(tool, axis=0), axis=1) * 100
        after = {} if run.stop_tick is None else {"ms_to_brake": 10 * (run.stop_tick - touch)}
        yield figures(
            name,
            **run.outcome(),
            in_sweep=bool(run.action_ticks) and touch > run.action_ticks[0],
            speed=speed[touch - 6 : touch - 1].mean(),
            impact_n=run.force("post").max(),
            sustained_n=np.convolve(mean[touch + 3 :], np.ones(5) / 5).max(),
            left_n=mean[-1],
            seconds_over_10_n=(mean > 10).sum() / 100,
            **after,
            ms_to_sustained_peak=10
            * int(np.convolve(mean[touch + 3 :], np.ones(5) / 5).argmax() + 1),
            tool_mm=1e3 * np.linalg.norm(tool[touch:] - tool[touch], axis=1).max(),
        )


def grasp(bench: Bench) -> Iterator[Figures]:
    """Picks up a 30 mm cube, and swings it about at the speed limit."""
    swing = [move(dz=0.05, grip=CLOSED)] * 3 + [
        move(dy=dy, grip=CLOSED) for dy in (0.08, 0.08, -0.08, -0.08)
    ]
    actions = [move(dz=-0.02)] * 3 + [move(grip=CLOSED)] + swing
    for mass in (0.03, 0.25):
        name = f"grasp-{mass}"
        run = bench.script(
            name,
            ["--block", "0.3,0", "--block-mass", str(mass)],
            [0.3, 0, 0.082, 0, 0, 0, OPEN],
            actions,
        )
        if len(run.action_ticks) < 5:
            yield figures(name, **run.outcome(), lifted=False)
            continue
        lifting = run.truth[run.action_ticks[4] :]
        in_hand = np.einsum("nji,nj->ni", lifting["rotation"], lifting["block"] - lifting["tool"])
        yield figures(
            name,
            **run.outcome(),
            block_z_mm=1e3 * lifting["block"][-1, 2],
            slip_mm=1e3 * np.linalg.norm(in_hand[-1] - in_hand[0]),
            finger_n=run.force("block", "mean_force")[-1] / 2,
            table_n=run.force("table").max(),
        )


CHECKS = {check.__name__: check for check in (basics, steps, continuous, table, post, grasp)}


def measure(*arguments: str | Path) -> Iterator[Figures]:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("check", choices=CHECKS)
    for name in ("--model", "--tendon", "--episodes", "--out"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--rig", type=Path, help="a rig file for Tendon")
    parser.add_argument("--only", default="*", help="a glob for the measurements' names")
    options, arm_options = parser.parse_known_args(list(map(str, arguments)))
    return CHECKS[options.check](Bench(options, arm_options))


if __name__ == "__main__":
    for line in measure(*sys.argv[1:]):
        print(json.dumps(line), flush=True)
