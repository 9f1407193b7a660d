// This places names on a chart so that none covers another. All its measures are in pixels.

const ruler = document.createElement("canvas").getContext("2d");

// Return the box of a text that is centred on (x, y).
function boxOf(text, size, x, y) {
  ruler.font = size + "px system-ui, sans-serif";
  return { x, y, across: ruler.measureText(text).width / 2 + 2, up: size / 2 + 2 };
}

const overlap = (a, b) => Math.abs(a.x - b.x) < a.across + b.across && Math.abs(a.y - b.y) < a.up + b.up;

// Return the plotted area of a chart, and the function from a pair of values to a place in it.
function areaOf(chart) {
  const { width, height } = chart.querySelector(".nsewdrag").getBoundingClientRect();
  const share = (value, [low, high]) => (value - low) / (high - low);
  const { xaxis, yaxis } = chart._fullLayout; // Only this has the ranges that Plotly chose itself.
  const at = ([x, y]) => [width * share(x, xaxis.range), height * share(y, yaxis.range)];
  const holds = (box) => box.x >= box.across && box.x <= width - box.across && box.y >= box.up && box.y <= height - box.up;
  return { width, height, at, holds };
}

function crosses(box, [x0, y0], [x1, y1]) {
  const steps = Math.ceil(Math.hypot(x1 - x0, y1 - y0) / 3) || 1;
  const point = (step) => ({ x: x0 + ((x1 - x0) * step) / steps, y: y0 + ((y1 - y0) * step) / steps, across: 0, up: 0 });
  return Array.from({ length: steps + 1 }, (_, step) => point(step)).some((each) => overlap(box, each));
}

// Return the nearest box beside `tip` that `isFree` accepts, at most `most` pixels away. Places
// that continue the way from `origin` are tried first.
function boxBeside(text, tip, origin, most, isFree) {
  const outward = Math.atan2(tip[1] - origin[1], tip[0] - origin[0]);
  const { across, up } = boxOf(text, 11, 0, 0);
  for (let gap = 2; gap <= most; gap += 4) {
    for (const turn of [0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6]) {
      const [c, s] = [Math.cos, Math.sin].map((part) => part(outward + (turn * Math.PI) / 6));
      const edge = Math.max(Math.abs(c), Math.abs(s));
      const box = { x: tip[0] + gap * c + (across * c) / edge, y: tip[1] + gap * s + (up * s) / edge, across, up, gap };
      if (isFree(box)) return box;
    }
  }
}
