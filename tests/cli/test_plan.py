"""Runs that follow a plan: typed, or written by a stand-in for a model."""

import json
import re
import signal
import threading

import pytest
import recordings
from chat_server import chat_server, completion
from peers import chunk
from recordings import on_terminal, wait_for

SIM = ["run", "--sim", "--seed", 3]
ERRAND = [*SIM, "--errand", 2]
# A few answers of the policy are enough for a step that a stand-in will judge.
QUICK = ["--answers-per-step", 3, "--yes"]


@pytest.fixture
def waver(peers):
    """A policy for verbs that the demo model was never taught, and may answer brokenly."""
    return [
        "--policy",
        peers.openpi(lambda *_: {"actions": chunk([0, 0.02, -0.01, 0, 0, 0, 1], 1)}),
    ]


def is_check(question):
    return "Answer yes or no" in question.text


def notes(recording, name):
    return [note["message"] for note in recording["/log"] if note["name"] == name]


def orders(path):
    return [command["kind"] for command in recordings.read(path)["/arm/command"]]


def errand(tendon, seed):
    task = ["run", "--sim", "--seed", seed, "--errand", 2]
    return task, tendon(*task, "--dry-run", "--max-steps", 0)["instruction"].split(", then ")


def test_a_typed_plan_does_an_errand_and_is_recorded(tendon, tmp_path):
    plan, record = tmp_path / "plan.txt", tmp_path / "run.mcap"
    # The demo model fails now and then.
    for seed in range(2, 6):
        task, steps = errand(tendon, seed)
        plan.write_text("".join(f"- {step}\n" for step in steps))
        record.unlink(missing_ok=True)
        run = tendon(*task, "--plan", plan, "--record", record, "--replans", 0)
        if run["outcome"] == "success":
            break
    assert (run["outcome"], run["judged"], run["plan"]["plans"]) == ("success", [2, 2], [steps])
    recording = recordings.read(record)
    assert [episode["instruction"] for episode in recording["/run/episode"]] == steps
    assert {prompt["instruction"] for prompt in recording["/policy/prompt"]} == set(steps)
    assert notes(recording, "plan") == [f"Plan:\n  1. {steps[0]}\n  2. {steps[1]}"]
    rest = "the picture and the arm have come to rest"
    assert notes(recording, "verdict") == [f"Done: {step} ({rest})" for step in steps]
    tendon("report", record, "--out", tmp_path / "run.html")
    assert tendon("replay", record, "--sim")["outcome"] == "finished"


def test_a_held_block_stays_held_between_steps(tendon, tmp_path):
    plan, record = tmp_path / "plan.txt", tmp_path / "run.mcap"
    for seed in range(2, 6):
        put = errand(tendon, seed)[1][0]
        plan.write_text(f"pick up({re.search('[a-z]+ block', put)[0]})\n2. {put}")
        record.unlink(missing_ok=True)
        # With no instruction the plan is the task, and --planner takes a typed plan too.
        run = tendon("run", "--sim", "--seed", seed, "--planner", plan, "--record", record)
        verdicts = [verdict["done"] for verdict in run["plan"]["verdicts"]]
        if verdicts == [True, True]:
            break
    assert (verdicts, run["outcome"]) == ([True, True], "success")
    assert [order for order in orders(record) if order != "act"] == ["grip", "travel"]


def test_the_judge_neither_ends_a_step_nor_passes_it(tendon):
    for seed in range(4):
        sim = ["run", "--sim", "--seed", seed]
        bare = tendon(*sim, "--max-steps", 40)
        if bare["outcome"] == "success" and "block" in bare["instruction"]:
            break
    block = re.search("[a-z]+ block", bare["instruction"])[0]
    lift = [*sim[:1], f"pick up the {block}", *sim[1:]]
    with chat_server(lambda q: "No." if is_check(q) else f"1. pick up({block})") as chat:
        run = tendon(*lift, "--planner", chat.url, "--yes", "--replans", 0)
    assert [verdict["done"] for verdict in run["plan"]["verdicts"]] == [False]
    assert run["outcome"] == "success" and run["steps"] > tendon(*lift)["steps"]


