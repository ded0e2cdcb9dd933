"""The other ends of the two protocols: servers for `--policy`, and clients for `serve`."""

import contextlib
import http.client
import http.server
import json
import ssl
import subprocess
import threading

import json_numpy
import numpy as np
import websockets.sync.server
from openpi_client import msgpack_numpy
from websockets.exceptions import ConnectionClosed

STILL = [0, 0, 0, 0, 0, 0, 1.0]


def chunk(step, steps=30):
    return np.tile(np.array(step, dtype=np.float64), (steps, 1))


class Peers:
    """Starts servers on loopback, and ends them with the test."""

    def __init__(self, tendon, folder):
        self.tendon, self.folder, self.stack = tendon, folder, contextlib.ExitStack()
        self.observations, self.requests = [], []

    def openpi(self, policy, tls=None, warm_up=None, **options):
        """`policy(observation, socket)` gives a map for openpi's encoder, or a raw message.

        `warm_up` does the same for the question that comes before the arm is live.
        """

        def converse(socket):
            self.requests.append((socket.request.path, socket.request.headers))
            with contextlib.suppress(ConnectionClosed, OSError):
                socket.send(msgpack_numpy.packb({}))
                for message in socket:
                    observation = msgpack_numpy.unpackb(message)
                    if b"stay still" in message:
                        reply = warm_up(observation, socket) if warm_up else {"actions": [STILL]}
                    else:
                        self.observations.append(observation)
                        reply = policy(observation, socket)
                    if reply is not None:
                        socket.send(msgpack_numpy.packb(reply) if type(reply) is dict else reply)

        server = websockets.sync.server.serve(
            converse, "127.0.0.1", 0, ssl=tls, compression=None, max_size=None, **options
        )
        return f"{'wss' if tls else 'ws'}://{self.keep(server)}"

    def openvla(self, policy, tls=None):
        """`policy(request, handler)` gives what json-numpy is to encode, or writes for itself."""
        peers = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                peers.requests.append((self.path, self.headers))
                body = self.rfile.read(int(self.headers["Content-Length"]))
                peers.observations.append(json_numpy.loads(body))
                with contextlib.suppress(OSError):
                    reply = policy(peers.observations[-1], self)
                    if reply is not None:
                        self.reply(200, json_numpy.dumps(reply).encode())

            def reply(self, status, body, **headers):
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.handle_error = lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        self.stack.callback(server.server_close)
        return f"{'https' if tls else 'http'}://{self.keep(server)}"

    def keep(self, server):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.stack.callback(server.shutdown)
        return f"127.0.0.1:{server.socket.getsockname()[1]}"

    def serve(self, *args):
        process = self.tendon.start("serve", "--listen=127.0.0.1:0", *args)
        self.stack.callback(process.communicate, timeout=10)
        self.stack.callback(process.terminate)
        return Served(process)

    def serve_arm(self, *args):
        """Starts `tendon arm serve`, and returns its address."""
        with open(self.folder / "arm.log", "a") as log:
            process = self.tendon.start("arm", "serve", "--listen=127.0.0.1:0", *args, stderr=log)
        self.stack.callback(process.communicate, timeout=10)
        self.stack.callback(process.terminate)
        return json.loads(process.stdout.readline())["address"]

    def policy_file(self, text):
        path = self.folder / "policy.toml"
        path.write_text(f"version = 1\n{text}\n")
        return ["--policy-file", path]

    def certificates(self):
        """A private authority's certificate, then a certificate and key that it gave loopback."""
        ca, ca_key, cert, key = (
            self.folder / f"{name}.pem" for name in ("ca", "cak", "own", "key")
        )
        new = ["openssl", "req", "-x509", "-nodes"]
        new += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        leaf = ["-CA", ca, "-CAkey", ca_key, "-addext", "subjectAltName=IP:127.0.0.1"]
        leaf += ["-addext", "basicConstraints=critical,CA:FALSE"]
        for more in (
            ["-subj", "/CN=lab", "-out", ca, "-keyout", ca_key],
            ["-subj", "/CN=gpu", "-out", cert, "-keyout", key, *leaf],
        ):
            subprocess.run(new + more, check=True, capture_output=True)
        return ca, cert, key

    def tls(self):
        """The authority's file, and a server's context."""
        ca, cert, key = self.certificates()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert, key)
        return ca, context


class Served:
    """A running `tendon serve`."""

    def __init__(self, process):
        self.process = process
        fields = json.loads(process.stdout.readline())
        self.address, self.websocket, self.url = (
            fields[k] for k in ("address", "websocket", "act")
        )
        self.endpoint = ("127.0.0.1", int(self.address.split(":")[1]))

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as link:
            link.request(method, path, body, headers)
            reply = link.getresponse()
            return reply.status, reply.read()

    def act(self, request, **headers):
        status, body = self.request("POST", "/act", json_numpy.dumps(request), **headers)
        return status, json_numpy.loads(body)

    def is_healthy(self):
        return self.request("GET", "/healthz") == (200, b"OK\n")

    def model_pid(self):
        children = subprocess.check_output(["pgrep", "-P", str(self.process.pid)], text=True)
        return int(children)


def peak_megabytes(pid):
    """Zero for a process that has ended and is still to be waited for."""
    with open(f"/proc/{pid}/status") as status:
        return sum(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024
