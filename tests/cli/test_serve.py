"""`tendon serve`, with the unmodified openpi-client and a json-numpy client."""

import base64
import contextlib
import os
import shutil
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor, as_completed

import json_numpy
import numpy as np
import pytest
import recordings
from conftest import Tendon
from openpi_client import msgpack_numpy
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from parrot import make_parrot
from peers import peak_megabytes
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

KEY = "k3y-0f-the-lab"


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    """Frames of two simulated runs, each with its task and what `model ask` makes of it."""
    tendon, folder, questions = Tendon(), tmp_path_factory.mktemp("frames"), []
    for seed in (0, 1):
        path = folder / f"{seed}.mcap"
        task = tendon("run", "--sim", "--seed", seed, "--max-steps", 4, "--record", path)
        for picture in recordings.read(path)["/camera/image"]:
            (folder / "frame.png").write_bytes(base64.b64decode(picture["data"]))
            ask = ["model", "ask", task["instruction"], "--image", folder / "frame.png"]
            image = np.array(Image.open(folder / "frame.png"))
            questions.append((image, task["instruction"], tendon(*ask)))
    return questions


@pytest.fixture
def served(peers):
    return peers.serve()


def observe(question, **more):
    return {"observation/image": question[0], "prompt": question[1], **more}


def request(question, **more):
    return {"image": question[0], "instruction": question[1], **more}


