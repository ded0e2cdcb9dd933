"""The report and the live page, in Chromium. TENDON_SCREENSHOTS names a folder for pictures."""

import http.server
import itertools
import json
import math
import os
import re
import shutil
import subprocess
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from parrot import make_parrot
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from recordings import HOSTILE, HOSTILE_SHOWN, heard, on_terminal, read, wait_for

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]
expect.set_options(timeout=60_000)
# Steps through every frame, and gives the text of each warning on the way.
WARNINGS = """() => shown.run.slides.flatMap((_, index) => {
  showSlide(index);
  return [...document.querySelectorAll("#run .warn, #run .bad")].map((found) => found.textContent);
})"""


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(60_000)
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def viewed(tendon):
    """Starts an interactive run with a live page, and gives the process and the page's address."""
    started = []

    def start(*args):
        started.append(tendon.start("run", *args, "--view", "-i", stdin=subprocess.PIPE))
        address = heard(started[-1], "page: (.*)")[1]
        heard(started[-1], "Type an instruction")
        return started[-1], address

    yield start
    for process in started:
        process.kill()
        process.wait()


def screenshot(page, name):
    if folder := os.environ.get("TENDON_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


def has_loaded(page, picture):
    page.wait_for_function("image => image.naturalWidth == 480", arg=page.query_selector(picture))


def test_the_report_steps_through_a_run_and_needs_nothing_else(tendon, page, tmp_path):
    run = tendon("run", "--sim", "--seed", 1, "--max-steps", 30)
    out, film = tmp_path / "page.html", tmp_path / "film.gif"
    tendon("report", run["recording"], "--out", out, "--animation", film)
    assert Image.open(film).n_frames == run["steps"] + 1

    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(out.as_uri())
    expect(page.locator("#instruction")).to_have_text(run["instruction"])
    page.click("#next")
    page.keyboard.press("ArrowRight")
    topics = read(run["recording"])
    plan, gripper = topics["/policy/answer"][2]["plan"], topics["/policy/prompt"][2]["gripper"]
    expect(page.locator("#step")).to_contain_text("Step 3")
    expect(page.locator("#answer")).to_contain_text(plan["reasoning"])
    has_loaded(page, "#frame")
    frame = page.locator("#frame").bounding_box()
    for ring, pixel in [("circle.gripper", gripper), ("circle.next", plan["next_gripper"])]:
        box = page.locator(ring).bounding_box()
        for axis, size, value in zip("xy", ["width", "height"], pixel, strict=True):
            centre = (box[axis] + box[size] / 2 - frame[axis]) / frame[size]
            assert centre * 224 == pytest.approx(value + 0.5, abs=0.5)

    for title in ["Tool path", "Actions", "Spectrum", "Gripper", "jerk", "Current", "latency"]:
        lines = page.locator(f"svg[aria-label*='{title}'] polyline[stroke]")
        points = lines.first.get_attribute("points")
        assert len(set(points.split())) > 3 and "NaN" not in points, title
    screenshot(page, "report")
    assert run["outcome"] == "success" and page.evaluate(WARNINGS) == []
    asked = [1.0] + [done["action"]["gripper"] for done in topics["/arm/action_done"]]
    changes = sum((a >= 0.5) != (b >= 0.5) for a, b in itertools.pairwise(asked))
    expect(page.locator("#events li", has_text="s the gripper")).to_have_count(changes)
    for x, words in (60, "Step 1,"), (570, "How it ended"):
        page.locator("svg[aria-label^='Current']").click(position={"x": x, "y": 50})
        expect(page.locator("#step")).to_contain_text(words)
    assert [url for url in requests if not url.startswith("data:")] == [out.as_uri()]


def test_a_report_shows_a_stop_and_a_run_with_no_frames(tendon, page):
    run = tendon("run", "--sim", "--fault", "collision@3", status=3)
    for recording in run, tendon("replay", run["recording"], "--sim", status=3):
        page.goto(Path(tendon("report", recording["recording"])["page"]).as_uri())
        expect(page.locator("#outcome")).to_have_text("Stopped")
        expect(page.locator("#events")).to_contain_text("Safety stop: collision")
        alert = page.locator("#alerts")
        expect(alert).to_contain_text("Safety stop: collision, at step 3")
        expect(alert).to_contain_text("clear its way")
        assert alert.bounding_box()["y"] < 200
        expect(page.locator("figcaption", has_text="Current")).to_contain_text("safety stop")
    expect(page.locator("#slides")).to_be_hidden()


def test_a_report_gives_each_instruction_its_ending_and_each_rejected_frame_its_reason(
    tendon, page
):
    run = tendon("run", "--sim", "--fault", "gripper_lost@2", status=3)
    page.goto(Path(tendon("report", run["recording"])["page"]).as_uri())
    expect(page.locator("#alerts")).to_contain_text("gripper_lost, at step 2")
    expect(page.locator("#answer")).to_contain_text("Rejected")
    screenshot(page, "report-stop")

    tasks = ["pick up the blue block", "pick up the red block"]
    typed = f"{tasks[0]}\nn\n{tasks[1]}\ny\ny\n"
    run = tendon("run", "--sim", "-i", "--step", "--max-steps", 2, input=typed)
    page.goto(Path(tendon("report", run["recording"])["page"]).as_uri())
    for index, ending in enumerate(["Ended by the operator", "Reached the step limit"]):
        page.locator("#episodes button").nth(index).click()
        expect(page.locator("#instruction")).to_have_text(tasks[index])
        expect(page.locator("#outcome")).to_have_text(ending)
    screenshot(page, "report-instructions")


def test_only_a_success_is_green(tendon, page):
    run = tendon("run", "--sim", "--max-steps", 1)
    page.goto(Path(tendon("report", run["recording"])["page"]).as_uri())
    expect(page.locator("#outcome")).to_have_text("Reached the step limit")
    assert page.locator("#outcome.good").count() == 0
    tones = {"judge": "good", "check_passed": "good", "no_progress": "", "key": ""}
    tones |= dict.fromkeys(["stop", "check_failed", "planner_failed"], "bad")
    assert {end: page.evaluate("end => toneOf({ended_by: end})", end) for end in tones} == tones


def test_text_stays_text_in_a_report(tendon, page, tmp_path):
    model = make_parrot(tendon, tmp_path, HOSTILE)
    run = tendon("run", HOSTILE, "--sim", "--max-steps", 1, "--model", model)
    page.goto(Path(tendon("report", run["recording"])["page"]).as_uri())
    for place in "#instruction", "#answer", "#verbatim", "#setup":
        expect(page.locator(place)).to_contain_text(HOSTILE_SHOWN)
    assert page.locator("img:not(#wrist)").count() == 1


def test_an_evaluations_report_leads_from_the_table_to_a_trial_and_back(tendon, page, tmp_path):
    (other := tmp_path / "emma-x-finetuned-on-the-kitchen-Q4_K_M.gguf").symlink_to(
        tendon.demo_model
    )
    done = tendon("eval", "tabletop", "--sim", "--trials", 1, "--max-steps", 1, "--against", other)
    trials = json.loads(Path(done["folder"], "results.json").read_text())["trials"]
    page.goto(Path(tendon("report", done["folder"])["page"]).as_uri())
    expect(page.locator("#evaluation-source")).to_have_text("Simulated evaluation")
    expect(page.locator("tr.all")).to_contain_text("0/12")
    asked = [trial["instruction"] for trial in trials[:12]]
    assert page.locator("tr.task td:first-child").all_inner_texts() == asked
    assert page.locator(".scrolls").evaluate("card => card.scrollWidth <= card.clientWidth")
    screenshot(page, "evaluation")

    for go_back in lambda: page.click("#back"), page.go_back:
        page.click("#square-5")
        expect(page.locator("#instruction")).to_have_text(trials[4]["instruction"])
        expect(page.locator("#trial")).to_contain_text("0 in 1 step: the named block was never")
        has_loaded(page, "#frame")
        screenshot(page, "trial")
        go_back()
        expect(page.locator("#table")).to_be_visible()
        expect(page.locator("#run")).to_be_hidden()


def test_the_live_page_shows_a_run_and_its_button_stops_the_arm(viewed, page):
    run, address = viewed("--sim", "--seed", 1)
    page.goto(address)
    # However long the browser takes, the arm has work left.
    print("pick up the blue block\n" + "/again\n" * 50, file=run.stdin, flush=True)
    expect(page.locator("#instruction")).to_have_text("pick up the blue block")
    expect(page.locator("#answer")).to_contain_text("Reasoning")
    expect(page.locator("#gauges output")).to_have_count(4)
    has_loaded(page, "#camera")
    screenshot(page, "live")

    page.click("#stop")
    result = json.loads(run.communicate(timeout=60)[0])
    assert (run.returncode, result["cause"], result["torque_on"]) == (3, "stop_key", True)
    ticks = read(result["recording"])["/arm/servos"]
    stopped = [tick["state"][:3] for tick in ticks if tick["stopped"]]
    assert math.dist(stopped[0], stopped[-1]) < 0.03
    expect(page.locator("#activity")).to_contain_text("exited. Last seen: Stopped (stop_key)")
    expect(page.locator("#outcome")).to_contain_text("safety stop (stop_key)")
    has_loaded(page, "#camera")


def test_the_live_page_draws_no_ring_on_a_frame_without_the_gripper(viewed, page):
    run, address = viewed("--sim", "--seed", 1, "--fault", "gripper_lost@4")
    page.goto(address)
    print("pick up the blue block", file=run.stdin, flush=True)
    expect(page.locator("circle.gripper")).to_have_count(1)
    expect(page.locator("#outcome.bad")).to_contain_text("gripper_lost")
    assert page.locator("#marks circle").count() == 0


def test_the_live_page_has_no_picture_at_first_and_says_when_it_is_cut_off(viewed, page):
    run, address = viewed("--sim", "--dry-run")
    page.goto(address)
    expect(page.locator("#activity")).to_have_text("At rest (dry run)")
    assert page.locator("img:visible").count() == 0
    run.kill()
    expect(page.locator("#activity")).to_contain_text("this button cannot stop the arm")


def test_the_live_pages_words_match_the_arms_true_motion(tendon, server, page):
    arm = server()
    source = ["--camera", arm.camera, "--model", tendon.demo_model]
    run = on_terminal(
        tendon, "run", arm.task, *arm.arm, *source, "--view", "--step", "--speed", 0.5
    )
    run.expect(r"page: (\S+)\r")
    page.goto(run.match[1])
    seen = []

    def watch_until(words):
        """Notes the page's words, with the true joints just before they were read."""

        def sample():
            seen.append((arm.state()["joints"], page.inner_text("#activity")))
            assert not re.search("servo_silent|late_cycles", seen[-1][1]), seen[-1][1]
            return words in seen[-1][1]

        wait_for(sample)
        screenshot(page, "live-" + re.sub(r"\W+", "-", words))

    def rest(words):
        watch_until(words)
        before = arm.state()["joints"]
        time.sleep(0.5)
        assert arm.state()["joints"] == pytest.approx(before, abs=0.005)
        assert words in page.inner_text("#activity")

    rest("Holding, waiting for approval")
    run.send("\r")
    watch_until("Moving")
    page.click("#stop")
    rest("Stopped (stop_key), holding")
    run.expect_exact("[p] park")
    run.send("p")
    watch_until("Parking")
    assert page.locator("#marks circle").count() == 0
    rest("Tendon has exited. Last seen: Parked, torque off")
    assert not any(arm.state()["torque_on"])
    expect(page.locator("#outcome")).to_contain_text("safety stop (stop_key)")

    # The page trails the arm by its polling, so each saying is judged by the samples around it.
    for samples in (seen[index : index + 15] for index in range(len(seen) - 14)):
        moves = [math.dist(a[0], b[0]) > 0.004 for a, b in itertools.pairwise(samples)]
        says_moving = [words in ("Moving", "Parking") for _, words in samples]
        # The last two sayings may have been read after the arm came to rest.
        assert not (all(moves) and not says_moving[-3]), samples
        assert not (not any(moves) and all(says_moving)), samples


def test_on_a_port_the_page_has_the_cameras_stream_and_the_button(tendon, server, viewed, page):
    arm = server()
    run, address = viewed(*arm.arm, "--camera", arm.camera, "--model", tendon.demo_model)
    page.goto(address)
    has_loaded(page, "#camera")
    page.click("#stop")
    expect(page.locator("#activity")).to_contain_text("Stopped")
    before = arm.state()
    result = json.loads(run.communicate(arm.task, timeout=60)[0])
    assert (result["cause"], result["steps"]) == ("stop_key", 0), "it stays stopped"
    assert arm.state()["joints"] == pytest.approx(before["joints"], abs=0.02)
    page.goto(Path(tendon("report", result["recording"])["page"]).as_uri())
    assert "Loop latency, µs" in page.inner_text("#plots")


def test_the_live_page_keeps_text_as_text_and_stops_at_a_key(tendon, viewed, page, tmp_path):
    model = make_parrot(tendon, tmp_path, HOSTILE)
    run, address = viewed(HOSTILE, "--sim", "--max-steps", 1, "--model", model)
    page.goto(address)
    expect(page.locator("#instruction")).to_have_text(HOSTILE_SHOWN)
    expect(page.locator("#answer")).to_contain_text(HOSTILE_SHOWN)
    assert page.locator("img:not(#wrist)").count() == 2
    page.keyboard.press("Escape")
    heard(run, "stop button was pressed")
    assert json.loads(run.communicate(timeout=60)[0])["cause"] == "stop_key"


class EmptyPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body>")


def status_of(url, method="GET", **headers):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, None, headers, method=method)).status
    except urllib.error.HTTPError as refusal:
        return refusal.status


