// This draws the plane through a cloud in three dimensions. It uses the helpers of lab.js.

function showPlane(space) {
  const [svg, tilt, swing] = ["space", "tilt", "swing"].map(byId);
  const radians = (degrees) => (degrees * Math.PI) / 180;
  const inner = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
  const plus = (a, times, b) => a.map((value, i) => value + times * b[i]);
  const errorOf = (normal) => Math.max(0, inner(normal, space.scatter.map((row) => inner(row, normal))));
  const total = space.scatter[0][0] + space.scatter[1][1] + space.scatter[2][2];
  const reach = Math.max(...space.points.map((point) => Math.hypot(...point))) || 1;
  const ORIGIN = [0, 0, 0];
  let [around, above] = [-60, 20];

  // Return three directions at right angles: one that leans from the vertical, then two across it.
  function frame(lean, turn) {
    const [[c, s], [up, out]] = [direction(turn), direction(lean)];
    return [[out * c, out * s, up], [-s, c, 0], [-up * c, -up * s, out]];
  }

  function drawSpace() {
    const [normal, first, second] = frame(Number(tilt.value), Number(swing.value));
    const [eye, right, upward] = frame(90 - above, around);
    const at = (p) => [SIZE / 2 + (0.42 * SIZE * inner(p, right)) / reach, SIZE / 2 - (0.42 * SIZE * inner(p, upward)) / reach];
    const stroke = (kind, [x1, y1], [x2, y2]) => add(svg, "line", { class: kind, x1, y1, x2, y2 });
    const dot = (kind, [cx, cy], r) => add(svg, "circle", { class: kind, cx, cy, r });
    const radius = space.points.length > 100 ? 2.5 : 4;
    const drawPoint = (point) => {
      const foot = plus(point, -inner(point, normal), normal);
      stroke("drop", at(point), at(foot));
      dot("foot", at(foot), radius * 0.75);
      dot("dot", at(point), radius);
    };
    svg.replaceChildren();
    space.names.forEach((name, i) => {
      const end = ORIGIN.map((_, j) => (i === j ? reach : 0));
      const [x, y] = at(end);
      stroke("spoke", at(plus(ORIGIN, -1, end)), [x, y]);
      add(svg, "text", { x, y: y + (y > SIZE / 2 ? 16 : -6), "text-anchor": x > 0.8 * SIZE ? "end" : x < 0.2 * SIZE ? "start" : "middle" }, name);
    });
    // The points behind the plane are drawn first, so that it veils them.
    const isBehind = (point) => inner(point, normal) * inner(eye, normal) < 0;
    space.points.filter(isBehind).forEach(drawPoint);
    const rim = Array.from({ length: 60 }, (_, step) => radians(6 * step)).map((turn) =>
      at(plus(plus(ORIGIN, reach * Math.cos(turn), first), reach * Math.sin(turn), second)),
    );
    add(svg, "polygon", { class: "plane", points: rim.join(" ") });
    space.points.filter((point) => !isBehind(point)).forEach(drawPoint);
    byId("plane-error").textContent = brief(errorOf(normal));
    byId("plane-least").textContent = brief(errorOf(space.best));
    byId("plane-kept").textContent = (100 * (1 - errorOf(normal) / total)).toFixed(1) + "%";
  }

  function look(sideways, upwards) {
    [around, above] = [around - sideways, Math.max(-89, Math.min(89, above + upwards))];
    drawSpace();
  }

  let last = null;
  svg.onpointerdown = (event) => {
    svg.setPointerCapture(event.pointerId);
    last = event;
  };
  svg.onpointermove = (event) => {
    if (!svg.hasPointerCapture(event.pointerId)) return;
    // A finger that moves up or down is scrolling the page.
    look((event.clientX - last.clientX) / 2, event.pointerType === "touch" ? 0 : (event.clientY - last.clientY) / 2);
    last = event;
  };
  svg.onkeydown = (event) => {
    const step = { ArrowLeft: [-10, 0], ArrowRight: [10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] }[event.key];
    if (!step) return;
    event.preventDefault();
    look(...step);
  };
  tilt.oninput = swing.oninput = drawSpace;
  byId("best-plane").onclick = () => {
    const [x, y, z] = plus(ORIGIN, space.best[2] < 0 ? -1 : 1, space.best);
    tilt.value = Math.acos(Math.min(z, 1)) / radians(1);
    swing.value = (Math.atan2(y, x) / radians(1) + 360) % 360;
    drawSpace();
  };
  addEventListener("pageshow", () => setTimeout(drawSpace));
  drawSpace();
}

showPlane(JSON.parse(byId("space-data").textContent));
