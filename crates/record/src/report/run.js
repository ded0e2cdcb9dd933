
const PLAY_MS = 400;
const DEGREES = 180 / Math.PI;

// The run on show, its plots, the frame, and the timer while it plays.
const shown = { run: null, plots: [], slide: 0, timer: null };

const isOpen = (opening) => opening >= 0.5;

function makePlots(run) {
  const { series, done, slides, spectra, setup } = run;
  const stops = run.stops.map((stop) => stop.time);
  const pick = slides.length ? (time) => showSlide(slides.findLastIndex((slide) => slide.time <= time)) : null;
  const overTime = (title, lines, dots) => plot({ title, lines, dots, stops, pick, end: series.seconds || 1, unit: "seconds" });
  const named = (names, points) => Object.fromEntries(names.map((name, index) => [name, points(name, index)]));
  const ofTicks = (value) => series.points.map((point) => [point.time, value(point)]);
  const ofActions = (names, scale) => named(names, (name) => done.map(([time, { action }]) => [time, action[`d${name}`] * scale]));
  const spectrum = (title, names, first, scale) => {
    const points = (_, axis) => spectra.frequencies.map((frequency, bin) => [frequency, spectra.amplitudes[bin][first + axis] * scale]);
    return plot({ title, lines: named(names, points), dots: true, end: 0.5, unit: "cycles per action (0.5 is a reversal at every action)" });
  };
  const [axes, angles] = [["x", "y", "z"], ["roll", "pitch", "yaw"]];
  const answered = slides.filter((slide) => slide.answer);
  const joints = ["waist", "shoulder", "elbow", "forearm", "wrist"];
  return [
    pathPlot(run),
    overTime("Actions: move, mm", ofActions(axes, 1e3), true),
    overTime("Actions: turn, degrees", ofActions(angles, DEGREES), true),
    spectra.frequencies.length && spectrum("Spectrum: move, mm", axes, 0, 1e3),
    spectra.frequencies.length && spectrum("Spectrum: turn, degrees", angles, 3, DEGREES),
    overTime("Gripper: 1 is open", {
      asked: done.flatMap(([time, { origin, action }]) => [[time, origin[6]], [time, action.gripper]]),
      measured: ofTicks((point) => point.opening),
    }),
    overTime(`Commanded jerk, rad/s³ (limit ${setup.limits.joint_jerk})`, { "worst joint": ofTicks((point) => point.jerk) }),
    overTime("Current, A", named(joints, (_, joint) => ofTicks((point) => point.amperes[joint]))),
    answered.length &&
      overTime("Answer latency, ms", named(["towers", "prefill", "decode"], (stage) => answered.map(({ time, answer }) => [time, answer[`${stage}_s`] * 1e3])), true),
    // A simulated clock is never late.
    !setup.scene &&
      overTime(`Loop latency, µs (99% woke within ${series.wakeup_p99_us})`, {
        "wake-up": ofTicks((point) => point.wakeup_us),
        compute: ofTicks((point) => point.compute_us),
      }),
  ].filter(Boolean);
}

function listEvents({ notes, outcomes, done }) {
  const tones = { stop: "bad", remedy: "", plan: "", planner: "", verdict: "", takeover: "", hand_back: "", edit: "" };
  const grips = done.filter(([, { origin, target }]) => isOpen(origin[6]) !== isOpen(target[6]));
  const events = [
    ...notes.map(([time, { name, message }]) => [time, name === "stop" ? `Safety stop: ${message}` : message, tones[name] ?? "warn"]),
    ...grips.map(([time, { step, target }]) => [time, `Step ${step} ${isOpen(target[6]) ? "opens" : "closes"} the gripper`]),
    ...outcomes.map(([time, { words, steps }]) => [time, `${words}, after ${count(steps, "step")}`]),
  ].sort((a, b) => a[0] - b[0]);
  return events.map(([time, words, tone]) => element("li", tone, element("time", "", `${time.toFixed(1)} s`), words));
}

function describeSetup({ model, scene, limits, rig_text, program, arguments: words }) {
  const span = (axis) => `${"xyz"[axis]} ${limits.workspace_low[axis]} to ${limits.workspace_high[axis]}`;
  return facts([
    ["Model", model && `${model.description}\nfingerprint ${model.fingerprint}`],
    ["Detector", model?.detector],
    ["Arm", scene ? `Simulated, seed ${scene.seed}` : "On a serial port"],
    ["Workspace", `${[0, 1, 2].map(span).join(", ")} m`],
    ["Speed", `At most ${limits.tool_speed} m/s at the tool, and ${limits.joint_speed} rad/s at a joint`],
    ["Rig file", rig_text ? element("details", "", element("summary", "", "Its text"), element("pre", "", rig_text)) : "None"],
    ["Command", `${program} ${words.join(" ")}`],
  ]);
}

