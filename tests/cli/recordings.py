"""Reads recordings with Python's `mcap`, and drives a terminal, for the tests that need them."""

import json
import re
import time
from collections import defaultdict

import pexpect
from mcap.reader import make_reader

# Markup, a formula, a table's bar, an escape sequence and a change of direction.
HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> |*b* \x1b[2J\u202e"
HOSTILE_SHOWN = "=1+1 </script><img src=x onerror=alert(1)> |*b* \\u{1b}[2J\\u{202e}"


def read(path):
    """Each topic's messages, in the order in which they were written."""
    topics = defaultdict(list)
    with open(path, "rb") as file:
        reader = make_reader(file, validate_crcs=True)
        for _, channel, message in reader.iter_messages(log_time_order=False):
            topics[channel.topic].append(json.loads(message.data))
    return topics


def seconds(message):
    return message["timestamp"]["sec"] + message["timestamp"]["nsec"] / 1e9


def wait_for(condition, timeout=120):
    give_up = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.05)
    return result


def on_terminal(tendon, *args):
    return pexpect.spawn(tendon.binary, list(map(str, args)), encoding="utf-8", timeout=120)


def heard(process, pattern):
    """Reads standard error up to `pattern`, and fails with the rest if that never comes."""
    lines = []
    for line in process.stderr:
        if found := re.search(pattern, line):
            return found
        lines.append(line)
    raise AssertionError("".join(lines))
