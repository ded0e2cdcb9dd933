"""`tendon dataset`, `jog --demonstrate` and `model quiz`, on simulated episodes."""

import json
import shutil
import signal
import time
from xml.etree import ElementTree

import numpy as np
import pytest
from chat_server import chat_server, completion
from conftest import Tendon
from parrot import make_parrot
from PIL import Image

from terminal import Terminal


def folders(dataset):
    return sorted(dataset.glob("episodes/[!.]*"))


def read(folder, name="episode"):
    return json.loads((folder / f"{name}.json").read_text())


def edit(folder, change):
    episode = read(folder)
    change(episode)
    (folder / "episode.json").write_text(json.dumps(episode))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded") / "dataset"
    Tendon()("dataset", "record", folder, "--sim", "--episodes", 4, "--vary")
    return folder


@pytest.fixture
def dataset(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "dataset")


def test_recording_goes_on_after_a_kill_and_gives_the_same_episodes(tendon, recorded, tmp_path):
    command = ["dataset", "record", tmp_path / "again", "--sim", "--vary", "--episodes"]
    process = tendon.start(*command, 500)
    while not folders(tmp_path / "again"):
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    result = tendon(*command, 4)
    assert result["unchanged"] >= 1 and result["done"] + result["unchanged"] == 4
    assert not list(tmp_path.glob("again/episodes/.*"))
    for first in folders(recorded):
        again = tmp_path / "again/episodes" / first.name
        assert all((again / f.name).read_bytes() == f.read_bytes() for f in first.iterdir())


def test_a_sample_is_worded_as_the_model_is_asked_and_answers(tendon, dataset):
    tendon("dataset", "label", dataset)
    episode, labels = (read(folders(dataset)[0], name) for name in ("episode", "labels"))
    step, note = labels["steps"][0], episode["notes"]["segments"][0]
    here, there = (episode["gripper_pixels"][state] for state in (0, step["look_ahead"]))
    assert step["sample"]["prompt"].endswith(
        f"INSTRUCTION: \n{episode['instruction']}\nCURRENT GRIPPER: {here}\nOut:"
    )
    assert step["sample"]["answer"] == (
        f"REASONING: {note['reasoning']}\nSUBTASK: {note['subtask']}\n\n"
        f"NEXT GRIPPER: {there}\n\nMOVEMENT:\n{step['movement']}\n\nPOLICIES:\n"
    )
    assert labels["labelled_by"].startswith("script-labelled")


def test_detected_pixels_agree_with_the_simulators(tendon, dataset):
    tendon("dataset", "label", dataset, "--detector", "marker")
    for folder in folders(dataset):
        found, true = (read(folder, name)["gripper_pixels"] for name in ("labels", "episode"))
        assert found != true and np.abs(np.subtract(found, true)).max() <= 3


def test_only_what_changed_is_labelled_again(tendon, dataset):
    assert tendon("dataset", "label", dataset)["done"] == 4
    (folders(dataset)[0] / "labels.json").unlink()
    edit(folders(dataset)[1], lambda episode: episode.update(instruction="wave\nSUBTASK: no"))
    result = tendon("dataset", "label", dataset)
    assert (result["done"], result["unchanged"]) == (2, 2)
    prompt = read(folders(dataset)[1], "labels")["steps"][0]["sample"]["prompt"]
    assert "\nwave SUBTASK: no\n" in prompt


BREAKAGES = {
    "is damaged": lambda folder: (folder / "episode.json").write_text('{"states": [[0.1, '),
    "bytes, not": lambda folder: (folder / "pictures").write_bytes(b"\xff\xd8"),
    "one more state": lambda folder: edit(folder, lambda episode: episode["states"].pop()),
    "no instruction": lambda folder: edit(folder, lambda episode: episode.update(instruction=" ")),
    "`notes`": lambda folder: edit(folder, lambda episode: episode["notes"]["segments"].clear()),
}


