// This draws the biplot and the circle of correlations, on any two components.

function showBiplot(data) {
  const [across, up, biplot, circle] = ["across", "up", "biplot", "circle"].map((id) => document.getElementById(id));
  const INK = "#1d2733";

  const NEAR = 14; // A name that does not fit this many pixels from its tip becomes a number.
  const inks = COLOURS.slice(0, 8);
  const inkOf = (column) => inks[data.columns.indexOf(column) % inks.length];

  // Draw the arrows, each with its name in its own colour. `ends` are their tips, and then places
  // that have no arrow. The names that became numbers are listed under the chart.
  function name(chart, columns, ends, arrows) {
    const area = areaOf(chart);
    const [origin, tips, taken, keyed] = [area.at([0, 0]), ends.map(area.at), [], []];
    const isClear = (box) => area.holds(box) && !taken.some((other) => overlap(box, other));
    const isFree = (box) => isClear(box) && !tips.some((tip, i) => crosses(box, i < arrows ? origin : tip, tip));
    const labels = columns.map((column, place) => {
      let [text, box] = [column.name, boxBeside(column.name, tips[place], origin, NEAR, isFree)];
      if (!box) {
        text = String(keyed.push(column));
        box = boxBeside(text, tips[place], origin, 3 * NEAR, isFree) ?? boxBeside(text, tips[place], origin, 99, isClear);
        box ??= { ...boxOf(text, 11, ...tips[place]), gap: 0 };
      }
      taken.push(box);
      const [[x, y], color] = [ends[place], inkOf(column)];
      const leader = { ax: box.x - tips[place][0], ay: tips[place][1] - box.y, arrowhead: 0, arrowwidth: 0.6, arrowcolor: color };
      return { x, y, ...leader, text: asText(text), font: { size: 11, color }, bgcolor: "#ffffffd0", borderpad: 0 };
    });
    const shafts = ends.slice(0, arrows).map(([x, y], place) => ({
      x, y, ax: 0, ay: 0, axref: "x", ayref: "y", text: "", arrowhead: 2, arrowwidth: 1.5, arrowcolor: inkOf(columns[place]),
    }));
    const key = keyed.map((column, place) => {
      const entry = Object.assign(document.createElement("span"), { textContent: place + 1 + " " + column.name });
      entry.style.color = inkOf(column);
      return entry;
    });
    chart.nextElementSibling.replaceChildren(...key);
    return Plotly.relayout(chart, { annotations: [...shafts, ...labels] });
  }

  function draw() {
    const [i, j] = [across.selectedIndex, up.selectedIndex];
    const on = (values) => [values[i], values[j]];
    const strength = (column) => Math.hypot(...on(column.correlations));
    const best = [...data.columns].sort((a, b) => strength(b) - strength(a)).slice(0, data.most);
    const [features, levels] = [best.filter((c) => !c.centre), best.filter((c) => c.centre)];
    const names = (columns) => columns.map((column) => column.name);
    const frame = (reach, more) =>
      styled({
        xaxis: { title: { text: data.axes[i] }, range: [-1.15 * reach, 1.15 * reach], constrain: "domain" },
        yaxis: { title: { text: data.axes[j] }, range: [-1.15 * reach, 1.15 * reach], scaleanchor: "x", constrain: "domain" },
        dragmode: false,
        hovermode: "closest",
        ...more,
      });

    const inCircle = features.length ? features : levels;
    const tips = inCircle.map((column) => on(column.correlations));
    const hints = { x: tips.map(([x]) => x), y: tips.map(([, y]) => y), hovertext: names(inCircle).map(asText) };
    const rim = { type: "circle", x0: -1, y0: -1, x1: 1, y1: 1, line: { color: "#8892a0", width: 1 } };
    const unseen = { ...hints, mode: "markers", marker: { opacity: 0 }, hoverinfo: "text+x+y" };
    Plotly.react(circle, [unseen], frame(1, { shapes: [rim] }), CONFIG).then(() => name(circle, inCircle, tips, tips.length));
    if (!data.rows) return;

    const [x, y] = on(data.rows.codes);
    const dots = (points, marker, more) => ({
      x: points.map((p) => x[p]),
      y: points.map((p) => y[p]),
      mode: "markers",
      marker: { ...marker, size: 5, opacity: 0.35 },
      hovertext: points.map((p) => asText(data.rows.keys[p])),
      hoverinfo: "text",
      showlegend: false,
      ...more,
    });
    const centres = levels.map((column) => on(column.centre));
    const reach = Math.max(...[...x, ...y, ...centres.flat()].map(Math.abs)) || 1;
    const longest = Math.max(...features.map((column) => Math.hypot(...on(column.loadings)))) || 1;
    const ends = features.map((column) => on(column.loadings).map((value) => (0.8 * reach * value) / longest));
    const diamonds = {
      x: centres.map(([value]) => value),
      y: centres.map(([, value]) => value),
      mode: "markers",
      marker: { symbol: "diamond", size: 9, color: levels.map(inkOf), line: { color: INK, width: 1 } },
      hovertext: names(levels).map(asText),
      hoverinfo: "text",
      showlegend: false,
    };
    const cloud = coloured([...x.keys()], data.rows.colour, dots);
    Plotly.react(biplot, [...cloud, diamonds], frame(reach), CONFIG).then(() =>
      name(biplot, [...features, ...levels], [...ends, ...centres], ends.length),
    );
  }

  across.onchange = up.onchange = draw;
  onReturn(draw);
  for (const chart of biplot ? [biplot, circle] : [circle]) onNewWidth(chart, draw);
  draw();
}

const biplotData = document.getElementById("biplot-data");
if (biplotData) showBiplot(JSON.parse(biplotData.textContent));
