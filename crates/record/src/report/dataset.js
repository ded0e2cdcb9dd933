
function picture(jpeg, words, gripper, next) {
  const image = element("img", "");
  Object.assign(image, { src: `data:image/jpeg;base64,${jpeg}`, alt: words, loading: "lazy" });
  const marks = shape("svg", {});
  drawMarks(marks, gripper, next);
  return element("div", "picture", image, marks);
}

function segmentCard({ start, subtask, reasoning, jpeg, wrist_jpeg, gripper, next_gripper, movement }, takeovers) {
  const isByHand = takeovers.some(([first, end]) => first <= start && start < end);
  return element(
    "div",
    "segment",
    jpeg ? picture(jpeg, "The camera's picture", gripper, next_gripper) : element("p", "muted", "No picture"),
    wrist_jpeg ? picture(wrist_jpeg, "The wrist camera's picture") : "",
    element("p", isByHand ? "label warn" : "label", `From step ${start}${isByHand ? ", by hand" : ""}`),
    element("strong", "", subtask),
    element("p", "", reasoning),
    element("p", "muted", movement ?? ""),
  );
}

function episodeCard({ name, instruction, source, steps, score, takeovers, labelled_by, segments, more_segments }) {
  const traits = [name, source, count(steps, "step"), score !== null && `score ${score}`, takeovers.length > 0 && count(takeovers.length, "takeover")];
  traits.push(labelled_by ?? "not labelled yet", more_segments > 0 && `${count(more_segments, "later segment")} not shown`);
  const strip = element("div", "strip", ...segments.map((segment) => segmentCard(segment, takeovers)));
  return element("section", "card", element("h2", "", instruction), element("p", "muted", traits.filter(Boolean).join(" · ")), strip);
}

const { name, total, episodes, broken } = JSON.parse(byId("dataset-data").textContent);
const shown = episodes.length + broken.length;
const summary = `${count(total, "episode")}${shown < total ? `, of which ${shown} are shown` : ""}. White ring: the gripper. Blue ring: where it is when the segment ends.`;
document.body.append(
  element("header", "", element("p", "label", "Dataset"), element("h1", "", name), element("p", "muted", summary)),
  element("div", "stack", ...broken.map((words) => element("div", "card alert", words)), ...episodes.map(episodeCard)),
);
