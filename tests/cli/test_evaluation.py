"""Suites: judged in the simulator, and scored by key on a port."""

import csv
import json
import shutil
import signal
import urllib.request
from pathlib import Path

import pexpect
import pytest
from markdown_it import MarkdownIt
from parrot import make_parrot
from peers import STILL, chunk
from recordings import HOSTILE, HOSTILE_SHOWN, heard, on_terminal, read, wait_for

CATEGORIES = ["in-domain", "new object", "spatial relation", "new instruction"]


def trials_in(folder):
    path = Path(folder, "results.json")
    return json.loads(path.read_text())["trials"] if path.exists() else []


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_simulated_suite_resumes_after_a_kill_and_gives_tables(tendon, tmp_path):
    command = ["eval", "tabletop", "--sim", "--trials", 1, "--max-steps", 2]
    folder = tmp_path / "data/tendon/evaluations/tabletop-1"
    first = tendon.start(*command)
    wait_for(lambda: len(trials_in(folder)) >= 2)
    first.send_signal(signal.SIGSTOP)
    assert "another evaluation" in tendon(*command, "--out", folder, status=1)["error"]
    first.kill()
    first.wait()
    kept = trials_in(folder)
    assert "other settings" in tendon(*command, "--overlap", "--out", folder, status=1)["error"]
    (rig := tmp_path / "rig.toml").write_text("version = 1\n[calibration]\nmass_scale = 1.1\n")
    for name, value in [("rig", rig), ("draft", "off"), ("detector", "appearance")]:
        refusal = tendon(*command, f"--{name}", value, "--out", folder, status=1)["error"]
        assert f"other settings ({name} " in refusal

    done = tendon(*command)
    assert (done["folder"], done["trials"], done["finished"]) == (str(folder), 12, True)
    trials = trials_in(folder)
    assert trials[: len(kept)] == kept
    assert [trial["task"] for trial in trials if trial["score"] is not None] == list(range(12))
    rows = [row for row in rows_of(folder / "table.csv") if row["level"] == "category"]
    assert [(row["category"], row["trials"]) for row in rows] == [(c, "3") for c in CATEGORIES]
    assert "simulated" in (folder / "table.md").read_text()

    last = folder / trials[-1]["recording"]
    replay = tendon("replay", last, "--sim", status=3 if trials[-1]["cause"] else 0)
    states = [[t["state"] for t in read(f)["/arm/servos"]] for f in (last, replay["recording"])]
    assert states[0] == states[1]


def test_a_model_that_is_replaced_is_not_scored_as_the_old_one(tendon, tmp_path):
    folder, second = tmp_path / "out", tmp_path / "second.gguf"
    shutil.copy(tendon.demo_model, second)
    other = make_parrot(tendon, tmp_path, "Other")
    command = ["eval", "tabletop", "--sim", "--trials", 1, "--max-steps", 1, "--no-record"]
    run = tendon.start(*command, "--against", second, "--out", folder)
    heard(run, "Results: ")
    other.replace(second)
    assert "has changed" in json.loads(run.communicate(timeout=120)[0])["error"]
    assert [trial["model"] for trial in trials_in(folder)] == [0] * 12


@pytest.mark.parametrize(
    "text, words",
    [
        ("[[task]]\ninstruction = 'go'", "version = 1"),
        ("version = 2", "upgrade"),
        ("version = 1", "0 tasks"),
        ("version = 1\n[[task]]\ninstruction = 'go'\nhalf_credt = ''", "half_credt"),
        ("version = 1\n[[task]]\ninstruction = ' '", "task 1"),
        ("version = 1\n[[task]]\ninstruction = 'lift the crème'", "save the file as UTF-8"),
        ("version = 1\n" + "[[task]]\ninstruction = 'go'\n" * 2, "task 2 repeats"),
        ("version = 1\n[[task]]\ninstruction = '" + "go " * 500 + "'", "too long"),
    ],
    ids=range(8),
)
def test_a_wrong_suite_is_refused_before_the_port_is_opened(tendon, tmp_path, text, words):
    (path := tmp_path / "suite.toml").write_text(text, encoding="cp1252")
    assert words in tendon("eval", path, "--port", tmp_path / "none", status=1)["error"]


