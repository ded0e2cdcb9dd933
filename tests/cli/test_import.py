"""`tendon dataset import`, of other people's episodes."""

import io
import json
import os
import signal
import subprocess
import time

import lerobot_v2
import numpy as np
import pytest
from PIL import Image

STEPS = 12


def grasp(instruction="pick up the cork", side=0.0, turn=0.0):
    """A reach, with fingers that close at step 7."""
    states = np.array([[0.25, side, 0.15, 0, 0, 0, 1]] * (STEPS + 1), float)
    states[:, :6] += np.outer(range(STEPS + 1), [0.005, 0.01, -0.008, 0, 0, turn])
    states[8:, 6] = 0.3
    actions = np.diff(states, axis=0)
    actions[:, 6] = np.arange(STEPS) < 7
    rows = {"states": states.round(6).tolist(), "actions": actions.round(6).tolist()}
    return {"instruction": instruction, **rows}


def changed(episode, key, factors):
    return episode | {key: (np.array(episode[key]) * factors).tolist()}


def film(path):
    """Frame n is grey at 15 n."""
    frames = b"".join(bytes([15 * state]) * 64 * 48 for state in range(STEPS + 1))
    raw = "ffmpeg -v error -f rawvideo -pix_fmt gray -s 64x48 -r 5 -i - -pix_fmt yuv420p"
    subprocess.run([*raw.split(), path], input=frames, check=True)


def stored(dataset):
    return [
        json.loads(path.read_text()) for path in sorted(dataset.glob("episodes/*/episode.json"))
    ]


def pictures(dataset):
    (file,) = (io.BytesIO(path.read_bytes()) for path in dataset.glob("episodes/*/pictures"))
    return [Image.open(io.BytesIO(file.read(n))) for n in stored(dataset)[0]["picture_bytes"]]


def assert_filmed(dataset):
    greys = [np.mean(picture) for picture in pictures(dataset)]
    assert greys == pytest.approx(15 * np.arange(STEPS + 1), abs=4)


@pytest.fixture
def add(tendon, tmp_path):
    def run(source, *flags, status=0):
        out = ["--out", tmp_path / "set"]
        return tendon("dataset", "import", tmp_path / source, *out, *flags, status=status)

    return run


@pytest.mark.parametrize("version", ["v2.0", "v2.1"])
def test_lerobot_v2_is_read_with_the_chosen_camera(add, tmp_path, version):
    root = tmp_path / "v2"
    episodes = [grasp(""), grasp(side=0.01), grasp(side=0.02)]
    info = lerobot_v2.write(root, episodes, ["a", "b"], codebase_version=version, chunks_size=2)
    film(lerobot_v2.place(root, lerobot_v2.VIDEO, 2, info))
    assert "--camera" in add("v2", status=1)["error"]
    result = add("v2", "--camera", "a")
    no_task, no_video = (skipped["cause"] for skipped in result["skipped"])
    assert "no instruction" in no_task and "episode_000001.mp4 is missing" in no_video
    (episode,) = stored(tmp_path / "set")
    assert {key: episode[key] for key in episodes[2]} == episodes[2]
    assert_filmed(tmp_path / "set")
    assert add("v2", "--camera", "a")["unchanged"] == 1


def test_many_skips_take_a_few_lines(tendon, tmp_path):
    lerobot_v2.write(tmp_path / "v2", [grasp(), *[grasp("")] * 40])
    for table in sorted(tmp_path.glob("v2/data/*/*"))[-10:]:
        table.unlink()
    command = [tendon.binary, "dataset", "import", tmp_path / "v2", "--out", tmp_path / "set"]
    shown = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert "Imported 1 episode; 40 skipped." in shown and len(shown.splitlines()) <= 8
    assert "30 like episode-" in shown and "10 like episode-" in shown


@pytest.mark.parametrize(
    ("key", "factors", "changes", "cause"),
    [
        ("states", [1, 1, 1, 1, 1, 1, 0.39], {}, "opening of at most 0.39"),
        ("states", [1, 1, 1, 1, 1, 57.3, 1], {}, "degrees"),
        ("states", [1, -1, 1, 1, 1, 1, 1], {}, "mirrored"),
        ("states", 1, {"fps": 30}, "timestamps give 5.0"),
        ("states", 1, {"codebase_version": "v1.6"}, "v1.6"),
    ],
)
def test_a_dataset_of_another_convention_adds_nothing(add, tmp_path, key, factors, changes, cause):
    other = changed(grasp(turn=0.05), key, factors)
    lerobot_v2.write(tmp_path / "v2", [grasp(), other, other], **changes)
    assert cause in add("v2", status=1)["error"]
    assert not (tmp_path / "set").exists()