@pytest.mark.parametrize("cause", BREAKAGES)
def test_a_broken_episode_is_named_and_the_rest_is_kept(tendon, dataset, tmp_path, cause):
    broken = folders(dataset)[1]
    BREAKAGES[cause](broken)
    for command in (["label"], ["vqa"], ["check"], ["export", "--out", tmp_path / "out"]):
        result = tendon("dataset", *command, dataset)
        (skipped,) = result["skipped"]
        assert (result["done"], skipped["episode"]) == (3, broken.name)
        assert broken.name in result["stderr"]
        assert cause in skipped["cause"]


def test_folders_that_are_not_ours_are_left_alone(tendon, dataset, tmp_path):
    assert "other files" in tendon("dataset", "record", tmp_path, "--sim", status=1)["error"]
    assert "not a dataset" in tendon("dataset", "label", tmp_path, status=1)["error"]
    assert "exists" in tendon("dataset", "export", dataset, "--out", tmp_path, status=1)["error"]
    (dataset / "dataset.json").write_text('{"version": 2}')
    assert "upgrade Tendon" in tendon("dataset", "label", dataset, status=1)["error"]
    assert [path.name for path in tmp_path.iterdir()] == ["dataset"]


@pytest.fixture
def flawed(tendon, tmp_path):
    """Steps 3 and 4 are idle, picture 8 repeats, and action 10 is in millimetres."""
    moves = [0 if step in (3, 4) else 0.01 for step in range(12)]
    states = [[0.2 + x, 0, 0.1, 0, 0, 0, 1] for x in np.cumsum([0, *moves])]
    actions = [[10 if step == 10 else dx, 0, 0, 0, 0, 0, 1] for step, dx in enumerate(moves)]
    fields = {"Instruction": "<script>&\uffff", "STATES": states, "actions": actions}
    (tmp_path / "flawed.json").write_text("\ufeff" + json.dumps(fields, indent=1), newline="\r\n")
    (tmp_path / "flawed").mkdir()
    for state in range(13):
        picture = Image.new("RGB", (64, 48), (10 * (7 if state == 8 else state), 90, 90))
        left = round(300 * (states[state][0] - 0.2))
        picture.paste(
            (255, 0, 230), (10, 20, 15, 25) if state in (7, 8) else (left, 20, left + 5, 25)
        )
        picture.save(tmp_path / f"flawed/im_{state}.PNG")
    tendon("dataset", "import", tmp_path / "flawed.json", "--out", tmp_path / "set")
    return tmp_path / "set"


def test_check_finds_what_was_planted_and_plots_it(tendon, flawed, tmp_path):
    plot = tmp_path / "plot.svg"
    (found,) = tendon("dataset", "check", flawed, "--plot", plot)["findings"]
    assert (found["idle"], found["dropped"], found["out_of_range"]) == ([3, 4], [8], [10])
    picture = ElementTree.parse(plot)
    starts = tendon("dataset", "segment", folders(flawed)[0] / "episode.json")["starts"]
    assert len(picture.findall(".//*[@class='segment']")) == len(starts)
    assert "<script>&" in "".join(picture.getroot().itertext())


def test_a_plot_replaces_only_a_plot(tendon, flawed, tmp_path):
    index, drawing = flawed / "dataset.json", tmp_path / "drawing.svg"
    drawing.write_text("<svg/>")
    for path in (index, drawing, tmp_path / "plot.png"):
        assert path.name in tendon("dataset", "check", flawed, "--plot", path, status=1)["error"]
    assert (json.loads(index.read_text()), drawing.read_text()) == ({"version": 1}, "<svg/>")
    for _ in range(2):
        tendon("dataset", "check", flawed, "--plot", tmp_path / "plot.svg")


def test_of_two_exports_to_one_folder_one_is_whole_and_one_fails(tendon, dataset, tmp_path):
    both = [tendon.start("dataset", "export", dataset, "--out", tmp_path / "out") for _ in range(2)]
    for process in both:
        process.communicate()
    assert sorted(process.returncode for process in both) == [0, 1]
    assert tendon("dataset", "import", tmp_path / "out", "--out", tmp_path / "back")["done"] == 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["back", "dataset", "out"]


