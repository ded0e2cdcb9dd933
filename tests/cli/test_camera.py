"""Cameras and their calibration, with the marker."""

import base64
import io
import json
import math
import os
import re
import subprocess
import tomllib
import urllib.error
import urllib.request
from pathlib import Path

import pytest
import recordings
from PIL import Image
from playwright.sync_api import expect
from streams import stream_of
from test_pages import browser, page  # noqa: F401

from terminal import Terminal

BARS = [(200, 30, 40), (20, 180, 60), (40, 60, 220), (235, 235, 235)]
SIMULATED_LENS = """image_width: 960
image_height: 720
camera_matrix: {rows: 3, cols: 3, data: [1660, 0, 479.5, 0, 1660, 359.5, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
"""


def bars_as_yuyv():
    row = b""
    for red, green, blue in BARS:
        luma = 0.299 * red + 0.587 * green + 0.114 * blue
        y = round(16 + luma * 219 / 255)
        u = round(128 + (blue - luma) / 1.772 * 224 / 255)
        v = round(128 + (red - luma) / 1.402 * 224 / 255)
        row += bytes([y, u, y, v]) * 40
    return (row + bytes(32)) * 240


def bars_as_mjpeg():
    """Without Huffman tables and with padding, as webcams send it."""
    image = Image.new("RGB", (4, 1))
    image.putdata(BARS)
    image = image.resize((320, 240), Image.Resampling.NEAREST)
    image.paste(Image.effect_noise((320, 16), 50))
    image.save(out := io.BytesIO(), "JPEG", quality=95)
    jpeg = out.getvalue()
    while (start := jpeg.find(b"\xff\xc4")) >= 0:
        jpeg = jpeg[:start] + jpeg[start + 2 + int.from_bytes(jpeg[start + 2 : start + 4]) :]
    return jpeg + bytes(64)


@pytest.fixture
def webcam(tmp_path, monkeypatch):
    def plug_in(code, fault=""):
        library, source = tmp_path / "fake.so", Path(__file__).with_name("fake_v4l2.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        frame = bars_as_yuyv() if code == "YUYV" else bars_as_mjpeg()
        (tmp_path / "video0").write_bytes(frame)
        # The first pixel, or the scale of a JPEG's finest detail.
        noise_at = 0 if code == "YUYV" else frame.index(b"\xff\xdb") + 68
        monkeypatch.setenv("FAKE_NOISE_AT", str(noise_at))
        for name, value in dict(LD_PRELOAD=library, FAKE_FORMAT=code, FAKE_FAULT=fault).items():
            monkeypatch.setenv(name, str(value))
        return tmp_path / "video0"

    return plug_in


@pytest.mark.parametrize("code", ["YUYV", "MJPG"])
def test_a_webcam_gives_its_true_colours(tendon, webcam, tmp_path, code):
    result = tendon("camera", "snap", "--camera", webcam(code), "--out", tmp_path / "a.png")
    assert result["size"] == [320, 240]
    for index, colour in enumerate(BARS):
        assert (
            math.dist(Image.open(tmp_path / "a.png").getpixel((80 * index + 41, 230)), colour) < 4
        )


@pytest.mark.parametrize(
    ("code", "fault", "words"),
    [
        ("YUYV", "frozen", "is frozen"),
        ("MJPG", "unplugged", "unplugged"),
        ("MJPG", "busy", "another program"),
        ("RG10", "", "H264 RG10, and neither MJPEG nor YUYV"),
    ],
)
def test_a_webcams_fault_is_named(tendon, webcam, tmp_path, code, fault, words):
    out = tmp_path / "a.png"
    result = tendon("camera", "snap", "--camera", webcam(code, fault), "--out", out, status=1)
    assert words in result["error"]
    assert not out.exists()


def test_what_is_no_camera_is_refused(tendon, tmp_path):
    (tmp_path / "text").write_text("hello")
    for name, words in [("text", "not a video device"), ("none", "no such device")]:
        snap = ["camera", "snap", "--camera", tmp_path / name, "--out", tmp_path / "a.png"]
        assert words in tendon(*snap, status=1)["error"]


def test_the_overlay_measures_a_bump_and_serves_only_its_own_address(tendon, server, tmp_path):
    before, out = tmp_path / "before.png", tmp_path / "overlay.jpg"
    tendon("camera", "snap", "--camera", server().camera, "--out", before)
    bumped = server("--fault", "camera_bumped@0").camera
    overlay = ["camera", "overlay", "--camera", bumped, "--reference", before]
    assert 35 < math.hypot(*tendon(*overlay, "--out", out)["shift"]) < 50
    assert Image.open(out).size == (480, 360)

    live = tendon.start(*overlay, "--listen", "127.0.0.1:0")
    try:
        url = json.loads(live.stdout.readline())["url"]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=30) as page:
            assert b"camera overlay" in page.read()
        for path in ("", "status", "view.jpg"):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                foreign = urllib.request.Request(url + path, headers={"Host": "page.test"})
                opener.open(foreign, timeout=30)
    finally:
        live.terminate()
        live.communicate()


