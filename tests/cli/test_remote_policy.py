"""`--policy`, against Python servers that use openpi's own encoder and json-numpy."""

import base64
import itertools
import json
import re
import socket as sockets
import struct
import time
from pathlib import Path

import msgpack
import numpy as np
import pexpect
import pytest
import recordings
from openpi_client import image_tools, msgpack_numpy
from peers import STILL, chunk, peak_megabytes
from PIL import Image

from terminal import Terminal

KEY = "k3y-0f-the-lab"
FORWARD = [0.002, 0, 0, 0, 0, 0, 1]
GIGABYTE = 10**9


def still(*_):
    return {"actions": chunk(STILL, 1)}


def test_a_server_with_openpis_encoder_drives_the_simulator_to_success(tendon, peers, tmp_path):
    def policy(observation, _):
        Image.fromarray(observation["observation/image"]).save(tmp_path / "frame.png")
        pixel = "{},{}".format(*observation["gripper"])
        question = [observation["prompt"], "--image", tmp_path / "frame.png", "--gripper", pixel]
        return {"actions": np.float32(tendon("model", "ask", *question)["actions"])}

    url = peers.openpi(policy)
    runs = (tendon("run", "--sim", "--seed", seed, "--policy", url) for seed in range(3))
    assert any(run["outcome"] == "success" for run in runs)
    first = peers.observations[0]
    assert first["observation/image"].shape == first["observation/wrist_image"].shape
    assert first["observation/image"].shape == (224, 224, 3)
    start = [0.3, -0.09, 0.26, 0, -0.27, 0, 0, 1]
    assert first["observation/state"] == pytest.approx(start, abs=0.02)


@pytest.mark.parametrize("protocol", ["websocket", "url"])
def test_tendon_serve_drives_the_simulator_and_shows_its_reasoning(tendon, peers, protocol):
    url = getattr(peers.serve(), protocol)
    assert tendon("eval", "--sim", "--trials", 4, "--policy", url)["successes"] >= 2
    assert "  plan: " in tendon("run", "--sim", "--policy", url, "--max-steps", 1)["stderr"]


def test_a_suite_is_scored_and_its_files_keep_no_secret(tendon, peers, tmp_path, monkeypatch):
    monkeypatch.setenv("TENDON_API_KEY", KEY)
    url, out = peers.openpi(still), tmp_path / "suite"
    options = ["--trials", 1, "--max-steps", 1, "--out", out, "--policy", f"{url}/?token={KEY}"]
    result = tendon("eval", "tabletop", "--sim", *options)
    assert result["finished"] and result["models"][0]["name"] == url
    assert KEY not in everything_written(result, tmp_path)


def test_an_evaluation_scores_the_models_failures_and_not_its_servers(tendon, peers):
    for failure in (lambda _, socket: socket.close(), lambda *_: "out of memory"):
        run = tendon("eval", "--sim", "--policy", peers.openpi(failure), status=1)
        assert "not scored" in run["error"]
    url = peers.openpi(lambda *_: {"actions": np.full(7, -100)})
    results = tendon("eval", "--sim", "--policy", url, "--trials", 2)["results"]
    assert [trial["cause"] for trial in results] == ["parse_failure"] * 2 and len(
        peers.requests
    ) == 4


def test_an_arm_on_a_port_follows_a_remote_policy(tendon, peers, server):
    arm, url = server(), peers.openpi(lambda *_: {"actions": chunk(FORWARD, 10)})
    options = ["--camera", arm.camera, "--detector", "marker", "--max-steps", 2]
    options += peers.policy_file("[actions]\nrate_hz = 10")
    run = tendon("run", "go", *arm.arm, *options, "--policy", url)
    assert run["outcome"] == "step_limit" and 0.318 < run["state"][0] < 0.342
    writes = arm.state()["writes"]
    assert tendon("run", "go", *arm.arm, *options, "--policy", url, "--dry-run")["steps"] == 2
    assert arm.state()["writes"] == writes


def test_a_server_with_no_model_named_does_not_drive_an_arm_on_a_port(tendon, peers, server):
    arm, unnamed, named = server(), peers.serve(), peers.serve("--model", tendon.demo_model)
    run = ["run", arm.task, *arm.arm, "--camera", arm.camera, "--detector", "marker"]
    run += ["--max-steps", 1, "--dry-run", "--policy"]
    assert "with --model" in tendon(*run, unnamed.websocket, status=1)["error"]
    stopped = tendon(*run, unnamed.url, status=3)
    assert stopped["steps"] == 0 and "with --model" in stopped["stderr"]
    assert tendon(*run, named.websocket)["steps"] == 1


