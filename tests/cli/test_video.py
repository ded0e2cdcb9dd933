"""A video as the camera, streams that go wrong, and runs with no detector."""

import subprocess

import pytest
import recordings
from peers import STILL, chunk
from PIL import Image, ImageDraw
from streams import stream_of


def marker_at(x):
    image = Image.new("RGB", (320, 240), "tan")
    if x is not None:
        ImageDraw.Draw(image).circle((x, 100), 7, fill=(220, 40, 200))
    return image


def film(folder, places):
    """Saves the frames in `folder`, and returns a video of them."""
    folder.mkdir()
    for index, x in enumerate(places):
        marker_at(x).save(folder / f"{index + 8}.png")
    encode = ["ffmpeg", "-v", "error", "-start_number", "8", "-i", folder / "%d.png"]
    subprocess.run([*encode, "-c:v", "ffv1", video := folder.with_suffix(".mkv")], check=True)
    return video


@pytest.fixture
def still(peers):
    """A policy that stays where it is."""
    return peers.openvla(lambda *_: chunk(STILL, 1)[0])


def test_detect_follows_a_video_or_a_folder_and_lists_the_lost_frames(tendon, tmp_path):
    video = film(tmp_path / "frames", [40, 80, None, 160])
    for source in (video, tmp_path / "frames"):
        result = tendon("camera", "detect", source, "--detector", "marker")
        pixels = [frame["pixel"] for frame in result["frames"]]
        assert [pixel and int(pixel[0]) for pixel in pixels] == [40, 80, None, 160]
        assert result["lost"] == [2]

    (tmp_path / "empty").mkdir()
    video.write_text("hello")
    for source, words in [("empty", "holds no frames"), (video, "cannot read the video")]:
        assert words in tendon("camera", "detect", tmp_path / source, status=1)["error"]


def test_each_step_takes_a_videos_next_frame_until_it_ends(tendon, server, still, tmp_path):
    run = ["run", "wait", *server().arm, "--policy", still, "--detector", "marker", "--dry-run"]
    video = film(tmp_path / "whole", [40, 80, 120])
    result = tendon(*run, "--camera", video, "--record", tmp_path / "run.mcap")
    assert (result["ended_by"], result["steps"]) == ("video_ended", 3)
    assert "is a video, not a camera" in result["stderr"]
    seen = recordings.read(tmp_path / "run.mcap")["/camera/detection"]
    assert [int(detection["pixel"][0]) for detection in seen] == [40, 80, 120]

    # The arm holds while it looks again, so the next frame must not come to its rescue.
    result = tendon(*run, "--camera", film(tmp_path / "gap", [40, None, 120]), status=3)
    assert (result["cause"], result["steps"]) == ("gripper_lost", 1)


def test_a_video_cannot_calibrate_a_camera(tendon, tmp_path):
    calibrate = ["calibrate", "camera", "--port", tmp_path / "arm", "--yes"]
    result = tendon(*calibrate, "--camera", film(tmp_path / "frames", [40]), status=1)
    assert "needs a live camera" in result["error"]


def test_a_stream_that_repeats_a_picture_or_changes_shape_stops_the_arm(
    tendon, server, peers, still
):
    run = ["run", "wait", *server().arm, "--policy", still, "--detector", "marker", "--dry-run"]
    with stream_of(lambda: marker_at(40), noisy=False) as camera:
        assert tendon(*run, "--camera", camera, status=3)["cause"] == "camera_frozen"

    peers.observations.clear()
    with stream_of(lambda: marker_at(40).resize((320, 180 if peers.observations else 240))) as url:
        result = tendon(*run, "--camera", url, status=3)
    assert result["cause"] == "camera_frozen"
    assert "changed shape, from 320×240 to 320×180" in result["stderr"]


def test_only_a_policy_that_takes_no_pixel_runs_without_a_detector(tendon, peers):
    url = peers.openpi(lambda *_: {"actions": chunk(STILL, 1)})
    remote = ["--policy", url, "--preset", "openpi"]
    hidden = ["run", "--sim", "--max-steps", 2, "--fault", "gripper_lost@1"]
    assert tendon(*hidden, *remote, status=3)["cause"] == "gripper_lost"
    result = tendon(*hidden, *remote, "--detector", "none")
    assert result["steps"] == 2 and "Detector: none" in result["stderr"]
    assert "takes the gripper's pixel" in tendon(*hidden, "--detector", "none", status=1)["error"]


@pytest.mark.parametrize(("faults", "status"), [([], 0), (["--fault", "nan_action@2"], 3)])
def test_a_recording_ends_with_a_frame_after_the_last_move(tendon, tmp_path, faults, status):
    record = tmp_path / "run.mcap"
    tendon("run", "--sim", "--max-steps", 2, "--record", record, *faults, status=status)
    topics = recordings.read(record)
    assert len(topics["/camera/image"]) == 3
    moved, seen = (topics[topic][-1] for topic in ("/arm/action_done", "/camera/image"))
    assert recordings.seconds(moved) <= recordings.seconds(seen)
