"""What `tendon serve` adds to an answer, beside a Python server that runs no model.

    .venv/bin/python benches/serving.py [--rounds 200]

Added time is a client's whole call, its own encoding included, less the model's stages as
`model ask` times them. Each protocol's peer decodes the request and encodes a reply. On a busy
machine the median is mostly waiting for a core; the least and the time computed say more.
"""

import argparse
import asyncio
import http.client
import http.server
import json
import multiprocessing
import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import json_numpy
import numpy as np
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from websockets.asyncio.server import ServerConnection, serve

ROOT = Path(__file__).parents[1]
TENDON = os.environ.get("TENDON", str(ROOT / "target/release/tendon"))
WARM_UP_ROUNDS = 5
NOTHING = {"actions": np.zeros((1, 7)), "policy_timing": {"infer_ms": 0}}


def serve_nothing(listener: socket.socket) -> None:
    async def converse(link: ServerConnection) -> None:
        await link.send(msgpack_numpy.packb({}))
        async for message in link:
            msgpack_numpy.unpackb(message)
            await link.send(msgpack_numpy.packb(NOTHING))

    async def run() -> None:
        async with serve(converse, sock=listener, compression=None, max_size=None) as server:
            await server.serve_forever()

    asyncio.run(run())


class NothingOverHttp(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        json_numpy.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = json_numpy.dumps(NOTHING).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


def poster(address: str) -> Callable[[Any], Any]:
    link = http.client.HTTPConnection(address)

    def post(request: Any) -> Any:
        link.request("POST", "/act", json_numpy.dumps({**request, "chunk": True}).encode())
        return json_numpy.loads(link.getresponse().read())

    return post


def processor_seconds(server: int) -> float:
    """Used so far by a server's own process, which does not run the model."""
    threads = Path(f"/proc/{server}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def measure(
    clients: dict[str, tuple[Callable[[Any], Any], int]], request: Any, rounds: int
) -> None:
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in clients}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name, (ask, server) in clients.items():
            used, started = processor_seconds(server), time.perf_counter()
            reply = ask(request)
            added = (time.perf_counter() - started) * 1e3 - reply["policy_timing"]["infer_ms"]
            used = processor_seconds(server) - used
            samples[name].append((added, used * 1e3))
    peer = np.median(samples["peer"][WARM_UP_ROUNDS:], axis=0)[0]
    for name, pairs in samples.items():
        waits, uses = np.transpose(pairs[WARM_UP_ROUNDS:])
        least, median, high = np.percentile(waits, [0, 50, 95])
        print(
            f"  {name}: median {median:.2f} ms ({median / peer:.1f} × the peer), least {least:.2f},"
            f" 95% under {high:.2f}; the server computes for {np.median(uses):.2f} ms"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    listener = socket.create_server(("127.0.0.1", 0))
    peer = multiprocessing.Process(target=serve_nothing, args=[listener], daemon=True)
    peer.start()
    web = http.server.HTTPServer(("127.0.0.1", 0), NothingOverHttp)
    web_peer = multiprocessing.Process(target=web.serve_forever, daemon=True)
    web_peer.start()
    command = [TENDON, "--json", "serve", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout and peer.pid and web_peer.pid
        try:
            served = json.loads(server.stdout.readline())
            sockets = {
                "WebSocket": (WebsocketClientPolicy(served["websocket"]).infer, server.pid),
                "peer": (WebsocketClientPolicy(*listener.getsockname()).infer, peer.pid),
            }
            posts = {
                "POST /act": (poster(served["address"]), server.pid),
                "peer": (poster(f"127.0.0.1:{web.server_port}"), web_peer.pid),
            }
            for height, width in [(224, 224), (480, 640)]:
                print(f"{width} × {height}")
                image = np.full((height, width, 3), (170, 130, 90), np.uint8)
                request = {"image": image, "prompt": "pick up the red block", "gripper": [100, 60]}
                measure(sockets, request, rounds)
                measure(posts, request, rounds)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
