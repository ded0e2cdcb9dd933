
const COLOURS = ["#2b7bd6", "#e8710a", "#1e9e62", "#b04fd1", "#a08a1e"];
const PLOT = { width: 560, height: 170, left: 46, right: 12, top: 8, bottom: 32 };

/** Round numbers from `low` to `high`, about `count` of them. */
function roundNumbers(low, high, count) {
  const rough = (high - low) / count;
  const step = [1, 2, 5, 10].map((times) => times * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => +((first + index) * step).toPrecision(6));
}

const extent = (values, start) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], start);

const polyline = (points, attributes) =>
  shape("polyline", { points: points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" "), ...attributes });

/** `names` are those of the coloured lines, and `others` maps each further line's name to its class. */
function figure(title, names, svg, others) {
  const keys = names.map((name, index) => {
    const swatch = element("i");
    swatch.style.background = COLOURS[index];
    return element("span", "muted", swatch, name);
  });
  keys.push(...Object.entries(others).map(([name, kind]) => element("span", "muted", element("i", kind), name)));
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", title);
  return element("figure", "card", element("figcaption", "", element("span", "label", title), ...keys), svg);
}

/**
 * `lines` maps each name to its [x, y] points, and x runs from 0 to `end`. `stops` are marked, and
 * `pick` hears the x of a click. Returns the figure, and a function that moves its cursor.
 */
function plot({ title, lines, end, unit, dots, stops = [], pick }) {
  const { width, height, left, right, top, bottom } = PLOT;
  let [low, high] = extent(Object.values(lines).flat().map((point) => point[1]), [0, 0]);
  // Every unit plotted is small, so a span below one would only magnify rounding.
  const margin = Math.max(0, 1 - (high - low));
  [low, high] = low < 0 ? [low - margin / 2, high + margin / 2] : [low, high + margin];
  [low, high] = [low - 0.06 * (high - low), high + 0.06 * (high - low)];
  const x = (value) => left + (value / end) * (width - left - right);
  const y = (value) => top + ((high - value) / (high - low)) * (height - top - bottom);
  const upright = (at, name) => shape("line", { x1: x(at), x2: x(at), y1: top, y2: height - bottom, class: name });

  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}` });
  for (const value of roundNumbers(low, high, 5)) {
    svg.append(shape("line", { x1: left, x2: width - right, y1: y(value), y2: y(value), class: "grid" }));
    svg.append(shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value));
  }
  for (const value of roundNumbers(0, end, 8)) {
    svg.append(shape("text", { x: x(value), y: height - bottom + 14, "text-anchor": "middle" }, value));
  }
  svg.append(shape("text", { x: x(end / 2), y: height - 3, "text-anchor": "middle" }, unit));
  Object.values(lines).forEach((points, index) => {
    const placed = points.map(([across, up]) => [x(across), y(up)]);
    svg.append(polyline(placed, { stroke: COLOURS[index] }));
    if (dots && placed.length <= 120) svg.append(...placed.map(([cx, cy]) => shape("circle", { cx, cy, r: 2, fill: COLOURS[index] })));
  });
  svg.append(...stops.map((at) => upright(at, "stop")));

  const cursor = upright(0, "cursor");
  if (pick) svg.append(cursor);
  svg.addEventListener("click", (event) => {
    const box = svg.getBoundingClientRect();
    pick?.(((((event.clientX - box.left) / box.width) * width - left) / (width - left - right)) * end);
  });
  const moveTo = (at) => cursor.setAttribute("transform", `translate(${x(at) - left})`);
  const others = { ...(stops.length && { "safety stop": "stop" }), ...(pick && { "frame shown": "cursor" }) };
  return { figure: figure(title, Object.keys(lines), svg, others), moveTo };
}
