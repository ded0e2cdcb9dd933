"""The appearance detector. The first test to run downloads DINOv2-small."""

import http.server
import json
import math
import os
import signal
import socket
import threading
import time
from pathlib import Path

import av
import pytest
import recordings
from PIL import Image
from streams import stream_of
from test_camera import error_in_pixels, run_that_sees_the_gripper

from terminal import Terminal


@pytest.fixture
def labels(shared):
    folder = shared / "bridge/frames"
    frames = json.loads((folder / "gripper.json").read_text())["frames"]
    return {frame["file"][:-4]: {**frame, "file": str(folder / frame["file"])} for frame in frames}


def test_features_match_transformers(tendon, server, tmp_path):
    import numpy
    import torch
    from transformers import AutoModel

    frame, saved = tmp_path / "frame.png", tmp_path / "features"
    tendon("camera", "snap", "--camera", server().camera, "--out", frame)
    tendon("camera", "detect", frame, "--features", saved)
    ours = torch.from_numpy(numpy.fromfile(saved, "<f4")).reshape(32 * 32, 384)

    pixels = numpy.array(Image.open(frame).resize((448, 448), Image.Resampling.BICUBIC)) / 255
    pixels = torch.tensor((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    with torch.no_grad():
        output = AutoModel.from_pretrained("facebook/dinov2-small")(pixels.permute(2, 0, 1)[None])
    worst = torch.cosine_similarity(ours, output.last_hidden_state[0, 1:]).min()
    print(f"least cosine of any patch: {worst:.6f}")
    assert worst >= 0.999


def test_an_exemplar_from_other_scenes_finds_a_gripper_that_holds_a_banana(
    tendon, labels, tmp_path
):
    others = [labels[name] for name in ("ep01_step10", "ep03_step00", "ep08_step12", "ep11_step05")]
    (tmp_path / "labels.json").write_text(json.dumps({"frames": others}))
    tendon("camera", "learn", tmp_path / "labels.json", "--out", tmp_path / "exemplar")
    holding = labels["ep02_step14"]
    found = tendon("camera", "detect", holding["file"], "--exemplar", tmp_path / "exemplar")
    assert math.dist(found["pixel"], holding["pixel"]) <= 45


def test_black_fingers_are_followed_over_a_black_hob_until_they_are_covered(
    tendon, shared, tmp_path
):
    with av.open(str(shared / "rollouts/emmax_t3_r1.mp4")) as video:
        frames = [frame.to_image() for frame in video.decode(video=0)][:20:2]
    pixels = []
    for covered in (False, True):
        for index, frame in enumerate(frames):
            frame.save(tmp_path / f"{index}.png", compress_level=0)
        result = tendon("camera", "detect", tmp_path)
        assert result["lost"] == ([7] if covered else [])
        pixels.append([frame["pixel"] for frame in result["frames"]])
        x, y = map(round, pixels[0][7])
        frames[7].paste(frames[7].crop((420, 0, 620, 140)), (x - 100, y - 110))
    # The corn that the hand takes lies here.
    assert all(math.dist(found[-1], (405, 340)) <= 45 for found in pixels)


def test_outputs_do_not_replace_files_of_another_kind(tendon, tmp_path):
    Image.new("RGB", (64, 48)).save(image := tmp_path / "frame.png")
    for name, command in [
        ("notes.txt", ["learn", tmp_path / "labels.json", "--out"]),
        ("model.bin", ["detect", image, "--features"]),
        ("model.png", ["snap", "--camera", tmp_path / "video0", "--out"]),
    ]:
        (tmp_path / name).write_text("precious")
        assert name in tendon("camera", *command, tmp_path / name, status=1)["error"]
        assert (tmp_path / name).read_text() == "precious"


def test_a_run_on_real_frames_stops_only_if_the_gripper_is_hidden(tendon, server, labels):
    frame = Image.open(labels["ep01_step22"]["file"])
    run = ["run", "lift the pot", *server().arm, "--model", tendon.demo_model, "--dry-run"]
    run += ["--detector", "appearance", "--max-steps", 1]
    with stream_of(lambda: frame) as camera:
        run_that_sees_the_gripper(tendon, *run, "--camera", camera)
    frame.paste((170, 100, 60), (290, 183, 510, 373))
    with stream_of(lambda: frame) as camera:
        result = tendon(*run, "--camera", camera, status=3)
    assert result["cause"] == "gripper_lost"
    assert "(3 of 3): the gripper is not in view" in result["stderr"]


def test_calibration_needs_no_marker_and_learns_the_fingers(tendon, tmp_path):
    rig = tmp_path / "rig.toml"
    # A second marker on the table makes the first one useless.
    arm = ["--sim", "--rig", rig, "--detector", "appearance", "--fault", "look_alike@0"]
    result = tendon("calibrate", "camera", *arm, "--yes")
    assert "marker" not in result
    assert result["exemplar"].startswith("v1 ")
    print(f"worst error without a marker: {error_in_pixels(rig):.1f} px")
    assert error_in_pixels(rig) <= 8

    log = run_that_sees_the_gripper(tendon, "run", *arm, "--max-steps", 2)
    assert "and your own exemplar" in log
    assert "shifted" not in log
    # Other objects lie on this table, in another light.
    assert "shifted" not in tendon("run", *arm, "--seed", 5, "--max-steps", 1)["stderr"]
    # This bump is within the detector's own error, so only the saved view shows it.
    record = tmp_path / "run.mcap"
    result = tendon("run", *arm, "--fault", "camera_bumped@0", "--record", record, status=3)
    assert (result["cause"], result["steps"]) == ("gripper_lost", 0)
    assert "the camera has been bumped" in result["stderr"]
    assert [command["kind"] for command in recordings.read(record)["/arm/command"]] == ["stop"]
    result = tendon("run", *arm, "--fault", "camera_bumped@2", status=3)
    assert (result["cause"], result["steps"]) == ("gripper_lost", 1)
    assert "the view has shifted" in result["stderr"]


def test_ctrl_c_works_while_the_detector_hangs(tendon):
    run = tendon.start("run", "--sim", "--detector", "appearance")
    next(line for line in run.stderr if line.startswith("Detector: appearance"))
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    (pid,) = (int(p) for p in children if "detector" in Path(f"/proc/{p}/cmdline").read_text())
    os.kill(pid, signal.SIGSTOP)
    status = Path(f"/proc/{run.pid}/status")
    while not int(status.read_text().split("SigCgt:")[1].split()[0], 16) >> (signal.SIGINT - 1) & 1:
        time.sleep(0.05)
    time.sleep(2)
    run.send_signal(signal.SIGINT)
    # Well before the 30 s after which a silent detector is given up.
    result = json.loads(run.communicate(timeout=20)[0])
    assert (result["cause"], result["steps"], result["torque_on"]) == ("interrupt", 0, True)
    assert not Path(f"/proc/{pid}").exists()


def test_missing_weights_are_explained(tendon, tmp_path, monkeypatch):
    Image.new("RGB", (64, 48)).save(image := tmp_path / "black.png")
    assert tendon("camera", "detect", image)["pixel"] is None
    assert tendon("camera", "detect", image, "--detector", "marker")["pixel"] is None

    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    result = tendon("camera", "detect", image, "--detector-weights", tmp_path, status=1)
    assert "not a safetensors file" in result["error"]

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        assert "--detector-weights FOLDER" in tendon("camera", "detect", image, status=1)["error"]


def test_model_ask_finds_the_fingers_for_a_model_that_takes_them(tendon, shared):
    ask = ["model", "ask", "lift it", "--image", shared / "bridge/frames/ep02_step14.jpg"]
    assert tendon(*ask, "--gripper-point", "fingertips")["gripper_source"] == "appearance"


def test_the_download_shows_on_the_screen_only_while_it_lasts(tendon, tmp_path, monkeypatch):
    from huggingface_hub import snapshot_download

    folder = Path(
        snapshot_download("facebook/dinov2-small", allow_patterns=["*.json", "*.safetensors"])
    )
    files = [{"rfilename": file.name} for file in folder.iterdir()]
    (listing := tmp_path / "listing").write_text(
        json.dumps({"sha": folder.name, "siblings": files})
    )

    class SlowHub(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return str(listing if path.startswith("/api/") else folder / Path(path).name)

        def end_headers(self):
            self.send_header("ETag", Path(self.path).stem)
            super().end_headers()

        def copyfile(self, source, sink):
            while block := source.read(1 << 20):
                sink.write(block)
                time.sleep(0.01)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), SlowHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        terminal = Terminal(tendon, "run", "--sim", "--detector", "appearance", "-i")
        terminal.wait_for("downloading")
        terminal.wait_for("Type an instruction")
        hub.shutdown()
    assert "download" not in "".join(terminal.screen.display).lower()
    terminal.child.close(force=True)