def test_an_episode_file_is_checked_against_its_states(add, tmp_path):
    (tmp_path / "files").mkdir()
    episodes = {
        "inverted": grasp() | {"actions": [[*a[:6], 1 - a[6]] for a in grasp()["actions"]]},
        "mirrored": changed(grasp(), "actions", [1, -1, 1, 1, 1, 1, 1]),
        "poses": grasp() | {"actions": grasp()["states"][1:]},
        "sound": grasp(),
    }
    for name, episode in episodes.items():
        (tmp_path / f"files/{name}.json").write_text(json.dumps(episode))
    causes = [skipped["cause"] for skipped in add("files")["skipped"]]
    assert all(name in cause for name, cause in zip(list(episodes)[:3], causes, strict=True))
    assert [episode["actions"] for episode in stored(tmp_path / "set")] == [grasp()["actions"]]


@pytest.mark.parametrize("video", ["ep.webm", "ep.M4V"])
def test_missing_pictures_are_named_and_then_added_to_the_same_episode(add, tmp_path, video):
    (tmp_path / "ep.json").write_text(json.dumps(grasp()))
    bare = add("ep.json")
    assert bare["without_pictures"] == 1 and "No pictures came with 1 episode," in bare["stderr"]
    film(tmp_path / video)
    assert [add("ep.json")["done"] for _ in range(2)] == [1, 0]
    assert_filmed(tmp_path / "set")
    (tmp_path / video).unlink()
    assert add("ep.json")["unchanged"] == 1 and len(stored(tmp_path / "set")) == 1


def test_frames_named_by_time_are_stored_in_order_and_upright(add, tmp_path):
    (tmp_path / "ep.json").write_text(json.dumps(grasp()))
    (tmp_path / "ep").mkdir()
    turned = Image.Exif()
    turned[0x0112] = 6
    for state in range(STEPS + 1):
        picture = Image.new("RGB", (48, 64), (15 * state,) * 3)
        picture.save(tmp_path / f"ep/{state / 4}.jpg", exif=turned)
    add("ep.json")
    assert_filmed(tmp_path / "set")
    assert {picture.size for picture in pictures(tmp_path / "set")} == {(64, 48)}


def test_a_scale_that_clips_is_counted_or_refused(tendon, add, tmp_path):
    """The demo model never turns its wrist."""
    label = ["dataset", "label", tmp_path / "set", "--scale-of", tendon.demo_model]
    for name, turn in enumerate([0, 0.05, 0.06]):
        (tmp_path / f"{name}.json").write_text(json.dumps(grasp(turn=turn)))
    add("0.json")
    add("1.json")
    result = tendon(*label)
    assert (result["clipped"], result["actions"]) == (12, 24)
    add("2.json")
    assert "24 of 36 actions would be clipped" in tendon(*label, status=1)["error"]
    assert len(list(tmp_path.glob("set/episodes/*/labels.json"))) == 2


def test_a_killed_import_is_finished_by_the_next_and_leaves_nothing_behind(tendon, add, tmp_path):
    lerobot_v2.write(tmp_path / "v2", [grasp(side=number * 1e-4) for number in range(200)])
    first = tendon.start("dataset", "import", tmp_path / "v2", "--out", tmp_path / "set")
    # Freezing it to look makes sure that it dies in the middle of an episode.
    while True:
        assert first.poll() is None
        first.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, first.pid, os.WSTOPPED)
        if any(path.is_dir() for path in tmp_path.glob("set/**/*.partial")):
            break
        first.send_signal(signal.SIGCONT)
        time.sleep(0.001)
    first.kill()
    first.wait()
    add("v2")
    assert len(stored(tmp_path / "set")) == 200 and not list(tmp_path.rglob("*.partial"))


def test_a_camera_cannot_be_chosen_for_a_bridge_episode(tendon, shared, tmp_path):
    episode = shared / "bridge/episodes/01.json"
    refusal = tendon("dataset", "import", episode, "--camera=a", "--out", tmp_path / "a", status=1)
    assert "--frames" in refusal["error"] and not (tmp_path / "a").exists()
