"""Fixtures that run the built command as a user would."""

import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from peers import Peers

ROOT = Path(__file__).resolve().parents[2]
BINARY = os.environ.get("TENDON", str(ROOT / "target/release/tendon"))
DEMO_MODEL = ROOT / "models/demo.gguf"


def pytest_configure(config):
    """Gives each worker cores of its own, so that a model's threads do not wait for each other."""
    if worker := getattr(config, "workerinput", None):
        index, cores = int(worker["workerid"].removeprefix("gw")), sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[index :: worker["workercount"]] or cores)


def pytest_itemcollected(item):
    """The kernel passes a pty's bytes on from any core, so another test can make servos late."""
    if "one_core" in item.fixturenames:
        item.add_marker("alone")


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Keeps tests away from the user's own rig file and records."""
    for name in ("CONFIG", "STATE", "DATA"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / name.lower()))
    for name in ("TENDON_API_KEY", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def one_core():
    """Puts an emulator and its client on the same core.

    A hypervisor can freeze one core for 30 ms. To a client on another, the servos have then fallen
    silent, and it rightly stops the arm. On the same core, the two only lose three ticks together.
    """
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


class Tendon:
    binary = BINARY
    demo_model = DEMO_MODEL

    def __call__(self, *args, status=0, input="", timeout=300):
        """Runs to the end with --json. Returns its fields, with standard error under "stderr"."""
        done = subprocess.run(
            [BINARY, "--json", *map(str, args)],
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            # Or it would take the keyboard of whoever runs the tests.
            start_new_session=True,
        )
        assert status in (done.returncode, None), done.stdout + done.stderr
        assert "panicked" not in done.stderr
        return {**json.loads(done.stdout or "{}"), "stderr": done.stderr}

    def start(self, *args, **options):
        pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return subprocess.Popen(
            [BINARY, "--json", *map(str, args)],
            text=True,
            start_new_session=True,
            **{**pipes, **options},
        )


@pytest.fixture
def tendon():
    return Tendon()


class Server:
    """A running `tendon sim serve`."""

    def __init__(self, link, *args):
        self.process = Tendon().start("sim", "serve", "--link", link, "--listen=127.0.0.1:0", *args)
        fields = json.loads(self.process.stdout.readline())
        self.link, self.camera, self.task = fields["link"], fields["camera"], fields["task"]
        # Tests must also pass for a user without real-time rights.
        self.arm = ["--port", self.link, "--allow-no-realtime"]

    def state(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.camera + "state", timeout=10) as reply:
            return json.load(reply)

    def wait_until(self, condition, timeout=120):
        give_up = time.monotonic() + timeout
        while not condition(state := self.state()):
            assert time.monotonic() < give_up, state
            time.sleep(0.02)
        return state


@pytest.fixture
def server(tmp_path, one_core):
    """Call it, with further arguments for `sim serve`, to start a server."""
    started = []

    def start(*args):
        started.append(Server(tmp_path / f"arm{len(started)}", *args))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
        each.process.communicate(timeout=10)


@pytest.fixture
def peers(tendon, tmp_path):
    peers = Peers(tendon, tmp_path)
    with peers.stack:
        yield peers


@pytest.fixture
def shared():
    """The folder of real episodes and frames beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.exists():
        assert os.environ.get("TENDON_REQUIRE_SHARED") != "1", f"{folder} is missing"
        pytest.skip(f"no real episodes in {folder}")
    return folder
