"""A live camera on loopback, for tests that choose what it sees."""

import contextlib
import http.server
import io
import itertools
import threading
import time


@contextlib.contextmanager
def stream_of(picture, noisy=True):
    """Shows what `picture()` gives, and hangs up at None. Without noise, only a comment changes."""

    class Stream(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with contextlib.suppress(OSError):
                for number in itertools.count():
                    if (image := picture()) is None:
                        return
                    if noisy:
                        image = image.copy()
                        image.paste((number * 37 % 256,) * 3, (0, 0, 4, 4))
                    image.save(jpeg := io.BytesIO(), "JPEG", quality=90, comment=str(number))
                    self.wfile.write(b"--frame\r\n\r\n" + jpeg.getvalue() + b"\r\n")
                    time.sleep(0.05)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stream) as camera:
        threading.Thread(target=camera.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{camera.server_port}/"
        camera.shutdown()
