const POLL_MS = 100;
const ANSWER_WITHIN_MS = 2000;
// Closer to a boundary than this, in metres, a gauge changes colour.
const NEAR = 0.01;

let shownFrame = 0;
let shownAnswer = "";
let shownGhost = 0;

const request = (path, method) => fetch(path, { method, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });

function showActivity(words, tone) {
  byId("activity").textContent = words;
  byId("activity").className = `badge ${tone}`;
}

function showUnreachable() {
  showActivity("Not connected: this button cannot stop the arm", "bad");
  byId("stop").className = "unreachable";
}

async function stop() {
  const response = await request("stop", "POST").catch(() => null);
  if (!response?.ok) showUnreachable();
}

function activity(status) {
  if (status.stop) return [`Stopped (${status.stop}), holding`, "bad"];
  if (status.outcome) return [status.outcome, "good"];
  if (status.unfinished !== null) return ["Thinking", ""];
  return status.prompt ? ["Moving", ""] : ["Getting ready", ""];
}

function gauge(name, value, low, high, words, near) {
  const dot = element("i", near ? "near" : "");
  dot.style.left = `${100 * Math.min(1, Math.max(0, (value - low) / (high - low)))}%`;
  return [element("span", "", name), element("div", "track", dot), element("output", "", words)];
}

function showLimits({ state, limits, celsius, notes }) {
  byId("notes").replaceChildren(...notes.map((note) => element("li", "", note.message)));
  if (!state) return;
  const axes = ["x, forward", "y, left", "z, up"].flatMap((name, axis) => {
    const [value, low, high] = [state[axis], limits.workspace_low[axis], limits.workspace_high[axis]];
    return gauge(name, value, low, high, `${(value * 1e3).toFixed(0)} mm`, Math.min(value - low, high - value) < NEAR);
  });
  byId("gauges").replaceChildren(...axes, ...gauge("Gripper open", state[6], 0, 1, `${(state[6] * 100).toFixed(0)}%`));
  byId("limits").textContent =
    `Bars span the workspace. Speed limit ${(limits.tool_speed * 1e3).toFixed(0)} mm/s. Warmest servo ${celsius} °C.`;
}

function showThought({ prompt, answer, unfinished, is_blind }) {
  const isWriting = Boolean(unfinished);
  byId("step").textContent = prompt ? `Step ${isWriting ? prompt.step : (answer ?? prompt).step}` : "Answer";
  byId("unfinished").textContent = visible(unfinished ?? "");
  byId("unfinished").hidden = !isWriting;
  byId("answer").hidden = isWriting;
  drawMarks(byId("marks"), prompt?.gripper, answer?.step === prompt?.step ? answer?.plan?.next_gripper : null);
  // Rebuilding an unchanged answer would undo the reader's selection.
  if (shownAnswer === (shownAnswer = JSON.stringify(answer))) return;
  const waiting = element("p", "muted", is_blind ? "Hidden, to keep the comparison blind." : "None yet.");
  byId("answer").replaceChildren(answer ? describeAnswer(answer) : waiting);
}

function showPictures({ has_feed, frames, ghost }) {
  const camera = byId("camera");
  if (camera.complete && (has_feed || frames !== shownFrame)) {
    camera.src = `${has_feed ? "camera" : "frame"}?${Date.now()}`;
    shownFrame = frames;
  }
  if (ghost && ghost !== shownGhost) byId("ghost").src = `ghost?${ghost}`;
  shownGhost = ghost;
  byId("ghost").hidden = byId("ghost-control").hidden = !ghost;
  byId("legend").hidden = Boolean(ghost);
}

async function follow() {
  const status = await request("status", "GET").then((response) => response.json()).catch(() => null);
  setTimeout(follow, status ? POLL_MS : ANSWER_WITHIN_MS);
  if (!status) return showUnreachable();
  byId("stop").className = "";
  byId("source").textContent = status.is_simulated ? "Tendon live, simulated" : "Tendon live";
  byId("instruction").textContent = visible(status.instruction) || "Waiting for an instruction";
  byId("model").textContent = visible(status.model);
  showActivity(...activity(status));
  showThought(status);
  showLimits(status);
  showPictures(status);
}

// On the way down: a click would wait for the finger to lift. Assistive tools send only the click.
byId("stop").addEventListener("pointerdown", stop);
byId("stop").addEventListener("click", (event) => event.detail === 0 && stop());
addEventListener("keydown", (event) => {
  if (event.key !== " " && event.key !== "Escape") return;
  event.preventDefault();
  if (!event.repeat) stop();
});
byId("ghost-opacity").addEventListener("input", (event) => (byId("ghost").style.opacity = event.target.value));
follow();
