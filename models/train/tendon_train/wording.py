"""Emma-X's prompt and answer, as text."""

import math
from collections.abc import Sequence

# Lines of an answer, counted from 0.
THOUGHT_LINES = (0, 1)
PLAN_LINES = (3, 6)

_DIRECTIONS = (
    ("move backward", "move forward"),
    ("move right", "move left"),
    ("move downward", "move upward"),
    ("roll downward", "roll upward"),
    ("pitch downward", "pitch upward"),
    ("yaw clockwise", "yaw counterclockwise"),
)


def prompt(instruction: str, gripper: Sequence[int]) -> str:
    return (
        "In: What action should the robot take to achieve the instruction\n"
        f"INSTRUCTION: \n{instruction}\nCURRENT GRIPPER: [{gripper[0]}, {gripper[1]}]\nOut:"
    )


def movement(metres_to_go: Sequence[float], angles: Sequence[float], gripper_open: bool) -> str:
    amounts = [1000 * metres for metres in metres_to_go] + [math.degrees(a) for a in angles]
    clauses = [
        f"{positive if amount > 0 else negative} {abs(round(amount))} steps; "
        for amount, (negative, positive) in zip(amounts, _DIRECTIONS, strict=True)
    ]
    return "".join(clauses) + ("open gripper;" if gripper_open else "close gripper;")


def answer(thought: Sequence[str], next_gripper: Sequence[int], plan: str) -> str:
    """Everything before the action tokens. The tokenizer supplies the leading space."""
    reasoning, subtask = thought
    return (
        f"REASONING: {reasoning}\nSUBTASK: {subtask}\n\n"
        f"NEXT GRIPPER: [{next_gripper[0]}, {next_gripper[1]}]\n\nMOVEMENT:\n{plan}\n\nPOLICIES:\n"
    )
