"""Times steps through `tendon arm serve` on the emulated arm, with 640 x 480 frames.

    python benches/arm_server.py --seconds 600

The peer is a Python server that answers each request with a prepared reply of the same size.
"""

import argparse
import io
import json
import math
import multiprocessing
import subprocess
import tempfile
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from socket import create_server, socket
from typing import Any

import msgpack
import numpy as np
from PIL import Image
from tendon import Arm
from websockets.sync.server import ServerConnection, serve

ROOT = Path(__file__).resolve().parents[1]
RATE, SIZE = 30, (640, 480)


class Stream(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        picture = Image.open(ROOT / "tests/data/tabletop.jpg").resize(SIZE)
        # A picture that never changes is a frozen camera.
        frames = [io.BytesIO(), io.BytesIO()]
        for frame, quality in zip(frames, (85, 90), strict=True):
            picture.save(frame, "JPEG", quality=quality)
        while True:
            frames.reverse()
            jpeg = frames[0].getvalue()
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
            self.wfile.write(head.encode() + jpeg + b"\r\n")
            time.sleep(1 / RATE)


def peer(listener: socket) -> None:
    image = {"__ndarray__": True, "data": bytes(3 * math.prod(SIZE)), "dtype": "|u1"}
    fields = dict.fromkeys(
        ["time", "wrist_image", "stopped", "instruction", "success", "simulated"]
    )
    fields |= {"state": [0] * 7, "joints": [0] * 6, "limited": []}
    fields["image"] = image | {"shape": [*SIZE[::-1], 3]}

    def converse(connection: ServerConnection) -> None:
        connection.send(msgpack.packb({"server": "tendon-arm", "protocol": 1}))
        for _ in connection:
            connection.send(msgpack.packb(fields))

    serve(converse, sock=listener, compression=None).serve_forever()


def drive(address: str, seconds: float, pid: int) -> None:
    times, memory = [], []
    with Arm(address) as arm:
        arm.reset()
        began = time.perf_counter()
        for step in range(int(seconds * RATE)):
            time.sleep(max(0, began + step / RATE - time.perf_counter()))
            sent = time.perf_counter()
            seen = arm.step([0, 0.002 * math.sin(step / 20), 0, 0, 0, 0, 1], rate=RATE)
            times.append(1e3 * (time.perf_counter() - sent))
            assert seen.stopped is None, f"{seen.stopped} at step {step}"
            if step % RATE == 0:
                memory.append(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6)
        rate = len(times) / (time.perf_counter() - began)
    median, tail = np.quantile(times, [0.5, 0.99])
    print(f"  {rate:.1f} steps a second; median {median:.2f} ms, 99th percentile {tail:.2f} ms")
    print(f"  memory in each fifth: {[round(max(part)) for part in np.array_split(memory, 5)]} MB")


def main(seconds: float) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(*words: object) -> tuple[int, Any]:
            command = [ROOT / "target/release/tendon", "--json", *words, "--listen=127.0.0.1:0"]
            process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, start_new_session=True
            )
            stack.callback(process.wait)
            stack.callback(process.terminate)
            assert process.stdout
            return process.pid, json.loads(process.stdout.readline())

        camera, listener = HTTPServer(("127.0.0.1", 0), Stream), create_server(("127.0.0.1", 0))
        others = [
            multiprocessing.Process(target=camera.serve_forever, daemon=True),
            multiprocessing.Process(target=peer, args=[listener], daemon=True),
        ]
        for process in others:
            process.start()
        print("The peer:")
        drive(f"127.0.0.1:{listener.getsockname()[1]}", min(seconds, 20), others[1].pid or 0)
        start("sim", "serve", "--link", folder / "arm")
        options = ["--port", folder / "arm", "--record", folder / "arm.mcap"]
        pid, served = start(
            "arm", "serve", *options, f"--camera=http://127.0.0.1:{camera.server_port}"
        )
        print("Tendon, recording:")
        drive(served["address"], seconds, pid)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    main(parser.parse_args().seconds)
