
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

function trialButton(plan, trial, index) {
  const [tone, sign] = SCORES.get(trial.score);
  const result = trial.score === null ? `is void (${trial.void_reason})` : `scored ${trial.score} in ${trial.steps} steps`;
  const words = `Trial ${index + 1}, of ${plan.models[trial.model].name}, ${result}${trial.cause ? `, stopped by ${trial.cause}` : ""}.`;
  const button = element("button", `trial ${tone}`, element("span", "", sign));
  button.title = visible(words);
  button.addEventListener("click", () => {
    document.querySelector('.trial[aria-pressed="true"]')?.removeAttribute("aria-pressed");
    button.setAttribute("aria-pressed", "true");
    const elsewhere = trial.recording ? ` Its run is not in this page: use tendon report ${trial.recording}` : " It was not recorded.";
    byId("trial").textContent = visible(showRun(index) ? words : words + elsewhere);
    byId("trial").scrollIntoView();
  });
  return button;
}

function tableRow({ plan, trials }, { level, category, task, tallies }) {
  const isOwn = (trial) => plan.tasks[trial.task].instruction === task && plan.tasks[trial.task].category === category;
  const cells = tallies.flatMap((tally, model) => [
    element("td", "number", `${tally.successes}/${tally.trials}`),
    element("td", "number", intervalBar(tally.success_rate), ` ${rateWords(tally.success_rate)}`),
    element("td", "number", rateWords(tally.mean_score)),
    level === "task"
      ? element("td", "", ...trials.flatMap((trial, index) => (trial.model === model && isOwn(trial) ? [trialButton(plan, trial, index)] : [])))
      : element("td", "muted", `${tally.stops} stopped, ${tally.voided} void`),
  ]);
  return element("tr", level, element("td", "", task || category || "All"), ...cells);
}

function showEvaluation(evaluation) {
  const { plan, trials, rows, planned } = evaluation;
  byId("evaluation").hidden = false;
  byId("evaluation-source").textContent = plan.first_seed === null ? "Evaluation, scored by an operator" : "Simulated evaluation";
  byId("suite").textContent = `Suite ${visible(plan.suite)}`;
  const scored = trials.filter((trial) => trial.score !== null).length;
  byId("evaluation-summary").textContent = `${scored} of ${planned} trials scored. Settings: ${visible(plan.settings)}.`;
  const headings = ["Task", ...plan.models.flatMap(({ name }) => [name, "Success", "Mean score", "Trials"])];
  const head = element("tr", "", ...headings.map((words) => element("th", "", words)));
  byId("table").append(head, ...rows.map((row) => tableRow(evaluation, row)));
}

const evaluation = JSON.parse(byId("evaluation-data").textContent);
if (evaluation) showEvaluation(evaluation);
else showRun(0);