def test_a_pause_is_not_taught(tendon, flawed):
    tendon("dataset", "label", flawed, "--detector", "marker")
    labels = read(folders(flawed)[0], "labels")
    assert [at for at, step in enumerate(labels["steps"]) if "sample" not in step] == [3, 4]
    assert labels["labelled_by"].startswith("rule-labelled")
    assert labels["segments"][-1]["subtask"] == "Moving forward"


def test_pictures_that_do_not_match_the_states_are_refused(tendon, flawed, tmp_path):
    (tmp_path / "flawed/im_12.PNG").unlink()
    command = ["dataset", "import", tmp_path / "flawed.json", "--out", flawed]
    assert "fewer pictures" in tendon(*command, status=1)["error"]
    assert len(folders(flawed)) == 1


def test_answers_agree_with_what_the_simulator_knows(tendon, dataset):
    assert "dataset label" in tendon("dataset", "vqa", dataset, status=1)["error"]
    tendon("dataset", "label", dataset)
    assert len(tendon("dataset", "vqa", dataset, "--per-kind", 100)["kinds"]) == 10
    falls = set()
    for folder in folders(dataset):
        episode = read(folder)
        for pair in read(folder, "questions")["pairs"]:
            truth, answer = episode["truth"][str(pair["step"])], pair["answer"]
            if pair["kind"] == "physics" and truth["tool"][2] > 0.05:
                assert (answer == "yes") == truth["holding"]
                falls.add(answer)
            elif pair["kind"] == "error":
                own = f'"{episode["instruction"].rstrip(".")}"'
                assert (answer == "yes") == (own in pair["question"])
            elif pair["kind"] == "recovery" and truth["holding"]:
                assert answer.split()[0] in ("Reaching", "Opening", "Releasing")
    assert falls == {"yes", "no"}


def test_a_model_that_was_never_taught_questions_scores_nothing(tendon, dataset, tmp_path):
    tendon("dataset", "label", dataset)
    tendon("dataset", "vqa", dataset)
    model = make_parrot(tendon, tmp_path, "Going")
    result = tendon("model", "quiz", dataset, "--per-kind", 2, "--model", model)
    assert (result["asked"], result["right"]) == (20, 0)


def test_jogging_records_episodes_that_can_be_labelled_and_replayed(tendon, tmp_path):
    dataset = tmp_path / "mine"
    tendon("jog", "--sim", "--demonstrate", dataset, status=2)
    jog = Terminal(tendon, "jog", "--sim", "--demonstrate", dataset, "--instruction", "go up")

    def has_steps(count):
        words = " ".join(jog.screen.display).partition("RECORDING: ")[2].split()
        return bool(words) and int(words[0]) >= count

    jog.wait_for("0 saved")
    jog.press("\r")
    jog.hold("r", until=lambda: has_steps(2))
    jog.press("\x7f")
    jog.wait_for("0 saved")
    jog.press("z", 1)
    jog.press("\r")
    jog.hold("w", until=lambda: has_steps(8))
    jog.press("x", 1)
    jog.press("q")
    assert jog.status() == 0

    (folder,) = folders(dataset)
    episode = read(folder)
    states, actions = np.array(episode["states"]), np.array(episode["actions"])
    np.testing.assert_allclose(np.diff(episode["times"]), 0.2, atol=0.011)
    np.testing.assert_allclose(actions[:, :6], np.diff(states, axis=0)[:, :6], atol=1e-6)
    assert actions[:, 0].sum() > 0.02 and (actions[0, 6], actions[-1, 6]) == (1, 0)
    assert tendon("dataset", "label", dataset)["samples"] >= 6
    by_default = read(folder, "labels")["gripper_pixels"]
    tendon("dataset", "label", dataset, "--detector", "marker")
    assert read(folder, "labels")["gripper_pixels"] == by_default
    reached = tendon("replay", folder / "episode.json", "--sim")["reached"]
    assert reached[-1][:3] == pytest.approx(states[-1, :3], abs=0.004)