def test_q_ends_a_run_in_mid_chunk(tendon, peers, server):
    arm, url = server(), peers.openpi(lambda *_: {"actions": chunk([1e-4, *STILL[1:]], 1000)})
    options = [*arm.arm, "--camera", arm.camera, "--detector", "marker", "--policy", url]
    run = Terminal(tendon, "run", "go", *options)
    run.wait_for("1000 moves")
    run.press("q")
    run.wait_for("[q] quit")
    run.answer("q", until="Ended by the operator")
    assert arm.state()["tool"][0] < 0.32


def test_the_grippers_pixel_follows_a_padded_picture(tendon, peers):
    url = peers.openpi(still)
    for fit in ("squeeze", "pad"):
        layout = peers.policy_file(f"[observation]\nimage_fit = '{fit}'")
        tendon("run", "--sim", "--policy", url, "--max-steps", 1, *layout)
        seen = peers.observations[-1]
        red, green, blue = seen["observation/image"][tuple(seen["gripper"][::-1])].astype(int)
        assert min(red, blue) > green + 50, "the magenta marker is not at that pixel"


@pytest.mark.parametrize("wrap", [lambda action: action, lambda action: json.dumps(list(action))])
def test_openvlas_request_and_bare_reply(tendon, peers, wrap):
    url = peers.openvla(lambda *_: wrap(np.array([0.01, 0, 0, 0, 0, 0, 1.0])))
    run = tendon("run", "Go On", "--sim", "--policy", url, "--max-steps", 3)
    assert run["state"][0] == pytest.approx(0.33, abs=0.002)
    request = peers.observations[0]
    assert (request["instruction"], request["unnorm_key"]) == ("Go On", "bridge_orig")
    assert (request["image"].shape, request["image"].dtype) == ((224, 224, 3), np.uint8)
    assert peers.requests[0][0] == "/act"


def test_a_policy_file_sets_names_picture_state_and_units(tendon, peers, tmp_path):
    reply = {"out": [[9, 9, 20, 0, -10, 0, 0, 5, 1]] * 2 + [[9] * 9]}
    options = peers.policy_file("""
        [keys]
        image = "cam"
        blank_images = []
        prompt = "task"
        state = "q"
        gripper = ""
        actions = "out"
        [observation]
        image_size = 96
        image_fit = "pad"
        channels_first = true
        state = ["z", "zero", "waist"]
        [actions]
        width = 9
        first_column = 2
        horizon = 2
        metres_per_unit = 0.001
        radians_per_unit = 0.01745
        gripper_closed = 1
        gripper_open = -1""")
    options += ["--record", tmp_path / "run.mcap", "--max-steps", 1]
    run = tendon("run", "go", "--sim", "--policy", peers.openpi(lambda *_: reply), *options)
    assert run["state"] == pytest.approx([0.34, -0.09, 0.24, 0, -0.27, 0.1745, 0], abs=0.02)
    assert run["state"][:3] == pytest.approx([0.34, -0.09, 0.24], abs=0.002)
    (seen,) = peers.observations
    assert set(seen) == {"cam", "task", "q"}
    assert seen["q"] == pytest.approx([0.26, 0, np.arctan2(-0.09, 0.3)], abs=0.05)
    picture = recordings.read(tmp_path / "run.mcap")["/camera/image"][0]
    (tmp_path / "frame.png").write_bytes(base64.b64decode(picture["data"]))
    theirs = image_tools.resize_with_pad(np.array(Image.open(tmp_path / "frame.png")), 96, 96)
    assert np.abs(seen["cam"].transpose(1, 2, 0).astype(int) - theirs).max() <= 2


@pytest.mark.parametrize(
    "text, words",
    [
        ("rate = 5", "line 2: unknown field `rate`"),
        ("[actions]\nrate_hz = nan", "line 3: NaN is out of range; give 1 to 50 Hz"),
        ("[actions]\nrate_hz = 51", "out of range"),
        ("[actions]\nwidth = 14\nfirst_column = 8", "give 0 to 7"),
        ("[actions]\ngripper_closed = 1", "must differ"),
        ("[actions]\nkind = 'joints'", "displacement, pose"),
        ("[keys]\nimage = 'prompt'", "two parts are named `prompt`"),
        (f"api_key = '{KEY}'", "unknown field `api_key`"),
        (f"key_scheme = 'Bearer {KEY}'", "Api-Key, Bearer"),
    ],
)
def test_a_wrong_policy_file_is_refused_before_connecting(tendon, peers, text, words):
    run = tendon(
        "run", "--sim", "--policy", peers.openpi(still), *peers.policy_file(text), status=1
    )
    assert words in run["error"] and KEY not in run["stderr"] and not peers.requests


