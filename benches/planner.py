"""Success on simulated tasks of two and three steps: bare, with a typed plan, and with a model's.

python benches/planner.py [--trials N] [--jobs N] [--model FILE] [--planner GGUF|NAME|URL] [WAY...]

Every way meets the same tables and tasks, has the same most answers, and is judged once it has
ended. It fails unless the typed plan beats the bare instruction. With --only-plans nothing moves,
and the model's first plan for each task is compared with the task.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BINARY = os.environ.get("TENDON", str(Path(__file__).parents[1] / "target/release/tendon"))
ANSWERS_PER_STEP = 50
WAYS = {
    "bare": "The bare instruction",
    "typed": "A typed plan, checked by rest",
    "checked": "A typed plan, checked by the model",
    "model": "The model's plan, checked by the model",
}


def run(*arguments: object) -> dict[str, Any]:
    command = [BINARY, "--json", "run", "--sim", "--no-record", *map(str, arguments)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    fields: dict[str, Any] = json.loads(done.stdout or "{}")
    # A planner that writes no usable plan has failed the trial. Any other error is ours.
    if "outcome" not in fields or "no usable plan" not in fields.get("error", "no usable plan"):
        raise SystemExit(done.stderr)
    return fields


def typed_plan(instruction: str) -> str:
    """What a person would type on reading the instruction."""
    text = instruction.replace(", then ", "\n")
    text = re.sub(r"(put|move) the (\w+ block) (.+) the (\w+ \w+)", r"\1 \3(\2, \4)", text)
    return re.sub(r"pick up the (\w+ block)", r"pick up(\1)", text)


def trial(way: str, steps: int, seed: int, options: argparse.Namespace) -> dict[str, Any]:
    task = ["--errand", steps, "--seed", seed]
    flags = ["--max-steps", steps * ANSWERS_PER_STEP]
    flags += ["--model", options.model] if options.model else []
    if way in ("checked", "model"):
        flags += ["--planner", options.planner, "--yes", "--planner-threads", options.threads]
        flags += ["--planner-tokens", options.tokens, "--planner-timeout", 3600]
    with tempfile.NamedTemporaryFile("w") as plan:
        if way in ("typed", "checked"):
            plan.write(typed_plan(run(*task, "--dry-run", "--max-steps", 0)["instruction"]))
            plan.flush()
            flags += ["--plan", plan.name]
        return run(*task, *flags)


def measure(way: str, options: argparse.Namespace) -> int:
    start, cells, endings, successes = time.monotonic(), [], Counter[str](), 0
    seeds = range(options.seed, options.seed + options.trials)
    with ThreadPoolExecutor(options.jobs) as pool:
        trials = {n: [pool.submit(trial, way, n, seed, options) for seed in seeds] for n in (2, 3)}
    for steps, finished in trials.items():
        results = [each.result() for each in finished]
        won = sum(result["outcome"] == "success" for result in results)
        parts = sum(result["judged"][0] for result in results)
        cells.append(f"{won} of {len(seeds)} ({parts} of {steps * len(seeds)} steps)")
        endings.update(result["cause"] or result["ended_by"] for result in results)
        successes += won
    del endings["judge"]
    failures = ", ".join(f"{count} {name}" for name, count in endings.most_common())
    seconds = time.monotonic() - start
    print(f"| {WAYS[way]} | {' | '.join(cells)} | {failures} | {seconds:.0f} |", flush=True)
    return successes


def score_plans(options: argparse.Namespace) -> None:
    def telling_words(text: str) -> list[str]:
        plain = ("put", "move", "the", "to", "then")
        return [word for word in re.findall(r"\w+", text) if word not in plain]

    flags = ["--dry-run", "--replans", 0, "--planner", options.planner]
    flags += ["--planner-threads", options.threads, "--planner-tokens", options.tokens]
    seeds = range(options.seed, options.seed + options.trials)
    runs = [run("--errand", steps, "--seed", seed, *flags) for steps in (2, 3) for seed in seeds]
    usable = [(each["instruction"], plan) for each in runs for plan in each["plan"]["plans"]]
    right = sum(telling_words(task) == telling_words(" ".join(plan)) for task, plan in usable)
    print(f"Of {len(runs)} plans, {len(usable)} are usable and {right} are right.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ways", nargs="*", default=["bare", "typed", "model"], help=" ".join(WAYS))
    parser.add_argument("--trials", type=int, default=10, help="for each length of task")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="trials at a time")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--model", help="the policy; by default the demo model")
    parser.add_argument("--planner", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--threads", type=int, default=1, help="the planner's")
    parser.add_argument("--tokens", type=int, default=128, help="the planner's longest answer")
    parser.add_argument("--only-plans", action="store_true")
    options = parser.parse_args()
    if options.only_plans:
        return score_plans(options)
    if not set(options.ways) <= set(WAYS):
        parser.error(f"the ways are {', '.join(WAYS)}")
    if {"checked", "model"} & set(options.ways):
        # Trials that start together must not all download it.
        greeting = ["ask", "Hello", "--sim", "--max-tokens", "1", "--planner-threads", "1"]
        subprocess.run(
            [BINARY, *greeting, "--planner", options.planner], check=True, stdout=subprocess.DEVNULL
        )
    print("| | Two steps | Three steps | Failures ended by | Seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        # Keeps the trials' stop records out of the user's own.
        os.environ["XDG_STATE_HOME"] = folder
        successes = {way: measure(way, options) for way in options.ways}
    if {"bare", "typed"} <= set(successes) and successes["typed"] <= successes["bare"]:
        raise SystemExit("The typed plan did not beat the bare instruction.")


if __name__ == "__main__":
    main()
