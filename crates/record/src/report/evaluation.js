
const SCORES = new Map([[1, ["good", "1"]], [0.5, ["warn", "½"]], [0, ["bad", "0"]], [null, ["muted", "–"]]]);

function rateWords(rate) {
  const [value, low, high] = (rate ?? []).map((share) => Math.round(share * 100 + 1e-9));
  return rate ? `${value}% (${low}–${high})` : "none";
}

function intervalBar(rate) {
  const svg = shape("svg", { viewBox: "-5 0 110 12", class: "interval" });
  if (!rate) return svg;
  const [value, low, high] = rate.map((share) => share * 100);
  const bar = (x1, x2, name) => shape("line", { x1, x2, y1: 6, y2: 6, class: name });
  svg.append(bar(0, 100, "range"), bar(low, high, "span"), shape("circle", { cx: value, cy: 6, r: 4 }));
  return svg;
}

function describeTrial({ plan, trials }, index) {
  const trial = trials[index];
  const reason = trial.reason ?? (trial.score === 0.5 && plan.tasks[trial.task].half_credit);
  const result = trial.score === null ? `is void (${trial.void_reason})` : `scored ${trial.score} in ${count(trial.steps, "step")}`;
  const stop = trial.cause ? `, stopped by ${trial.cause}` : "";
  return visible(`Trial ${index + 1}, of ${plan.models[trial.model].name}, ${result}${stop}${reason ? `: ${reason}` : ""}.`);
}

function trialButton(evaluation, index) {
  const [tone, sign] = SCORES.get(evaluation.trials[index].score);
  const button = element("button", `trial ${tone}`, element("span", "", sign));
  button.id = `square-${index + 1}`;
  button.title = `${visible(evaluation.trials[index].instruction)}\n${describeTrial(evaluation, index)}`;
  button.addEventListener("click", () => (location.hash = `trial-${index + 1}`));
  return button;
}

/** A simulated task's colours change with the seed, so its row names what was really asked. */
function taskCell(planned, instructions) {
  const [first, ...others] = new Set(instructions);
  const note = first === undefined ? "Not run yet" : others.length > 0 && `and ${count(others.length, "other instruction")} like it`;
  const cell = element("td", "", first ?? planned, note ? element("div", "muted", note) : "");
  cell.title = visible(others.join("\n"));
  return cell;
}

function tableRow(evaluation, { level, category, task, tallies }) {
  const { plan, trials } = evaluation;
  const isOwn = (trial) => level === "task" && plan.tasks[trial.task].instruction === task && plan.tasks[trial.task].category === category;
  const own = [...trials.keys()].filter((index) => isOwn(trials[index]));
  const cells = tallies.map((tally, model) =>
    element(
      "td",
      "",
      element("div", "number", intervalBar(tally.success_rate), ` ${tally.successes}/${tally.trials}, ${rateWords(tally.success_rate)}`),
      element("div", "muted", `Mean score ${rateWords(tally.mean_score)}`, level === "task" ? "" : `; ${tally.stops} stopped, ${tally.voided} void`),
      ...own.filter((index) => trials[index].model === model).map((index) => trialButton(evaluation, index)),
    ),
  );
  const name = level === "task" ? taskCell(task, own.map((index) => trials[index].instruction)) : element("td", "", category || "All");
  return element("tr", level, name, ...cells);
}

/** The address says which trial is on show, so that the browser's Back leads to the table too. */
function showAddressed(evaluation) {
  const index = Number(location.hash.match(/^#trial-(\d+)$/)?.[1]) - 1;
  const trial = evaluation.trials[index];
  const hasRun = showRun(index);
  byId("evaluation").hidden = Boolean(trial);
  byId("trial-bar").hidden = !trial;
  const last = document.querySelector('.trial[aria-pressed="true"]');
  if (!trial) return last?.focus();
  last?.removeAttribute("aria-pressed");
  byId(`square-${index + 1}`).setAttribute("aria-pressed", "true");
  const elsewhere = trial.recording ? `use tendon report ${trial.recording}` : "it was not recorded, or is hidden";
  const missing = hasRun ? "" : visible(` Its run, “${trial.instruction}”, is not in this page: ${elsewhere}.`);
  byId("trial").textContent = describeTrial(evaluation, index) + missing;
  scrollTo(0, 0);
}

function showEvaluation(evaluation) {
  const { plan, trials, rows, planned, findings } = evaluation;
  byId("evaluation-source").textContent = plan.first_seed === null ? "Evaluation, scored by an operator" : "Simulated evaluation";
  byId("suite").textContent = `Suite ${visible(plan.suite)}`;
  const scored = trials.filter((trial) => trial.score !== null).length;
  const settings = [plan.settings, ...Object.entries(plan.conditions).map((condition) => condition.join(" "))].join(", ");
  byId("evaluation-summary").textContent = `${scored} of ${count(planned, "trial")} scored. Settings: ${visible(settings)}.`;
  const headings = plan.models.map(({ name }) => element("th", "", name, element("div", "muted", "Success, mean score and trials")));
  byId("table").append(element("tr", "", element("th", "", "Task"), ...headings), ...rows.map((row) => tableRow(evaluation, row)));
  byId("comparisons").append(...findings.map((words) => element("li", "", words)));
  addEventListener("hashchange", () => showAddressed(evaluation));
  showAddressed(evaluation);
}

const evaluation = JSON.parse(byId("evaluation-data").textContent);
if (evaluation) showEvaluation(evaluation);
else showRun(0);