def test_a_failed_step_is_planned_again_and_then_given_up(tendon, waver, tmp_path):
    answers = iter(["1. wave()\n2. nod()", "Yes", "No", "Hmm.", "1. bow()", "Perhaps"])
    with chat_server(lambda _: next(answers)) as chat:
        flags = ["--planner", chat.url, *waver, *QUICK, "--record", tmp_path / "run.mcap"]
        run = tendon(*ERRAND, *flags)
    assert run["plan"]["plans"] == [["wave", "nod"], ["bow"]]
    verdicts = [(each["instruction"], each["done"]) for each in run["plan"]["verdicts"]]
    assert verdicts == [("wave", True), ("nod", False), ("bow", False)]
    assert (run["outcome"], run["ended_by"], run["steps"]) == ("failed", "check_failed", 9)

    replan, again = chat.questions[3].text, chat.questions[4].text
    assert "Already done, so leave it out: wave." in replan and "tried to nod" in replan
    assert "could not be used: it has no steps" in again
    assert len({question.pictures[0].tobytes() for question in chat.questions}) == 6
    assert len(notes(recordings.read(tmp_path / "run.mcap"), "planner")) == 6


def test_a_typed_step_is_tried_again_and_a_yes_cannot_overrule_empty_fingers(
    tendon, waver, tmp_path
):
    (plan := tmp_path / "plan.txt").write_text("wave()\npick up(red block)")
    with chat_server(lambda _: "Yes") as chat:
        run = tendon(*SIM, "--plan", plan, "--planner", chat.url, *waver, "--answers-per-step", 3)
    reasons = [verdict["reason"] for verdict in run["plan"]["verdicts"]]
    assert reasons == ["the planner said: Yes", *["the gripper holds nothing"] * 3]
    assert (len(chat.questions), len(run["plan"]["plans"])) == (1, 1)


def test_an_arm_in_motion_is_not_at_rest_and_max_steps_bounds_the_whole(tendon, tmp_path):
    (plan := tmp_path / "plan.txt").write_text("reach for(red block)")
    run = tendon(*SIM, "--plan", plan, "--answers-per-step", 4, "--max-steps", 6)
    (verdict,) = run["plan"]["verdicts"]
    assert (verdict["done"], run["ended_by"], run["steps"]) == (False, "step_limit", 6)
    assert "did not come to rest" in verdict["reason"]


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ("I would pick it up.", "no usable plan"),
        (completion("1. pick up(red block)", "length"), "cut off"),
        ("1. pick up(steel fork)", "copied from an example"),
        (f"1. lift({'q ' * 90})", "no usable plan"),
        ((500, "out of memory"), "out of memory"),
    ],
    ids=range(5),
)
def test_without_a_usable_plan_nothing_moves(tendon, tmp_path, answer, error):
    with chat_server(lambda _: answer) as chat:
        record = ["--record", tmp_path / "run.mcap"]
        run = tendon(*ERRAND, "--planner", chat.url, "--yes", *record, status=1)
    assert error in run["error"] and run["ended_by"] == "planner_failed"
    assert len(chat.questions) <= 3 and orders(tmp_path / "run.mcap") == []


def test_with_no_terminal_a_model_s_plan_is_only_shown(tendon):
    with chat_server(lambda _: "1. pick up(red block)") as chat:
        refused = tendon(*ERRAND, "--planner", chat.url, input="y\n", status=1)
        assert "--yes" in refused["error"] and not chat.questions
        shown = tendon(*ERRAND, "--planner", chat.url, "--dry-run")
    assert (shown["ended_by"], shown["steps"]) == ("plan_shown", 0)
    assert "1. pick up the red block" in shown["stderr"]


def test_a_server_is_held_to_a_schema_for_plans_and_verdicts(tendon, waver):
    def reply(question):
        schema = question.body["response_format"]["json_schema"]["schema"]
        if is_check(question):
            assert "yes" in schema["properties"]["answer"]["enum"]
            return json.dumps({"answer": "yes"})
        pattern = schema["properties"]["actions"]["items"]["pattern"]
        assert re.search(pattern, "put on(cup, plate)") and not re.search(pattern, "put it down")
        return json.dumps({"actions": ["wave()", "done()"]})

    with chat_server(reply) as chat:
        run = tendon(*ERRAND, "--planner", chat.url, *waver, *QUICK)
    assert (run["plan"]["plans"], run["ended_by"]) == ([["wave"]], "check_passed")


@pytest.mark.parametrize("field", ["response_format", "reasoning_effort"])
def test_a_field_that_a_server_refuses_is_left_out_from_then_on(tendon, field):
    answers = iter(["Hmm.", "<|begin_of_box|>1. lift(cup)<|end_of_box|>"])
    with chat_server(lambda q: (400, f"no {field}") if field in q.body else next(answers)) as chat:
        run = tendon(*ERRAND, "--planner", chat.url, "--dry-run")
    assert run["plan"]["plans"] == [["lift the cup"]]
    first, *later = (set(question.body) for question in chat.questions)
    assert later == [first - {field}] * 2


