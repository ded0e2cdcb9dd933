"""A stand-in for an OpenAI-compatible server."""

import base64
import contextlib
import http.server
import io
import json
import threading

from PIL import Image


def completion(text, finish_reason="stop"):
    message = {"role": "assistant", "content": text}
    return 200, json.dumps({"choices": [{"message": message, "finish_reason": finish_reason}]})


class Question:
    def __init__(self, path, headers, body):
        self.path, self.headers, self.body = path, headers, body
        (message,) = body["messages"]
        self.text = "".join(part.get("text", "") for part in message["content"])
        urls = [part["image_url"]["url"] for part in message["content"] if "image_url" in part]
        jpegs = [base64.b64decode(url.removeprefix("data:image/jpeg;base64,")) for url in urls]
        self.pictures = [Image.open(io.BytesIO(jpeg)) for jpeg in jpegs]


@contextlib.contextmanager
def chat_server(reply, models=("mock",), tls=None):
    """`reply` turns a Question into the model's words, or into a status and a body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.respond(200, json.dumps({"data": [{"id": name} for name in models]}))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.questions.append(question := Question(self.path, self.headers, body))
            answer = reply(question)
            self.respond(*(completion(answer) if isinstance(answer, str) else answer))

        def respond(self, status, body):
            with contextlib.suppress(OSError):
                self.send_response(status)
                self.send_header("Content-Length", len(body.encode()))
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/v1"
        server.questions = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