def test_the_built_in_suite_is_the_papers(tendon, server, shared, tmp_path):
    arm, folder = server(), tmp_path / "out"
    source = ["--camera", arm.camera, "--model", tendon.demo_model, "--out", folder]
    assert "needs a terminal" in tendon("eval", *arm.arm, *source, status=1)["error"]
    session = on_terminal(tendon, "eval", "paper", *arm.arm, *source)
    session.expect_exact("0 of 120 trials")
    session.close(force=True)
    tasks = json.loads((folder / "results.json").read_text())["plan"]["tasks"]
    paper = json.loads((shared / "model/tasks.json").read_text())["tasks"]
    assert [task["instruction"] for task in tasks] == [task["instruction"] for task in paper]


def test_an_operator_scores_two_models_blind_through_a_void_and_a_crash(tendon, server, tmp_path):
    suite, folder = tmp_path / "suite.toml", tmp_path / "out"
    task = f"Instruction = {json.dumps(HOSTILE)}\r\nCategory = '@Odd'\r\nmax_steps = 1"
    suite.write_text(f"\ufeffversion = 1\r\n[[Task]]\r\n{task}")
    model = make_parrot(tendon, tmp_path, "Secret")
    for name in "alpha", "omega":
        (tmp_path / f"{name}.gguf").symlink_to(model)
    arm = server()
    command = ["eval", suite, *arm.arm, "--camera", arm.camera, "--trials", 1, "--out", folder]
    command += ["--detector", "marker"]
    command += ["--model", tmp_path / "alpha.gguf", "--against", tmp_path / "omega.gguf"]
    shown = []

    def play_until(question):
        """Presses the keys that lead there, and so also resets a stop on the way."""
        for _ in range(50):
            found = session.expect_exact([question, "the start pose", "[g] go", pexpect.EOF])
            shown.append(session.before)
            if found in (0, 3):
                break
            session.send("s" if found == 1 else "g")
        assert found == 0, shown[-1]

    def status():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        shown.append(opener.open(address + "status").read().decode())
        return json.loads(shown[-1])

    session = on_terminal(tendon, *command)
    session.expect(r"page: (\S+)\r")
    address = session.match[1]
    play_until("Set the scene")
    assert status()["ghost"] == 0
    play_until("[v] void")
    session.send("v")
    play_until("Why is it void?")
    session.send("-the cat walked in\r")
    play_until("[v] void")
    session.send("x")
    assert status()["answer"] is None
    session.send("5")
    play_until("Trial 2 of 2")
    wait_for(lambda: status()["ghost"], timeout=10)
    play_until("[v] void")
    session.kill(signal.SIGKILL)
    session.expect(pexpect.EOF)
    assert not (folder / "table.md").exists()
    assert "omega" not in Path(tendon("report", folder)["page"]).read_text()
    assert "omega" in Path(tendon("report", folder, "--unblind")["page"]).read_text()

    session = on_terminal(tendon, *command)
    play_until("Trial 2 of 2")
    play_until("[v] void")
    session.send("1")
    assert not any(word in "".join(shown) for word in ["alpha", "omega", "Secret", "\x1b"])
    assert HOSTILE_SHOWN in "".join(shown)
    session.expect_exact("The arm is holding")
    session.kill(signal.SIGTERM)
    wait_for(lambda: (folder / "trials.csv").exists())

    trials = rows_of(folder / "trials.csv")
    assert [trial["score"] for trial in trials] == ["", "0.5", "", "1"]
    assert trials[0]["model"] == trials[1]["model"] != trials[2]["model"] == trials[3]["model"]
    assert trials[0]["void_reason"] == "'-the cat walked in"
    assert (trials[0]["instruction"], trials[0]["category"]) == ("'" + HOSTILE_SHOWN, "'@odd")
    for trial in trials:
        setup = read(folder / trial["recording"])["/run/setup"][0]
        assert trial["model"] in setup["model"]["description"]

    tokens = MarkdownIt("js-default", {"html": True}).parse((folder / "table.md").read_text())
    cells = [[(c.type, c.content) for c in token.children] for token in tokens if token.children]
    assert [("text", HOSTILE_SHOWN)] in cells


