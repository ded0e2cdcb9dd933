"use strict";

// The side of the square in which prompts and answers give their pixels.
const PROMPT_SIDE = 224;
const UNSEEN = /[\0-\t\v-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);

const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

const ENDING_TONES = { judge: "good", check_passed: "good", stop: "bad", check_failed: "bad", planner_failed: "bad" };
const toneOf = (outcome) => ENDING_TONES[outcome?.ended_by] ?? "";

/** `text` with control and text-direction characters spelled out. Newlines stay. */
const visible = (text) => text.replace(UNSEEN, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);

/** Strings among `children` become text, never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Rings the gripper and its predicted position, on an SVG that covers the frame. */
function drawMarks(svg, prompted, next) {
  // With no detector, the prompt's pixel is 0, 0.
  const gripper = prompted?.some(Boolean) && prompted;
  const place = (pixel) => pixel.map((value) => `${(100 * (value + 0.5)) / PROMPT_SIDE}%`);
  const marks = [];
  if (gripper && next) {
    const [[x1, y1], [x2, y2]] = [place(gripper), place(next)];
    marks.push(shape("line", { x1, y1, x2, y2, class: "next" }));
  }
  for (const [pixel, name] of [[gripper, "gripper"], [next, "next"]]) {
    if (!pixel) continue;
    const [cx, cy] = place(pixel);
    marks.push(shape("circle", { cx, cy, r: name === "next" ? 8 : 13, class: name }));
  }
  svg.replaceChildren(...marks);
}

/** A list of names and values, without the empty ones. */
function facts(rows) {
  const given = rows.filter(([, value]) => value);
  return element("dl", "", ...given.flatMap(([name, value, tone]) => [element("dt", "", name), element("dd", tone, value)]));
}

const signed = (value) => `${Math.round(value) < 0 ? "−" : "+"}${Math.abs(Math.round(value))}`;

function describeAction({ dx, dy, dz, droll, dpitch, dyaw, gripper }) {
  const [x, y, z] = [dx, dy, dz].map((metres) => signed(metres * 1e3));
  const [roll, pitch, yaw] = [droll, dpitch, dyaw].map((radians) => signed((radians * 180) / Math.PI));
  return `x ${x} y ${y} z ${z} mm, roll ${roll} pitch ${pitch} yaw ${yaw}°, gripper ${gripper >= 0.5 ? "open" : "closed"}`;
}

function describeAnswer(answer) {
  const milliseconds = ((answer.towers_s + answer.prefill_s + answer.decode_s) * 1e3).toFixed(0);
  const work = ` for ${count(answer.tokens.length, "token")} in ${answer.forward_passes} ${answer.forward_passes === 1 ? "pass" : "passes"}`;
  return facts([
    ["Broken", answer.error, "bad"],
    ["Text", answer.error && answer.text],
    ["Subtask", answer.plan?.subtask, "lead"],
    ["Reasoning", answer.plan?.reasoning],
    ["Plan", answer.plan?.movement],
    ["Action", answer.actions.map(describeAction).join("\n")],
    ["Took", `${milliseconds} ms${answer.forward_passes ? work : ""}`],
  ]);
}
