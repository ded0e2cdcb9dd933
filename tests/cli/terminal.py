"""Tendon in a real terminal, with a screen to read."""

import time

import pexpect
import pyte


class Terminal:
    def __init__(self, tendon, *args):
        self.child = pexpect.spawn(tendon.binary, list(map(str, args)), dimensions=(30, 110))
        self.child.delaybeforesend = None
        self.screen = pyte.Screen(110, 30)
        self.stream = pyte.ByteStream(self.screen)

    def watch(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            try:
                self.stream.feed(self.child.read_nonblocking(65536, left))
            except (pexpect.TIMEOUT, pexpect.EOF):
                break

    def wait_for(self, words, times=1):
        give_up = time.monotonic() + 60
        while (text := "\n".join(self.screen.display)).count(words) < times:
            assert time.monotonic() < give_up, text
            self.watch(0.05)

    def press(self, key, pause=0.1):
        self.child.send(key)
        self.watch(pause)

    def hold(self, key, until, repeat=0.03):
        give_up = time.monotonic() + 60
        while not until():
            assert time.monotonic() < give_up, "\n".join(self.screen.display)
            self.press(key, repeat)
        self.watch(0.8)

    def answer(self, key, until):
        """Keys pressed just after a stop are ignored on purpose, so press until it is taken."""
        self.hold(key, lambda: until in "\n".join(self.screen.display), repeat=0.8)

    def status(self):
        self.child.expect(pexpect.EOF, timeout=60)
        return self.child.wait()