/** What the arm made of the answer on a slide. */
function describeResult(run, index) {
  const { time, answer, detection, rejection } = run.slides[index];
  const own = answer ? run.done.filter(([at, { step }]) => at > time && step === answer.step).slice(0, answer.actions.length) : [];
  const finished = own.filter(([at]) => !run.outcomes.some(([end]) => time < end && end < at)).map(([, done]) => done);
  // An answer is also left unfinished by design: for a newer one, in a dry run, or at the operator's word.
  const stop = run.stops.find((stop) => slideOfStop(run, stop) === index);
  const millimetres = (state) => ["x", "y", "z"].map((name, axis) => `${name} ${(state[axis] * 1e3).toFixed(0)}`).join(" ");
  return facts([
    ["Detector", detection && (detection.pixel ? `${rejection ? "Best match has" : "Gripper found,"} score ${detection.score.toFixed(2)}` : "No gripper in this frame")],
    ["Target", finished.length > 0 && `${millimetres(finished.at(-1).target)} mm`],
    ["Held at", finished.find((done) => done.limit)?.limit, "warn"],
    ["Rejected", rejection, "warn"],
    ["Stopped", stop?.cause, "bad"],
  ]);
}

function showSlide(wanted) {
  const { slides } = shown.run;
  shown.slide = Math.max(0, Math.min(slides.length - 1, wanted));
  if (!slides.length) return;
  const { time, episode, jpeg, wrist_jpeg, is_by_hand, prompt, answer, detection } = slides[shown.slide];
  byId("scrubber").value = shown.slide;
  showEpisode(shown.run, episode);
  byId("frame").hidden = !jpeg;
  byId("frame").src = `data:image/jpeg;base64,${jpeg}`;
  byId("wrist").hidden = !wrist_jpeg;
  byId("wrist").src = `data:image/jpeg;base64,${wrist_jpeg}`;
  drawMarks(byId("marks"), prompt?.gripper, answer?.plan?.next_gripper);
  const isLast = slides[shown.slide + 1]?.episode !== episode && shown.run.episodes[episode]?.outcome;
  const unasked = is_by_hand ? "The operator has taken over" : detection ? "Not shown to the model" : isLast ? "How it ended" : "Between steps";
  byId("verbatim").parentElement.hidden = !prompt;
  byId("step").textContent = `${prompt ? `Step ${prompt.step}` : unasked}, at ${time.toFixed(1)} s`;
  const list = answer ? describeAnswer(answer) : facts([["Answer", prompt && "None came"]]);
  list.append(...describeResult(shown.run, shown.slide).children);
  byId("answer").replaceChildren(list);
  byId("verbatim").textContent = visible(`${prompt?.text ?? ""} ${answer?.text ?? ""}`);
  for (const { moveTo } of shown.plots) moveTo(time);
}

function play(isOn) {
  clearInterval(shown.timer);
  const isLast = () => shown.slide >= shown.run.slides.length - 1;
  if (isOn && isLast()) showSlide(0);
  shown.timer = isOn ? setInterval(() => (isLast() ? play(false) : showSlide(shown.slide + 1)), PLAY_MS) : null;
  byId("play").textContent = isOn ? "Pause" : "Play";
}

/** Returns whether the page holds that run. */
function showRun(index) {
  const data = byId(`run-data-${index}`);
  play(false);
  byId("run").hidden = !data;
  if (!data) return false;
  const run = (shown.run = JSON.parse(data.textContent));
  showHeadline(run);
  shown.plots = makePlots(run);
  byId("plots").replaceChildren(...shown.plots.map((made) => made.figure));
  byId("events").replaceChildren(...listEvents(run));
  byId("setup").replaceChildren(describeSetup(run.setup));
  byId("slides").hidden = !run.slides.length;
  byId("scrubber").max = run.slides.length - 1;
  showSlide(run.stops.length ? slideOfStop(run, run.stops.at(-1)) : 0);
  return true;
}

byId("previous").addEventListener("click", () => showSlide(shown.slide - 1));
byId("next").addEventListener("click", () => showSlide(shown.slide + 1));
byId("play").addEventListener("click", () => play(!shown.timer));
byId("scrubber").addEventListener("input", (event) => showSlide(event.target.valueAsNumber));
addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && shown.run && event.target !== byId("scrubber")) showSlide(shown.slide + move);
});
