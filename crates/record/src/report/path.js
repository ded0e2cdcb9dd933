
const PATH = { width: 560, height: 410 };

/** The tool's path inside the workspace's box. Dragging turns it. */
function pathPlot({ series, done, setup }) {
  const { workspace_low: low, workspace_high: high } = setup.limits;
  const centre = low.map((value, axis) => (value + high[axis]) / 2);
  const scale = (PATH.height * 1.02) / Math.hypot(...high.map((value, axis) => value - low[axis]));
  const corner = (bits) => low.map((value, axis) => ((bits >> axis) & 1 ? high[axis] : value));
  const svg = shape("svg", { viewBox: `0 0 ${PATH.width} ${PATH.height}`, class: "turnable" });
  const [scene, marker] = [shape("g", {}), shape("circle", { r: 6, class: "cursor" })];
  svg.append(scene, marker);
  // From in front of the arm, as a camera would see it.
  let [turn, tilt, now] = [0.45, 0.35, 0];

  function project(point) {
    const [x, y, z] = centre.map((middle, axis) => (point[axis] - middle) * scale);
    const [across, nearer] = [y * Math.cos(turn) - x * Math.sin(turn), x * Math.cos(turn) + y * Math.sin(turn)];
    return [PATH.width / 2 + across, PATH.height / 2 - z * Math.cos(tilt) + nearer * Math.sin(tilt)];
  }

  const line = (points, attributes) => polyline(points.map(project), attributes);

  function label(point, words) {
    const [x, y] = project(point);
    return shape("text", { x: x + 5, y: y - 5 }, words);
  }

  function moveTo(time) {
    now = time;
    const [, ...point] = series.path.findLast(([at]) => at <= time) ?? series.path[0] ?? [0, ...centre];
    marker.setAttribute("transform", `translate(${project(point)})`);
  }

  function draw() {
    const edges = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((bits) =>
      [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => line([corner(bits), corner(bits | bit)], { class: "grid" })),
    );
    const achieved = series.path.map((point) => point.slice(1));
    scene.replaceChildren(
      ...edges,
      ...["x", "y", "z"].map((name, axis) => label(corner(1 << axis), `${name} ${(high[axis] * 1e3).toFixed(0)} mm`)),
      line(achieved.map(([x, y]) => [x, y, low[2]]), { class: "grid" }),
      line(achieved, { stroke: COLOURS[1], "stroke-width": 2.5 }),
    );
    for (const [, { origin, action, limit }] of done) {
      const asked = [origin[0] + action.dx, origin[1] + action.dy, origin[2] + action.dz];
      const [cx, cy] = project(asked);
      scene.append(line([origin, asked], { stroke: COLOURS[0], "stroke-width": 1 }));
      scene.append(shape("circle", { cx, cy, r: limit ? 4 : 2.5, fill: limit ? "var(--bad)" : COLOURS[0] }));
    }
    moveTo(now);
  }

  svg.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    turn -= event.movementX / 120;
    tilt = Math.max(0, Math.min(Math.PI / 2, tilt + event.movementY / 120));
    draw();
  });
  draw();
  const made = figure("Tool path", ["asked", "achieved"], svg, { "its shadow": "grid" });
  made.append(element("p", "muted", "Drag to turn. The box is the workspace, the ring is the frame shown, and a red dot is a move that a limit held back."));
  made.classList.add("tall");
  return { figure: made, moveTo };
}