def test_each_plan_is_approved_and_the_operator_can_check(tendon, waver, tmp_path):
    answers = iter(["1. wave()", "1. nod()"])
    with chat_server(lambda _: next(answers)) as chat:
        flags = ["--check", "operator", "--answers-per-step", 2, "--record", tmp_path / "run.mcap"]
        run = on_terminal(tendon, *ERRAND, "--planner", chat.url, *waver, *flags)
        for shown, key in [("1. wave", "y"), ("Is it done: wave", "n"), ("1. nod", "")]:
            run.expect_exact(shown)
            run.expect_exact("[y/N]")
            run.sendline(key)
        run.expect_exact("Ended by the operator, after 2 steps")
    assert orders(tmp_path / "run.mcap") == ["grip", "travel", "act", "act"]


def test_the_operator_is_asked_although_the_fingers_feel_nothing(tendon, peers, tmp_path):
    (plan := tmp_path / "plan.txt").write_text("pick up(paper)")
    still = peers.openpi(lambda *_: {"actions": chunk([0, 0, 0, 0, 0, 0, 0], 1)})
    run = on_terminal(tendon, *SIM, "--plan", plan, "--policy", still, "--check=operator", "--yes")
    run.expect_exact("Is it done: pick up the paper")
    run.expect_exact("[y/N]")
    run.sendline("y")
    run.expect(r"after (\d+) steps")
    assert int(run.match[1]) <= 10


@pytest.mark.parametrize("event", ["interrupt", "camera"])
def test_the_arm_is_watched_while_the_planner_thinks(tendon, server, event):
    arm, silence = server(), threading.Event()
    camera = server() if event == "camera" else arm
    real = [*arm.arm, "--camera", camera.camera, "--model", tendon.demo_model]
    with chat_server(lambda _: silence.wait() and "late") as chat:
        run = tendon.start("run", "tidy up", *real, "--planner", chat.url, "--yes")
        wait_for(lambda: chat.questions or run.poll() is not None)
        if event == "camera":
            camera.process.terminate()
        else:
            run.send_signal(signal.SIGINT)
        result = json.loads(run.communicate(timeout=60)[0])
        silence.set()
    cause = "camera_frozen" if event == "camera" else "interrupt"
    assert (run.returncode, result["cause"], result["torque_on"]) == (3, cause, True)


def test_after_a_stop_and_a_reset_the_plan_goes_on_where_it_was(tendon, waver, tmp_path):
    (plan := tmp_path / "plan.txt").write_text("wave()\nnod()")
    with chat_server(lambda _: "Yes") as chat:
        flags = ["--plan", plan, "--planner", chat.url, *QUICK, "--record", tmp_path / "run.mcap"]
        run = on_terminal(tendon, *SIM, *flags, *waver, "--fault", "stop_key@5")
        run.delaybeforesend = 1.5
        for offer, key in [("[r] reset", "r"), ("[c] continue", "c")]:
            run.expect_exact(offer)
            run.send(key)
        run.expect_exact("passed its check, after 6 steps")
    assert orders(tmp_path / "run.mcap").count("travel") == 1


def test_a_plan_file_is_read_as_it_is_saved_or_refused_with_its_line(tendon, tmp_path):
    plan, text = (
        tmp_path / "plan.txt",
        "Task: Tidy\r\nActions:\r\n\r\n1. Put In(Café Cup, Bowl)\r\n",
    )
    for encoding in ("utf-8-sig", "utf-16"):
        plan.write_bytes(text.encode(encoding))
        run = tendon(*SIM, "--plan", plan, "--dry-run")
        assert (run["instruction"], run["plan"]["plans"]) == (
            "tidy",
            [["put the café cup in the bowl"]],
        )
    for content, error in [
        ("lift(cup)\nput(cup, plate)", "line 2"),
        (f"lift(cup)\nlift({'q ' * 90})", "step 2 of the plan"),
        ("#" * 70_000, "over the limit"),
    ]:
        plan.write_text(content)
        assert error in tendon(*SIM, "--plan", plan, status=1)["error"]
    plan.write_bytes("lift(cup)\nTask: crème".encode("cp1252"))
    assert "line 2" in tendon(*SIM, "--plan", plan, status=1)["error"]
    plan.write_text("lift(cup)")
    assert "terminal" in tendon(*SIM, "--plan", plan, "--check", "operator", status=1)["error"]
    assert "--planner" in tendon(*SIM, "--plan", plan, "--check", "model", status=1)["error"]
