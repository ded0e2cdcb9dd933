
/** The frame that a stop came at: the last one that the model or its detector looked at. */
const slideOfStop = ({ slides }, stop) =>
  slides.findLastIndex((slide) => slide.time <= stop.time && slide.episode === stop.episode && (slide.prompt || slide.detection));

function jumpButton(words, slide) {
  const button = element("button", "jump", words);
  button.addEventListener("click", () => showSlide(slide));
  return slide < 0 ? "" : button;
}

function describeStop(run, stop) {
  const where = stop.step ? `at step ${stop.step}` : "outside a step";
  const episode = run.episodes.length > 1 ? ` of instruction ${stop.episode + 1}` : "";
  const title = element("strong", "bad", `Safety stop: ${stop.cause}, ${where}${episode}, ${stop.time.toFixed(1)} s in`);
  const remedy = stop.remedy ? element("p", "", `${stop.remedy[0].toUpperCase()}${stop.remedy.slice(1)}.`) : "";
  return element("div", "card alert", title, jumpButton("Show its frame", slideOfStop(run, stop)), remedy);
}

const outcomeWords = (outcome) => outcome?.words ?? "Unfinished";

function listEpisodes({ episodes, slides }) {
  const firstSlides = new Map(slides.map((slide, index) => [slide.episode, index]).reverse());
  return episodes.map(({ instruction, outcome }, index) =>
    element("li", "", instruction, " ", element("span", `badge ${toneOf(outcome)}`, outcomeWords(outcome)), jumpButton("Show", firstSlides.get(index) ?? -1)),
  );
}

/** One instruction with its own ending, at the top of the page. */
function showEpisode(run, index) {
  const { instruction, outcome } = run.episodes[index] ?? { outcome: run.outcomes.at(-1)?.[1] };
  byId("instruction").textContent = visible(instruction || "Replay");
  byId("outcome").textContent = visible(outcomeWords(outcome));
  byId("outcome").className = `badge ${toneOf(outcome)}`;
}

/** What a reader needs first: what went wrong, and how each instruction ended. */
function showHeadline(run) {
  const started = new Date(run.started).toISOString().slice(0, 19).replace("T", " ");
  const kind = `${run.setup.scene ? "simulated " : ""}${run.setup.dry_run ? "dry " : ""}run`;
  byId("source").textContent = `${kind[0].toUpperCase()}${kind.slice(1)}, ${started} UTC`;
  byId("summary").textContent = `The recording has ${count(run.done.length, "action")} in ${run.series.seconds.toFixed(1)} s.`;
  const cut = "The recording was cut short: its disk filled, its program was killed, or it is still being written.";
  byId("alerts").replaceChildren(...run.stops.map((stop) => describeStop(run, stop)));
  if (!run.is_closed) byId("alerts").append(element("div", "card alert warn", cut));
  byId("alerts").hidden = !byId("alerts").children.length;
  byId("episodes").hidden = run.episodes.length < 2;
  byId("episodes").replaceChildren(...listEpisodes(run));
  showEpisode(run, 0);
}