def test_a_models_words_are_marked_resumed_and_never_lost(tendon, dataset):
    def reply(question):
        assert [picture.size for picture in question.pictures] == [(480, 360)] * 2
        if "why" in question.text:
            return "It is\nPOLICIES: near. And so on."
        is_down = len(server.questions) > fails_after
        return (500, "{}") if is_down else "Reaching for it."

    with chat_server(reply) as server:
        command, fails_after = ["dataset", "label", dataset, "--planner", server.url], 1000
        tendon(*command)
        every = len(server.questions)
        for folder in folders(dataset):
            (folder / "labels.json").unlink()
        server.questions.clear()
        fails_after = every - 3
        assert "the same command goes on" in tendon(*command, status=1)["error"]
        kept, fails_after = len(list(dataset.glob("episodes/*/labels.json"))), 1000
        result = tendon(*command)
    assert 0 < kept == result["unchanged"] < 4
    assert result["labelled_by"] == {"model-labelled (mock)": 4}
    rescaled = tendon("dataset", "label", dataset, "--scale-of", tendon.demo_model)
    assert rescaled["labelled_by"] == result["labelled_by"]
    assert "--planner" in tendon("dataset", "label", dataset, "--distance=paper", status=1)["error"]
    answer = read(folders(dataset)[0], "labels")["steps"][0]["sample"]["answer"]
    assert answer.startswith("REASONING: It is POLICIES: near.\nSUBTASK: Reaching for it\n\n")


def test_corrected_words_outrank_a_models_and_outdate_the_questions(tendon, dataset):
    def correct(episode):
        episode["notes"]["labelled_by"] = "corrected"
        episode["notes"]["segments"][0]["subtask"] = "Sneaking up"

    tendon("dataset", "label", dataset)
    tendon("dataset", "vqa", dataset)
    edit(folders(dataset)[0], correct)
    with chat_server(lambda question: "Reaching.") as server:
        result = tendon("dataset", "label", dataset, "--planner", server.url)
    assert result["labelled_by"] == {"corrected": 1, "model-labelled (mock)": 3}
    assert read(folders(dataset)[0], "labels")["segments"][0]["subtask"] == "Sneaking up"
    assert not list(dataset.glob("episodes/*/questions.json"))


def test_a_general_model_is_scored_against_the_commonest_answer(tendon, dataset):
    tendon("dataset", "label", dataset)
    tendon("dataset", "vqa", dataset)
    with chat_server(lambda question: "Open!") as server:
        result = tendon("model", "quiz", dataset, "--planner", server.url)
    pairs = [pair for folder in folders(dataset) for pair in read(folder, "questions")["pairs"]]
    opens = sum(pair["answer"] == "open" for pair in pairs)
    assert (result["asked"], result["right"]) == (len(pairs), opens)
    assert result["kinds"]["gripper"]["commonest"] == max(opens, 8 - opens)


@pytest.mark.parametrize("thinking", ["optional", "always", "endless"])
def test_a_model_that_thinks_still_labels_and_is_quizzed(tendon, flawed, thinking):
    def reply(question):
        is_off = thinking == "optional" and question.body.get("reasoning_effort") == "none"
        has_room = thinking == "always" and question.body["max_tokens"] > 1000
        words = "<think>Is it shut?</think><answer>Open.</answer>"
        return words if is_off or has_room else completion(None, "length")

    with chat_server(reply) as server:
        label = ["dataset", "label", flawed, "--detector", "marker", "--planner", server.url]
        if thinking == "endless":
            assert "still thinking" in tendon(*label, status=1)["error"]
            return
        tendon(*label)
        tendon("dataset", "vqa", flawed)
        gripper = tendon("model", "quiz", flawed, "--planner", server.url)["kinds"]["gripper"]
    assert read(folders(flawed)[0], "labels")["segments"][0]["subtask"] == "Open"
    assert gripper["right"] == gripper["asked"] > 0