@contextlib.contextmanager
def paused_model(served):
    os.kill(pid := served.model_pid(), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_request_for_another_scale_is_refused(tendon, peers, served, questions):
    named = peers.serve("--model", tendon.demo_model)
    for server, key, expected in [
        (served, "fractal20220817_data", 400),
        (named, "bridge_orig", 400),
        (named, "tendon", 200),
        (named, None, 200),
    ]:
        status, reply = server.act(request(questions[0], unnorm_key=key))
        assert status == expected
        assert status == 200 or 'scaled for "tendon"' in reply["message"]
    with pytest.raises(RuntimeError, match="bad_request"):
        WebsocketClientPolicy(named.websocket).infer(observe(questions[0], unnorm_key="viola"))

    run = ["run", "--sim", "--max-steps", 1, "--policy", named.url]
    assert tendon(*run)["steps"] == 1
    insisting = peers.policy_file("[observation]\nunnorm_key = 'bridge_orig'")
    assert tendon(*run, *insisting, status=3)["cause"] == "policy_error"


def test_a_model_copied_over_in_use_is_never_served(tendon, peers, questions, tmp_path):
    model = shutil.copyfile(tendon.demo_model, tmp_path / "model.gguf")
    served = peers.serve("--model", model)
    assert served.act(request(questions[0]))[0] == 200
    model.write_bytes(model.read_bytes().replace(b'"q99":[0.028', b'"q99":[0.056'))
    for _ in range(2):
        assert served.act(request(questions[0]))[1]["error"] == "unavailable"


def test_both_clients_get_what_model_ask_gives(served, questions):
    client = WebsocketClientPolicy(served.websocket)
    assert client.get_server_metadata()["rate_hz"] == 5
    for question in questions + questions[::-1]:
        expected, reply = question[2], client.infer(observe(question))
        assert reply["actions"].tolist() == expected["actions"]
        assert all(reply[key] == expected[key] for key in ("tokens", "text", "plan", "gripper"))
        assert reply["reasoning"] == expected["plan"]["reasoning"]
        status, action = served.act(request(question, unnorm_key="bridge_orig"))
        assert (status, action.dtype, action.tolist()) == (200, "<f8", expected["actions"][0])

    _, reply = served.act(request(question, chunk=True))
    assert (reply["actions"].tolist(), reply["plan"]) == (expected["actions"], expected["plan"])
    _, nested = served.act({"encoded": json_numpy.dumps(request(question))})
    assert json_numpy.loads(nested).tolist() == expected["actions"][0]


def test_earlier_answers_save_passes_and_change_no_token(peers, questions):
    client = WebsocketClientPolicy(peers.serve().websocket)
    order = [0, 1, 0, 0, 0]
    replies = [client.infer(observe(questions[index])) for index in order]
    assert [reply["tokens"] for reply in replies] == [questions[i][2]["tokens"] for i in order]
    assert replies[-1]["forward_passes"] < replies[0]["forward_passes"] / 2


def test_a_given_pixel_replaces_the_detector(tendon, served, questions, tmp_path):
    image, task, expected = questions[0]
    x, y = expected["gripper"]
    Image.fromarray(image).save(tmp_path / "frame.png")
    ask = ["model", "ask", task, "--image", tmp_path / "frame.png", "--gripper", f"{x + 3},{y}"]
    client, expected = WebsocketClientPolicy(served.websocket), tendon(*ask)
    for pixel in ([x + 3, y], np.float32([x + 3.5, y]), [np.int64(x + 3), np.int64(y)]):
        reply = client.infer(observe(questions[0], gripper=pixel))
        assert (reply["gripper"], reply["tokens"]) == ([x + 3, y], expected["tokens"])


def test_padding_lets_openpis_broker_keep_its_horizon(peers, questions):
    client = WebsocketClientPolicy(peers.serve("--pad", 10).websocket)
    broker, own = ActionChunkBroker(client, 10), questions[0][2]["actions"]
    steps = [broker.infer(observe(questions[0]))["actions"].tolist() for _ in range(10)]
    assert steps == own + [[0] * 6 + own[-1][6:]] * (10 - len(own))


def test_a_bad_question_gets_an_error_and_the_next_an_answer(served, questions):
    image, task, expected = questions[0]
    client = WebsocketClientPolicy(served.websocket)
    for change, status, name, words in [
        ({"image": np.zeros_like(image)}, 422, "gripper_lost", "marker"),
        ({"gripper": [0, 0]}, 422, "gripper_lost", "found none"),
        ({"gripper": [300, 10]}, 400, "bad_request", "0 to 223"),
        ({"gripper": np.array([np.nan, 1])}, 400, "bad_request", "0 to 223"),
        ({"image": np.float32(image)}, 400, "bad_request", "uint8"),
        ({"image": image.transpose(2, 0, 1).copy()}, 400, "bad_request", "height, width, 3"),
        ({"image": image[:0]}, 400, "bad_request", "sides of 1"),
        ({"image": None}, 400, "bad_request", "has no"),
        ({"instruction": " "}, 400, "bad_request", "empty"),
        ({"instruction": "go " * 10**5}, 400, "bad_request", "too long"),
        ({"instruction": 7}, 400, "bad_request", "text"),
    ]:
        asked = {"image": image, "instruction": task, **change}
        found, reply = served.act(asked)
        assert (found, reply["error"]) == (status, name) and words in reply["message"]
        with pytest.raises(RuntimeError, match=f"{name}: .*{words}"):
            client.infer(asked)
    assert client.infer(observe(questions[0]))["tokens"] == expected["tokens"]


def test_a_broken_answer_is_an_error_and_never_an_action(tendon, peers, questions, tmp_path):
    model = make_parrot(tendon, tmp_path, "Done.\nNEXT GRIPPER: lost")
    served = peers.serve("--model", model)
    status, reply = served.act(request(questions[0]))
    assert (status, reply["error"]) == (422, "parse_failure")
    with pytest.raises(RuntimeError, match="parse_failure"):
        WebsocketClientPolicy(served.websocket).infer(observe(questions[0]))
    for url in (served.websocket, served.url):
        assert tendon("run", "--sim", "--policy", url, status=3)["cause"] == "parse_failure"


def test_size_and_nesting_are_limited(served):
    before = peak_megabytes(served.process.pid)
    assert served.request("POST", "/act", bytes(9 << 20))[0] == 413
    assert served.request("POST", "/act", iter([bytes(1 << 20)] * 9))[0] == 413
    assert b"nested" in served.request("POST", "/act", "[" * 10**6)[1]
    claim = {b"__ndarray__": True, b"data": b"", b"dtype": "|u1", b"shape": [4096, 4096, 3]}
    with connect(served.websocket) as link:
        link.recv()
        for message, words in [
            (b"\x91" * 10**6, "nested"),
            (b"\xdd\x00\x70\x00\x00" + b"\xc0" * (7 << 20), "items"),
            (msgpack_numpy.packb({"image": claim, "prompt": "go"}), "does not fit"),
            ("hello", "bad_request"),
        ]:
            link.send(message)
            assert words in link.recv()
        link.socket.sendall(struct.pack(">BBQI", 0x82, 0xFF, 10**9, 0))
        assert "too_large" in link.recv()
    assert served.is_healthy() and peak_megabytes(served.process.pid) < before + 60


@pytest.mark.parametrize("queue, least_busy", [(16, 0), (4, 11)])
def test_sixteen_clients_each_get_their_answer_or_a_busy_reply(peers, questions, queue, least_busy):
    served = peers.serve("--queue", queue)

    def ask(number):
        question = questions[number % len(questions)]
        if number % 2:
            status, reply = served.act(request(question, chunk=True))
            if status != 200:
                assert (status, reply["error"]) == (503, "busy")
                return "busy"
        else:
            try:
                reply = WebsocketClientPolicy(served.websocket).infer(observe(question))
            except RuntimeError as error:
                assert "busy: the queue is full" in str(error)
                return "busy"
        assert reply["actions"].tolist() == question[2]["actions"]
        return "answered"

    with ThreadPoolExecutor(16) as pool:
        with paused_model(served):
            asked = [pool.submit(ask, number) for number in range(16)]
            finishing = as_completed(asked, timeout=20)
            assert all(next(finishing).result() == "busy" for _ in range(least_busy))
        outcomes = [each.result() for each in asked]
    assert queue <= outcomes.count("answered") <= queue + 1


def test_pings_and_health_checks_are_answered_during_inference(served, questions):
    with connect(served.websocket) as link:
        link.recv()
        with paused_model(served):
            link.send(msgpack_numpy.packb(observe(questions[0])))
            assert link.ping().wait(20) and served.is_healthy()
        assert msgpack_numpy.unpackb(link.recv())["tokens"] == questions[0][2]["tokens"]


def test_pongs_that_are_never_read_do_not_pile_up(served):
    before = peak_megabytes(served.process.pid)
    with connect(served.websocket) as link, link.protocol_mutex:
        link.socket.sendall((b"\x89\xfd" + bytes(4 + 125)) * 400_000)
        assert peak_megabytes(served.process.pid) < before + 15


def test_slow_clients_shut_nobody_out(served, questions):
    regular = WebsocketClientPolicy(served.websocket)
    regular.infer(observe(questions[0]))
    head = b"POST /act HTTP/1.1\r\nHost: localhost\r\nContent-Length: 8000000\r\n\r\n{"
    with contextlib.ExitStack() as stack:
        for number in range(200):
            link = stack.enter_context(socket.create_connection(served.endpoint))
            link.sendall([b"", head[:20], head][number % 3])
        assert served.act(request(questions[0]))[0] == 200
        assert regular.infer(observe(questions[1]))["tokens"] == questions[1][2]["tokens"]
        # Each connection holds two descriptors.
        assert len(os.listdir(f"/proc/{served.process.pid}/fd")) < 2 * 64 + 30


def test_a_web_page_cannot_use_it(peers, questions):
    served, asked = peers.serve("--allow-host", "gpu.test"), request(questions[0])
    rebound = f"page.test:{served.endpoint[1]}"
    for headers in [
        {"Origin": "https://page.test"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": rebound},
        {"Host": rebound, "Origin": f"http://{rebound}"},
    ]:
        assert served.act(asked, **headers)[1]["error"] == "forbidden", headers
    with pytest.raises(InvalidStatus, match="403"):
        connect(served.websocket, origin="https://page.test")
    for headers in [
        {"Host": "LocalHost"},
        {"Host": "gpu.test"},
        {"Origin": f"http://{served.address}"},
    ]:
        assert served.act(asked, **headers)[0] == 200


def test_a_key_is_checked(peers, questions, monkeypatch):
    monkeypatch.setenv("TENDON_API_KEY", KEY)
    served, asked = peers.serve(), request(questions[0])
    assert served.is_healthy() and served.act(asked)[0] == 401
    assert served.act(asked, Authorization=f"Api-Key {KEY}x")[0] == 401
    assert served.act(asked, Authorization=f"Bearer {KEY}")[0] == 200
    with pytest.raises(InvalidStatus, match="401"):
        WebsocketClientPolicy(served.websocket, api_key=KEY[:-1])
    assert "actions" in WebsocketClientPolicy(served.websocket, api_key=KEY).infer(asked)


def test_it_encrypts_for_tendon_and_for_openpis_client(tendon, peers, monkeypatch):
    ca, cert, key = peers.certificates()
    served = peers.serve("--tls-cert", cert, "--tls-key", key)
    for url in (served.websocket, served.url):
        run = tendon("run", "--sim", "--max-steps", 1, "--policy", url, "--ca-file", ca)
        assert run["steps"] == 1 and url.startswith(("wss:", "https:"))
    monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    assert WebsocketClientPolicy(served.websocket).get_server_metadata()["server"] == "tendon"


def test_a_crashed_model_fails_the_health_check_until_it_is_back(
    tendon, peers, questions, tmp_path
):
    (model := tmp_path / "model.gguf").symlink_to(tendon.demo_model)
    served = peers.serve("--model", model)
    model.unlink()
    os.kill(served.model_pid(), signal.SIGKILL)
    assert served.act(request(questions[0]))[1]["error"] == "unavailable"
    recordings.wait_for(lambda: served.request("GET", "/healthz")[0] == 503)
    model.symlink_to(tendon.demo_model)
    recordings.wait_for(served.is_healthy)
    assert served.act(request(questions[0]))[1].tolist() == questions[0][2]["actions"][0]


def test_it_listens_on_loopback_and_says_when_the_port_is_taken(tendon, served):
    usage = tendon.start("serve", "--help").communicate()[0]
    assert "[default: 127.0.0.1:8000]" in usage
    assert "--listen" in tendon("serve", "--listen", served.address, status=1)["error"]
    served.process.terminate()
    assert served.process.wait(10) == 0