def test_the_overlay_page_says_whether_the_camera_is_in_place(tendon, page, tmp_path):  # noqa: F811
    tendon("run", "--sim", "--max-steps", 1, "--record", tmp_path / "run.mcap")
    picture = recordings.read(tmp_path / "run.mcap")["/camera/image"][0]
    (tmp_path / "before").write_bytes(base64.b64decode(picture["data"]))
    view = before = Image.open(tmp_path / "before").convert("RGB")
    zoomed = before.resize(before.size, box=(14, 10.5, 466, 349.5))
    with stream_of(lambda: view) as camera:
        overlay = ["camera", "overlay", "--camera", camera, "--reference", tmp_path / "before"]
        live = tendon.start(*overlay, "--listen", "127.0.0.1:0")
        try:
            page.goto(json.loads(live.stdout.readline())["url"])
            for name, view, verdict, advice in [  # noqa: B007
                ("still", before, "is in place", "would accept"),
                ("turned", before.rotate(2), "not in place", "anticlockwise by about 2°"),
                ("zoomed", zoomed, "not in place", "back, or zoom out, by about 6%"),
                ("gone", None, "Not live", "Tendon has ended"),
            ]:
                expect(page.locator("#advice")).to_contain_text(advice)
                expect(page.locator("#verdict")).to_contain_text(verdict)
                if folder := os.environ.get("TENDON_SCREENSHOTS"):
                    page.screenshot(path=f"{folder}/overlay-{name}.png")
            expect(page.locator("#view")).to_have_css("filter", "grayscale(1)")
        finally:
            live.terminate()
            live.communicate()


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.toml").write_text("# my bench\nversion = 1\n")
    return tmp_path / "rig.toml"


def calibrate(tendon, rig, *options, status=0):
    return tendon("calibrate", "camera", "--sim", "--rig", rig, "--yes", *options, status=status)


def error_in_pixels(rig):
    """The worst over the workspace, against the simulator's own camera."""
    camera = tomllib.loads(rig.read_text())["camera"]
    angle = math.hypot(*camera["rotation"])
    axis = [-part / angle for part in camera["rotation"]]

    def fitted(point):
        v = [a - b for a, b in zip(point, camera["position"], strict=True)]
        along = sum(a * b for a, b in zip(axis, v, strict=True)) * (1 - math.cos(angle))
        cross = [axis[i - 2] * v[i - 1] - axis[i - 1] * v[i - 2] for i in range(3)]
        seen = [
            v[i] * math.cos(angle) + cross[i] * math.sin(angle) + axis[i] * along for i in range(3)
        ]
        return [camera["centre_px"][i] + camera["focal_px"][i] * seen[i] / seen[2] for i in (0, 1)]

    def planted(point):
        x, y, z = point[0] - 1.21, point[1] - 0.02, point[2] - 0.955
        sin, cos = math.sin(math.radians(40)), math.cos(math.radians(40))
        depth = -cos * x - sin * z
        return [240 + 830 * y / depth, 180 + 830 * (sin * x - cos * z) / depth]

    points = [(x, y, z) for x in (0.1, 0.45) for y in (-0.2, 0.25) for z in (0, 0.3)]
    return max(math.dist(fitted(point), planted(point)) for point in points)


def run_that_sees_the_gripper(tendon, *arguments):
    """Returns its log. It must get as far as an answer; whether that is any good is not judged."""
    result, log = tendon.start(*arguments).communicate(timeout=300)
    assert json.loads(result)["forward_passes"] > 0, log
    assert "Holding (" not in log
    return log