def test_a_missing_rival_is_not_blamed_on_the_first_model(tendon, tmp_path):
    refused = tendon("eval", "tabletop", "--sim", "--against", tmp_path / "no.gguf", status=1)
    assert "no.gguf" in refused["error"] and "--model" not in refused["error"]


def test_own_tasks_and_heads_are_compared_in_pairs_and_a_score_is_undone(tendon, tmp_path):
    (suite := tmp_path / "own.toml").write_text(
        "version = 1\n[[task]]\ninstruction = 'Put the green block in the white bowl'\n"
    )
    folder = tmp_path / "out"
    command = ["eval", suite, "--sim", "--trials", 2, "--against", "flow", "--no-record"]
    tendon(*command, "--out", folder)
    trials = trials_in(folder)
    assert sorted(trial["model"] for trial in trials) == [0, 0, 1, 1]
    assert "Of 2 pairs" in (folder / "table.md").read_text()
    assert all(int(row["model_bytes"]) > 1e6 for row in rows_of(folder / "table.csv"))
    tendon(*command, "--out", folder, "--undo")
    assert [trial["score"] is None for trial in trials_in(folder)] == [0, 0, 0, 1, 0]
    assert "cannot score" in tendon("eval", "--sim", "--task", "fold the towel", status=1)["error"]
    worded = ["--task", "put the red block in the blue bowl", "--answers"]
    assert "leave out --answers" in tendon("eval", "--sim", *worded, status=1)["error"]


def test_commands_reset_and_score_against_a_server(tendon, server, peers, tmp_path):
    (suite := tmp_path / "suite.toml").write_text(
        "version = 1\n[[task]]\ninstruction = 'go; $(touch oops)'\nmax_steps = 1\n"
    )
    arm, folder, log = server(), tmp_path / "out", tmp_path / "log"
    url = peers.openpi(lambda *_: {"actions": chunk(STILL, 5)})
    command = ["eval", suite, *arm.arm, "--camera", arm.camera, "--trials", 1, "--out", folder]
    command += ["--model", make_parrot(tendon, tmp_path, "Going"), "--detector", "marker"]
    command += ["--against", url, "--reset-command", f'echo "$TENDON_INSTRUCTION" >> {log}']
    session = on_terminal(
        tendon, *command, "--score-command", 'test -s "$TENDON_RECORDING" && echo 0.5'
    )
    for question, key in [("the start pose", "s"), ("[g] go", "g"), ("The arm is holding", "q")]:
        session.expect_exact(question)
        session.send(key)
    session.expect(pexpect.EOF)
    assert [trial["score"] for trial in trials_in(folder)] == [0.5, 0.5]
    assert log.read_text() == "go; $(touch oops)\n" * 2 and peers.observations


def test_a_tasks_own_step_limit_holds_in_the_simulator(tendon, tmp_path):
    task = "[[task]]\ninstruction = 'Put the {} block in the white bowl'\n"
    (suite := tmp_path / "own.toml").write_text(
        "version = 1\n" + task.format("green") + "max_steps = 1\n" + task.format("red")
    )
    tendon("eval", suite, "--sim", "--trials", 1, "--max-steps", 3, "--out", tmp_path / "out")
    assert [trial["steps"] for trial in trials_in(tmp_path / "out")] == [1, 3]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--against query --overlap", "leave out --overlap"),
        ("--against ws://127.0.0.1:9 --think-every 2", "leave out --overlap"),
        ("--against flow --rotation compose", "leave out --rotation"),
        ("--head query --rotation compose", "leave out --rotation"),
        ("--model models/demo.gguf --preset tendon", "--preset is for a policy server"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(tendon, flags, words):
    assert words in tendon("eval", "--sim", *flags.split(), status=1)["error"]


def test_a_rival_server_takes_a_servers_flags(tendon, peers, tmp_path):
    url = peers.openpi(lambda *_: {"actions": chunk(STILL, 1)})
    rival = ["--against", url, "--preset", "tendon"]
    tendon("eval", "--sim", "--trials", 1, "--max-steps", 1, *rival, "--out", tmp_path / "out")
    assert [trial["model"] for trial in trials_in(tmp_path / "out")] == [0, 1]
