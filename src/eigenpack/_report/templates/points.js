// The map and the biplot share this code.

const GREY = "#b9c1ca";
// Plotly reads tags in its labels, so users' text goes in escaped.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const brief = (text) => (text.length > 60 ? text.slice(0, 39) + "…" + text.slice(-20) : text);
const classOf = (by, point) => (by.values[point] < by.coloured ? by.values[point] : -1);
const colourOf = (place) => (place < 0 ? GREY : COLOURS[place % COLOURS.length]);

// Return the traces that colour the points. `dots(points, marker, settings)` makes one trace.
function coloured(points, by, dots) {
  const marker = { size: points.length > 500 ? 5 : 8, opacity: 0.7 };
  if (!by) return [dots(points, { ...marker, color: COLOURS[0] })];
  if (!by.classes) {
    const colorbar = { thickness: 10, outlinewidth: 0 };
    return [dots(points, { ...marker, color: points.map((p) => by.values[p]), colorscale: "Viridis", colorbar })];
  }
  return ["other or none", ...by.classes.slice(0, by.coloured)].map((name, place) =>
    dots(
      points.filter((p) => classOf(by, p) === place - 1),
      { ...marker, color: colourOf(place - 1) },
      { name: asText(name), showlegend: !by.named },
    ),
  );
}

// Going back to a page may restore its controls, after its scripts have drawn it.
const onReturn = (draw) => addEventListener("pageshow", () => setTimeout(draw));

// Draw again when the chart's width has changed, as when a phone is turned.
function onNewWidth(chart, draw) {
  let width = chart.clientWidth;
  new ResizeObserver(() => {
    if (width === chart.clientWidth) return;
    width = chart.clientWidth;
    Plotly.Plots.resize(chart).then(draw);
  }).observe(chart);
}
