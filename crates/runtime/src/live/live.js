const POLL_MS = 100;
const ANSWER_WITHIN_MS = 2000;
// Closer to a boundary than this, in metres, a gauge changes colour.
const NEAR = 0.01;

let shownFrame = 0;
let shownAnswer = "";
let shownGhost = 0;
let shownWrist = 0;
let isLoading = false;
let awaitsEnd = false;
let hasEnded = false;

const request = (path, method) => fetch(path, { method, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });

function showActivity(words, tone) {
  byId("activity").textContent = words;
  byId("activity").className = `badge ${tone}`;
}

function showUnreachable() {
  if (hasEnded) return;
  showActivity("Not connected: this button cannot stop the arm", "bad");
  byId("stop").className = "unreachable";
}

async function stop() {
  const response = await request("stop", "POST").catch(() => null);
  if (!response?.ok) showUnreachable();
}

function showOutcome({ outcome, stop }) {
  byId("outcome").hidden = !outcome;
  if (!outcome) return;
  const words = outcome.ended_by === "stop" ? `safety stop (${stop})` : outcome.words;
  byId("outcome").textContent = visible(`Last run: ${words}, after ${count(outcome.steps, "step")}`);
  byId("outcome").className = `badge ${toneOf(outcome)}`;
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
  // Rebuilding an unchanged answer would undo the reader's selection.
  if (shownAnswer === (shownAnswer = JSON.stringify(answer))) return;
  const waiting = element("p", "muted", is_blind ? "Hidden, to keep the comparison blind." : "None yet.");
  byId("answer").replaceChildren(answer ? describeAnswer(answer) : waiting);
}

/** A picture is shown only once it has arrived, so that a failed request leaves the last one. */
async function loadPicture(path, frames) {
  isLoading = true;
  const picture = await fetch(path).then((response) => response.status === 200 && response.blob()).catch(() => null);
  isLoading = false;
  if (!picture) return;
  const camera = byId("camera");
  URL.revokeObjectURL(camera.src);
  camera.src = URL.createObjectURL(picture);
  camera.hidden = false;
  byId("no-picture").hidden = true;
  shownFrame = frames;
}

function showPictures({ has_feed, frames, wrist_frames, ghost, shows_prompt, prompt, answer }) {
  if (!isLoading && !hasEnded && (has_feed || frames !== shownFrame)) loadPicture(has_feed ? "camera" : "frame", frames);
  if (ghost && ghost !== shownGhost) byId("ghost").src = `ghost?${ghost}`;
  shownGhost = ghost;
  if (wrist_frames !== shownWrist && !hasEnded) byId("wrist").src = `wrist?${(shownWrist = wrist_frames)}`;
  byId("wrist").hidden = !wrist_frames;
  byId("ghost").hidden = byId("ghost-control").hidden = !ghost;
  byId("legend").hidden = Boolean(ghost) || byId("camera").hidden;
  const marked = shows_prompt && frames === shownFrame ? prompt : null;
  drawMarks(byId("marks"), marked?.gripper, marked && answer?.step === marked.step ? answer.plan?.next_gripper : null);
}

function show(status) {
  byId("stop").className = "";
  byId("source").textContent = status.is_simulated ? "Tendon live, simulated" : "Tendon live";
  byId("instruction").textContent = visible(status.instruction) || "Waiting for an instruction";
  byId("model").textContent = visible(status.model);
  showActivity(...status.activity);
  showOutcome(status);
  showThought(status);
  showLimits(status);
  showPictures(status);
}

async function follow() {
  const status = await request("status", "GET").then((response) => response.json()).catch(() => null);
  if (hasEnded) return;
  setTimeout(follow, status ? POLL_MS : ANSWER_WITHIN_MS);
  if (!status) return showUnreachable();
  show(status);
  if (!awaitsEnd) awaitEnd();
}

/** The server answers this as the program ends. If it is killed instead, the page is only cut off. */
async function awaitEnd() {
  awaitsEnd = true;
  const status = await fetch("end").then((response) => response.json()).catch(() => null);
  awaitsEnd = false;
  if (!status) return;
  hasEnded = true;
  show(status);
  const [words, tone] = status.activity;
  showActivity(`Tendon has exited. Last seen: ${words}`, tone);
  byId("stop").disabled = true;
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
