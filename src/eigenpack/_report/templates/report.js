// This draws the charts and the images.

const COLOURS = [
  "#0b5cad", "#d1620a", "#2d8a4e", "#b0307c", "#6a51c7", "#0e9aa7",
  "#8a6d1c", "#d43d3d", "#7fb3e8", "#9bc53d", "#f2b134", "#44505e",
];
const CONFIG = { responsive: true, displayModeBar: false, showTips: false };

function styled(layout) {
  const axis = (own) => ({ gridcolor: "#edf0f3", zerolinecolor: "#cfd6dd", automargin: true, ...own });
  return {
    font: { family: "system-ui, sans-serif", color: "#1d2733" },
    colorway: COLOURS,
    margin: { t: 12, r: 12, b: 40, l: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
}

for (const element of document.querySelectorAll(".chart")) {
  const { data, layout } = JSON.parse(element.nextElementSibling.textContent);
  const { height = 320, ...rest } = layout;
  element.style.height = height + "px";
  Plotly.newPlot(element, data, styled({ dragmode: false, ...rest }), CONFIG);
}

for (const canvas of document.querySelectorAll("canvas[data-pixels]")) {
  const bytes = Uint8ClampedArray.from(atob(canvas.dataset.pixels), (c) => c.charCodeAt(0));
  canvas.getContext("2d").putImageData(new ImageData(bytes, canvas.width), 0, 0);
}

for (const card of document.querySelectorAll(".card[data-colour]")) {
  card.style.borderTopColor = COLOURS[card.dataset.colour % COLOURS.length];
}
