"""Reads what `tendon dataset label` and `vqa` wrote. Nothing is labelled or worded here."""

import json
import re
import sys
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import chunks
from .files import Refusal

_VERSION = 1
ACTION_BINS = 256
INSTRUCTION = re.compile("(?<=\nINSTRUCTION: \n).*")

Fields = dict[str, Any]


@dataclass(slots=True)
class Example:
    pictures: str
    offset: int
    length: int
    prompt: str
    answer: str
    # Counted from the first action token. A question has none.
    action: list[int] = field(default_factory=list)
    # The answer of the episode's example before this one.
    earlier_answer: str = ""
    # Of simulated frames, as JSON, which takes a fifth of the memory.
    truth: str = ""
    step: int = 0
    # Its subtask, if that is its episode's first approach, which the subtask alone describes.
    approach: str = ""
    gripper: tuple[int, int] = (0, 0)
    # Scaled, for a head. A question has none.
    chunk: NDArray[np.float32] | None = None
    # What it teaches: all of its answer, the part after a dictated subtask, or only the form.
    lesson: Literal["all", "plan", "form"] = "all"


@dataclass
class Corpus:
    demonstrations: list[Example] = field(default_factory=list)
    questions: list[Example] = field(default_factory=list)
    statistics: Fields = field(default_factory=dict)
    object_names: set[str] = field(default_factory=set)
    # Of the demonstrations, those that the simulator drew.
    simulated: int = 0
    # What a head that ignored its input would do best to give.
    usual_chunk: NDArray[np.float32] | None = None

    def gripper_point(self) -> str:
        """What most prompts' pixels mark: labelling finds the marker in simulated pictures."""
        return "marker" if 2 * self.simulated > len(self.demonstrations) else "fingertips"

    def lower_instructions(self) -> None:
        """As Tendon asks a model whose card says `lower_case`."""
        for example in self.demonstrations + self.questions:
            example.prompt = INSTRUCTION.sub(lambda words: words[0].lower(), example.prompt)

    def checksum(self) -> int:
        total = 0
        for example in self.demonstrations + self.questions:
            taught = example.offset, example.length, example.prompt, example.answer, example.action
            total = zlib.crc32(repr(taught).encode(), total)
        return total


def read(datasets: list[Path], *, reasoning: bool, questions: bool) -> Corpus:
    corpus = Corpus()
    for dataset in datasets:
        if not (dataset / "dataset.json").is_file():
            raise Refusal(f"{dataset} is not a dataset; see `tendon dataset --help`")
        before = len(corpus.demonstrations)
        for episode in sorted((dataset / "episodes").glob("[!.]*")):
            try:
                _add_episode(corpus, episode, reasoning, questions)
            except (OSError, ValueError, LookupError, TypeError) as cause:
                print(f"Skipped {episode.name!r}: {cause!r}", file=sys.stderr)
        if len(corpus.demonstrations) == before:
            raise Refusal(f"{dataset} has no samples; run `tendon dataset label {dataset}`")
    if questions and not corpus.questions:
        raise Refusal("the datasets have no questions; run `tendon dataset vqa` on them")
    some = corpus.demonstrations[:: 1 + len(corpus.demonstrations) // 2000]
    corpus.usual_chunk = np.median([e.chunk for e in some if e.chunk is not None], axis=0)
    return corpus


def _load(path: Path) -> Fields:
    fields = json.loads(path.read_bytes())
    if fields["version"] != _VERSION:
        raise Refusal(f"{path} is version {fields['version']}; use the trainer of that Tendon")
    return fields


def _add_episode(corpus: Corpus, folder: Path, reasoning: bool, questions: bool) -> None:
    if not (folder / "labels.json").exists():
        raise ValueError("it has no labels; run `tendon dataset label`")
    labels, pictures = _load(folder / "labels.json"), folder / "pictures"
    episode = (folder / "episode.json").read_bytes()
    if labels["file_checksum"] != zlib.crc32(episode):
        raise ValueError("it has changed since it was labelled; run `tendon dataset label`")
    corpus.statistics = corpus.statistics or labels["statistics"]
    if labels["statistics"] != corpus.statistics:
        raise Refusal(
            f"{folder} has another scale of actions than the episodes before it; "
            "label every dataset again with the same `--scale-of`, and remove what that skips"
        )
    path, examples = str(pictures), list[Example]()
    fields = {"truth": {}} | json.loads(episode)
    for at, step in enumerate(labels["steps"]):
        if sample := step.get("sample"):
            offset, length = sample["picture"]
            prompt = sample["prompt"] if reasoning else labels["openvla_prompt"]
            answer = sample["answer"] if reasoning else ""
            earlier = examples[-1].answer if examples else answer
            truth = json.dumps(sample["truth"] | {"chunk": []}) if "truth" in sample else ""
            corpus.object_names.update(sample.get("truth", {}).get("objects", ()))
            example = Example(path, offset, length, prompt, answer, step["action_tokens"], earlier)
            example.truth, example.step = truth, at
            example.gripper = tuple(labels["gripper_pixels"][at])
            example.chunk = chunks.scaled(chunks.chunk_at(fields, at), corpus.statistics)
            subtask = next(s["subtask"] for s in labels["segments"][::-1] if s["start"] <= at)
            if subtask == labels["segments"][0]["subtask"] and example.chunk[0, 6] > 0:
                example.approach = " ".join(subtask.split())
            examples.append(example)
    if examples and examples[-1].offset + examples[-1].length > pictures.stat().st_size:
        raise ValueError("its pictures are cut off")
    if questions and (folder / "questions.json").exists():
        corpus.questions += [
            Example(path, pair["picture"][0], pair["picture"][1], pair["prompt"], pair["reply"])
            for pair in _load(folder / "questions.json")["pairs"]
        ]
    if fields.get("source", "").startswith("Tendon's simulator"):
        corpus.simulated += len(examples)
    corpus.demonstrations += examples