def test_a_calibrated_camera_checks_the_detector(tendon, rig):
    assert calibrate(tendon, rig)["residual"] < 1
    assert error_in_pixels(rig) <= 2
    assert rig.read_text().startswith("# my bench\n")
    run = ["run", "--sim", "--rig", rig, "--max-steps", 3]
    log = run_that_sees_the_gripper(tendon, *run)
    assert "Detector: marker, checked against the joints" in log
    assert "shifted" not in log

    result = tendon(*run, "--fault", "camera_bumped@0", status=3)
    assert (result["cause"], result["steps"], result["torque_on"]) == ("gripper_lost", 0, True)
    assert "the view has shifted" in result["stderr"]
    assert "the camera has been bumped" in result["stderr"]

    # With the true marker hidden, only the joints can tell that the one in view is another.
    decoy = ["--fault", "look_alike@1", "--fault", "gripper_lost@1"]
    assert "from where the joints put it" in tendon(*run, *decoy, status=3)["stderr"]
    assert "bumped" not in tendon(*run, "--fault", "gripper_lost@1", status=3)["stderr"]

    calibrate(tendon, rig, "--fault", "camera_bumped@0")
    run_that_sees_the_gripper(tendon, *run, "--fault", "camera_bumped@0")


@pytest.mark.parametrize(
    ("faults", "shown"), [([], "RECORDING: 1"), (["--fault=camera_bumped@0"], "has shifted")]
)
def test_a_bumped_camera_ends_a_demonstration(tendon, server, rig, tmp_path, faults, shown):
    calibrate(tendon, rig)
    arm = server(*faults)
    tendon("jog", *arm.arm, "--pose", "start")
    take = ["--camera", arm.camera, "--demonstrate", tmp_path / "set", "--instruction", "go"]
    jog = Terminal(tendon, "jog", *arm.arm, "--rig", rig, *take)
    jog.wait_for("0 saved")
    jog.press("\r")
    jog.wait_for(shown)
    jog.child.close(force=True)


def test_a_camera_info_file_from_windows_gives_the_lens(tendon, rig, tmp_path):
    info = tmp_path / "ost.yaml"
    info.write_text(SIMULATED_LENS.upper(), encoding="utf-8-sig", newline="\r\n")
    result = calibrate(tendon, rig, "--camera-info", info)
    assert (result["focal_px"], result["centre_px"]) == ([830, 830], [240, 180])
    assert error_in_pixels(rig) <= 2
    info.write_text(SIMULATED_LENS.replace("720", "540"))
    assert "at this size" in calibrate(tendon, rig, "--camera-info", info, status=1)["error"]


@pytest.mark.parametrize(
    ("faults", "status", "words"),
    [
        (["gripper_lost@0"], 1, "found at 0 poses"),
        (["gripper_lost@0", "look_alike@0"], 1, "look-alikes"),
        (["camera_bumped@24"], 1, "fix the camera firmly"),
        (["camera_frozen@5"], 3, "camera_frozen"),
        (["stop_key@5"], 3, "stop_key"),
    ],
)
def test_a_failed_calibration_keeps_the_old_one(tendon, rig, faults, status, words):
    calibrate(tendon, rig)
    files = {path: path.read_bytes() for path in rig.parent.glob("rig.*")}
    assert len(files) == 2
    result = calibrate(tendon, rig, *(f"--fault={fault}" for fault in faults), status=status)
    assert words in result["stderr"]
    assert {path: path.read_bytes() for path in files} == files


def test_calibration_keeps_to_the_rigs_limits(tendon, rig):
    rig.write_text("version = 1\n[workspace]\nlow = [0.1, -0.2, 0.0]\nhigh = [0.45, 0.25, 0.08]\n")
    assert "enlarge the workspace" in calibrate(tendon, rig, status=1)["error"]
    box = 'name = "lamp"\nlow = [0.3, 0.1, -0.05]\nhigh = [0.5, 0.3, 0.5]\n'
    rig.write_text(f"version = 1\n[[keep_out]]\n{box}")
    assert calibrate(tendon, rig)["residual"] < 1


def test_a_damaged_camera_table_is_refused_with_its_line(tendon, rig):
    calibrate(tendon, rig)
    good = rig.read_text()
    for key, line in [
        ("focal_px", "focal_px = [0.83, 0.83]"),
        ("residual_px", "residual_px = 300"),
        ("position", "position = [nan, 0, 1]"),
        ("marker", "makrer = [0, 0, 0]"),
        ("marker", 'exemplar = "v1 0.5 0 0 zz"'),
    ]:
        rig.write_text(re.sub(f"^{key} = .*", line, good, flags=re.M))
        number = rig.read_text().splitlines().index(line) + 1
        assert f"line {number} " in tendon("run", "--sim", "--rig", rig, status=1)["error"]
    rig.write_text(good.replace("[480, 360]", "[480, 270]"))
    assert "now gives 480×360" in tendon("run", "--sim", "--rig", rig, status=1)["error"]