FROM_ELSEWHERE = """async (address) => {
  const loads = (tag, path) => new Promise((done) => {
    const made = Object.assign(document.createElement(tag), { src: address + path });
    [made.onload, made.onerror] = [() => done(true), () => done(false)];
    document.body.append(made);
  });
  await fetch(address + "stop", { method: "POST", mode: "no-cors" }).catch(() => {});
  await loads("iframe", "");
  const reads = await fetch(address + "status").then(() => true, () => false);
  return [reads, await loads("img", "frame"), await loads("script", "live.js")];
}"""


def test_another_origin_can_neither_read_nor_command_even_with_the_address(viewed, page):
    run, address = viewed("pick up the blue block", "--sim", "--max-steps", 1)
    assert address.startswith("http://127.0.0.1:")
    page.goto(address)
    has_loaded(page, "#camera")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), EmptyPage) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{other.server_port}"
        page.goto(origin)
        assert page.evaluate(FROM_ELSEWHERE, address) == [False, False, False]
        assert page.frames[1].locator("#stop").count() == 0
        other.shutdown()

    assert status_of(address + "status") == 200
    assert status_of(address + "stop", "POST", Origin=origin) == 403
    assert status_of(address + "stop", "POST", Origin="null") == 403
    assert status_of(address + "stop") == 405
    assert status_of(address.rsplit("/", 2)[0] + "/stop", "POST") == 404
    assert json.loads(run.communicate(timeout=60)[0])["cause"] is None


def test_a_datasets_page_shows_each_episodes_pictures_and_labels(tendon, page, tmp_path):
    tendon("dataset", "record", dataset := tmp_path / "set", "--sim", "--episodes", 2)
    tendon("dataset", "label", dataset)
    page.goto(Path(tendon("report", dataset)["page"]).as_uri())
    for folder in dataset.glob("episodes/*"):
        instruction = json.loads((folder / "episode.json").read_text())["instruction"]
        expect(page.locator("body")).to_contain_text(instruction)
    expect(page.locator("body")).to_contain_text("Reaching for")
    page.wait_for_function("[...document.images].some((image) => image.naturalWidth > 0)")
