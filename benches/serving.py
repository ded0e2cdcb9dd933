"""What `tendon serve` adds to an answer, beside a Python server that runs no model.

    .venv/bin/python benches/serving.py [--rounds 200]

Added time is a client's whole call, its own encoding included, less the model's stages as
`model ask` times them. The peer is what openpi's server does around its policy.
"""

import argparse
import asyncio
import http.client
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


def serve_nothing(listener: socket.socket) -> None:
    async def converse(link: ServerConnection) -> None:
        await link.send(msgpack_numpy.packb({}))
        async for message in link:
            msgpack_numpy.unpackb(message)
            reply = {"actions": np.zeros((1, 7)), "policy_timing": {"infer_ms": 0}}
            await link.send(msgpack_numpy.packb(reply))

    async def run() -> None:
        async with serve(converse, sock=listener, compression=None, max_size=None) as server:
            await server.serve_forever()

    asyncio.run(run())


def poster(address: str) -> Callable[[Any], Any]:
    link = http.client.HTTPConnection(address)

    def post(request: Any) -> Any:
        link.request("POST", "/act", json_numpy.dumps({**request, "chunk": True}).encode())
        return json_numpy.loads(link.getresponse().read())

    return post


def measure(clients: dict[str, Callable[[Any], Any]], request: Any, rounds: int) -> None:
    added: dict[str, list[float]] = {name: [] for name in clients}
    for _ in range(WARM_UP_ROUNDS + rounds):
        for name, ask in clients.items():
            started = time.perf_counter()
            reply = ask(request)
            took = (time.perf_counter() - started) * 1e3
            added[name].append(took - reply["policy_timing"]["infer_ms"])
    peer = np.median(added["peer"][WARM_UP_ROUNDS:])
    for name, times in added.items():
        median, high = np.percentile(times[WARM_UP_ROUNDS:], [50, 95])
        print(f"  {name}: {median:.2f} ms, {median / peer:.1f} × the peer; 95% under {high:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    listener = socket.create_server(("127.0.0.1", 0))
    multiprocessing.Process(target=serve_nothing, args=[listener], daemon=True).start()
    command = [TENDON, "--json", "serve", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            served = json.loads(server.stdout.readline())
            clients = {
                "WebSocket": WebsocketClientPolicy(served["websocket"]).infer,
                "POST /act": poster(served["address"]),
                "peer": WebsocketClientPolicy(*listener.getsockname()).infer,
            }
            for height, width in [(224, 224), (480, 640)]:
                print(f"{width} × {height}")
                image = np.full((height, width, 3), (170, 130, 90), np.uint8)
                request = {"image": image, "prompt": "pick up the red block", "gripper": [100, 60]}
                measure(clients, request, rounds)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