def test_the_manuals_policy_file_loads_as_windows_saves_it(tendon, peers, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/reference/policy-file.md").read_text()
    text = re.search(r"```toml\n(.*?)```", manual, re.S)[1].replace("rate_hz", "Rate_Hz")
    (tmp_path / "p.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    options = ["--policy-file", tmp_path / "p.toml", "--max-steps", 0]
    assert (
        "poses at 15 Hz"
        in tendon("run", "--sim", "--policy", peers.openpi(still), *options)["stderr"]
    )


def raw(socket, data):
    socket.socket.sendall(data)


def frame_header(length, first=0x82):
    return struct.pack(">BBQ", first, 127, length)


def pour(write, piece=bytes(1 << 20)):
    for _ in range(GIGABYTE >> 20):
        write(piece)


def drip(write):
    for _ in range(300):
        write()
        time.sleep(0.1)


def flood(socket):
    """Pings, with the lock held that the server needs to read their answers."""
    with socket.protocol_mutex:
        pour(socket.socket.sendall, (b"\x89\x7d" + bytes(125)) * 20_000)


def with_nan(shape):
    actions = np.zeros(shape)
    actions.flat[-1] = np.nan
    return actions


def claiming(shape):
    return {**msgpack_numpy.pack_array(chunk(STILL, 1)), b"shape": shape}


def http_head(handler, length=None):
    size = f"Content-Length: {length}\r\n" if length else ""
    handler.wfile.write(f"HTTP/1.0 200 OK\r\n{size}\r\n".encode())


OPENPI_FAILURES = {
    "dropped": (lambda s: s.socket.shutdown(sockets.SHUT_RDWR), "policy_disconnected", "lost"),
    "closed": (lambda s: s.close(1011, "tired"), "policy_disconnected", "1011 tired"),
    "silent": (lambda s: None, "policy_timeout", "no answer in 2s"),
    "only_pings": (lambda s: drip(s.ping), "policy_timeout", "no answer"),
    "ping_flood": (
        flood,
        "policy_timeout",
        "no answer",
    ),
    "trickle": (
        lambda s: raw(s, frame_header(100_000)) or drip(lambda: raw(s, b"x")),
        "policy_timeout",
        "no answer",
    ),
    "error": (lambda s: "Traceback\n" + "x" * 10**6 + "KeyError: 3", "policy_error", "KeyError: 3"),
    "minus_100": (lambda s: {"actions": np.full((1, 7), -100)}, "parse_failure", "-100"),
    "nan": (lambda s: {"actions": with_nan((30, 7))}, "absurd_action", "step 30 of its answer"),
    "nan_in_padding": (lambda s: {"actions": with_nan((30, 32))}, "absurd_action", "NaN"),
    "millimetres": (lambda s: {"actions": chunk([5, *STILL[1:]])}, "absurd_action", "metres"),
    "narrow": (lambda s: {"actions": np.zeros((30, 6))}, "malformed_reply", "[30, 6]"),
    "joints": (lambda s: {"actions": np.zeros((10, 8))}, "malformed_reply", "[10, 8]"),
    "two_arms": (lambda s: {"actions": np.full((30, 32), 0.01)}, "malformed_reply", "[30, 32]"),
    "empty": (lambda s: {"actions": np.zeros((0, 7))}, "malformed_reply", "[0, 7]"),
    "batch": (lambda s: {"actions": np.zeros((2, 30, 7))}, "malformed_reply", "[2, 30, 7]"),
    "no_actions": (lambda s: {"action": chunk(STILL)}, "malformed_reply", "no `actions`"),
    "false_shape": (lambda s: {"actions": claiming([1 << 40, 7])}, "malformed_reply", "56 bytes"),
    "nested": (lambda s: b"\x91" * 10**6, "malformed_reply", "nested"),
    "many_items": (lambda s: msgpack.packb([None] * 4_000_000), "malformed_reply", "items"),
    "gigabyte": (
        lambda s: raw(s, frame_header(GIGABYTE)) or pour(s.socket.sendall),
        "oversized_reply",
        "4 MiB",
    ),
    "gigabyte_in_pieces": (
        lambda s: itertools.repeat(bytes(10**6), 1000),
        "oversized_reply",
        "MiB",
    ),
}

OPENVLA_FAILURES = {
    "dropped": (lambda h: None, "policy_disconnected", "lost"),
    "cut_off": (lambda h: http_head(h, 100), "policy_disconnected", "lost"),
    "silent": (lambda h: drip(lambda: None), "policy_timeout", "no answer"),
    "trickle": (
        lambda h: http_head(h, 100_000) or drip(lambda: h.wfile.write(b" ")),
        "policy_timeout",
        "no answer",
    ),
    "error": (lambda h: "error", "policy_error", "reports an error"),
    "status": (lambda h: h.reply(500, b"out of memory"), "policy_error", "out of memory"),
    "minus_100": (lambda h: np.full(7, -100.0), "parse_failure", "-100"),
    "nan": (lambda h: with_nan(7), "absurd_action", "NaN"),
    "narrow": (lambda h: np.zeros(6), "malformed_reply", "[6]"),
    "nested": (lambda h: h.reply(200, b"[" * 10**6), "malformed_reply", "nested"),
    "gigabyte": (lambda h: http_head(h, GIGABYTE) or pour(h.wfile.write), "oversized_reply", "MiB"),
    "gigabyte_unsaid": (lambda h: http_head(h) or pour(h.wfile.write), "oversized_reply", "MiB"),
}


@pytest.mark.parametrize(
    "protocol, name",
    [("openpi", name) for name in OPENPI_FAILURES]
    + [("openvla", name) for name in OPENVLA_FAILURES],
)
def test_a_failure_in_mid_chunk_stops_the_arm_with_its_cause(tendon, peers, protocol, name):
    fail, cause, words = (OPENPI_FAILURES if protocol == "openpi" else OPENVLA_FAILURES)[name]

    def policy(_, link):
        return fail(link) if len(peers.observations) > 1 else {"actions": chunk(FORWARD, 20)}

    options = peers.policy_file(f"timeout_s = {2 if cause == 'policy_timeout' else 60}")
    process = tendon.start("run", "--sim", "--policy", getattr(peers, protocol)(policy), *options)
    # A server that drips does so for 30 s, and after that the cause would be another.
    peak = 0
    while process.poll() is None:
        peak = max(peak, peak_megabytes(process.pid))
        time.sleep(0.002)
    output, errors = process.communicate()
    run = json.loads(output)
    assert (process.returncode, run["outcome"], run["cause"]) == (3, "stopped", cause)
    assert (run["steps"], run["torque_on"]) == (1, True)
    assert words in errors and len(errors) < 3000
    assert run["state"][0] < 0.342 and 0 < peak < 100


def test_an_answer_to_no_question_is_not_taken_for_the_next(tendon, peers):
    def twice(_, socket):
        raw(socket, 2 * (bytes([0x82, len(packed)]) + packed))

    packed = msgpack.packb({"actions": [FORWARD]})
    run = tendon("run", "--sim", "--policy", peers.openpi(twice), status=3)
    assert run["cause"] == "malformed_reply" and "without being asked" in run["stderr"]


def test_a_server_that_is_not_there_is_an_error_before_the_arm_moves(tendon, server):
    arm = server()
    with sockets.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        for scheme in ("ws", "http"):
            url = f"{scheme}://127.0.0.1:{unlistening.getsockname()[1]}"
            run = tendon("run", "go", *arm.arm, "--camera", arm.camera, "--policy", url, status=1)
            assert f"{url} failed: it cannot be reached" in run["error"]
    assert arm.state()["writes"] == 0


def test_openpi_is_warmed_up_before_the_arm_is_live(tendon, peers):
    warm_ups = []

    def compile_slowly(observation, _):
        warm_ups.append(observation)
        time.sleep(1.5)
        return {"actions": chunk(FORWARD)}

    run = ["run", "--sim", "--max-steps", 1, "--policy"]
    url = peers.openpi(still, warm_up=compile_slowly)
    state = tendon(*run, url, *peers.policy_file("timeout_s = 1"))["state"]
    assert state[0] == pytest.approx(0.3, abs=0.005)
    shapes = [
        {key: np.shape(part) for key, part in o.items()} for o in warm_ups + peers.observations
    ]
    assert len(shapes) == 2 and shapes[0] == shapes[1]
    tendon(*run, url, *peers.policy_file("warm_up = false"))
    assert len(warm_ups) == 1

    silent = tendon(*run, url, *peers.policy_file("timeout_s = 0.1"), status=1)
    assert "no first answer in 1s" in silent["error"]
    assert tendon(*run, peers.openpi(still, warm_up=lambda _, link: link.close()))["steps"] == 1


def test_a_reset_connects_again(tendon, peers):
    url = peers.openpi(lambda _, s: s.close() if len(peers.observations) == 2 else still())
    terminal = recordings.on_terminal(tendon, "run", "--sim", "--policy", url, "--max-steps", 3)
    terminal.expect(r"\(policy_disconnected\).*\[r\] reset")

    def is_taken(key, sign):
        # A menu ignores keys for its first fifty ticks, which a busy machine stretches.
        time.sleep(1)
        terminal.send(key)
        return terminal.expect([pexpect.TIMEOUT, sign], timeout=10)

    recordings.wait_for(lambda: is_taken("r", r"\[c\] continue"))
    recordings.wait_for(lambda: is_taken("c", "move: "))
    terminal.expect("step limit, after 3 steps")
    assert len(peers.requests) == 2


def everything_written(result, folder):
    texts = [json.dumps(result)]
    for path in filter(Path.is_file, folder.rglob("*")):
        is_recording = path.suffix == ".mcap"
        texts.append(
            json.dumps(recordings.read(path)) if is_recording else path.read_text("latin1")
        )
    return "\n".join(texts)


@pytest.mark.parametrize("protocol", ["openpi", "openvla"])
@pytest.mark.parametrize("login", ["", "someone:pa%24%24word@"])
def test_secrets_are_sent_and_never_kept(tendon, peers, tmp_path, monkeypatch, protocol, login):
    def echo(*_):
        path, headers = peers.requests[-1]
        said = f"you sent {path} {headers['Authorization']} pa$$word"
        return {**still(), "text": said} if len(peers.observations) == 1 else said

    monkeypatch.setenv("TENDON_API_KEY", KEY)
    url = getattr(peers, protocol)(echo).replace("://", f"://{login}") + "/room101?token=t0ken"
    run = tendon("run", "--sim", "--policy", url, status=3)
    basic = base64.b64encode(b"someone:pa$$word").decode()
    assert peers.requests[0][0] == "/room101?token=t0ken"
    assert peers.requests[0][1]["Authorization"] == (
        f"Basic {basic}" if login else f"Api-Key {KEY}"
    )
    written = everything_written(run, tmp_path)
    assert written.count("you sent") >= 4
    for secret in [KEY, "t0ken", "room101", basic, "someone", "%24word", *["$$word"] * bool(login)]:
        assert secret not in written


def test_a_key_file_and_its_scheme(tendon, peers, tmp_path):
    (tmp_path / "key").write_text(f"{KEY}\n", encoding="utf-8-sig", newline="\r\n")
    run = ["run", "--sim", "--max-steps", 0, "--policy", peers.openpi(still), "--api-key-file"]
    tendon(*run, tmp_path / "key", *peers.policy_file("key_scheme = 'bearer'"))
    assert peers.requests[0][1]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in str(tendon(*run, KEY, status=1))


def test_a_redirect_is_not_followed(tendon, peers, monkeypatch):
    def moved(socket, _):
        reply = socket.respond(307, "")
        reply.headers["Location"] = elsewhere
        return reply

    monkeypatch.setenv("TENDON_API_KEY", KEY)
    elsewhere = peers.openpi(still)
    run = tendon("run", "--sim", "--policy", peers.openpi(still, process_request=moved), status=1)
    assert "redirects are not followed" in run["error"] and not peers.requests
    target = peers.openvla(still)
    url = peers.openvla(lambda _, handler: handler.reply(307, b"", Location=target + "/act"))
    assert tendon("run", "--sim", "--policy", url, status=3)["cause"] == "policy_error"
    assert len(peers.requests) == 1


@pytest.mark.parametrize("protocol", ["openpi", "openvla"])
def test_tls_needs_a_trusted_certificate_for_that_host(tendon, peers, protocol):
    ca, context = peers.tls()
    url, run = getattr(peers, protocol)(still, context), ["run", "--sim", "--max-steps", 2]
    assert "--ca-file" in tendon(*run, "--policy", url, status=1)["error"]
    misnamed = url.replace("127.0.0.1", "localhost")
    assert "TLS failed" in tendon(*run, "--policy", misnamed, "--ca-file", ca, status=1)["error"]
    assert not peers.requests
    assert tendon(*run, "--policy", url, "--ca-file", ca)["steps"] == 2
