// The map. Points of the sample come first; the rest are only some point's neighbour.

function showMap(data) {
  const [map, find, colour, status, list] = ["map", "find", "colour", "chosen", "listed"].map((id) =>
    document.getElementById(id),
  );
  const sample = data.neighbours.map((_, point) => point);
  const folded = data.keys.map((key) => key.toLowerCase());
  // Plotly reads tags in its labels, so users' text goes in escaped.
  const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const at = (points) => ({ x: points.map((p) => data.x[p]), y: points.map((p) => data.y[p]) });
  const dots = (points, marker, more) => ({
    ...at(points),
    mode: "markers",
    marker,
    customdata: points,
    hovertext: points.map((p) => asText(data.keys[p])),
    hoverinfo: "text",
    showlegend: false,
    ...more,
  });
  let [cloud, marks] = [[], []];

  function paint() {
    const by = data.colours[colour.selectedIndex];
    const marker = { size: sample.length > 500 ? 5 : 8, opacity: 0.7 };
    if (!by) {
      cloud = [dots(sample, { ...marker, color: COLOURS[0] })];
    } else if (by.classes) {
      cloud = ["other or none", ...by.classes].map((name, place) =>
        dots(
          sample.filter((p) => by.values[p] === place - 1),
          { ...marker, color: COLOURS[place - 1] ?? "#b9c1ca" },
          { name: asText(name), showlegend: true },
        ),
      );
    } else {
      const colorbar = { thickness: 10, outlinewidth: 0 };
      cloud = [dots(sample, { ...marker, color: by.values, colorscale: "Viridis", colorbar })];
    }
    return draw();
  }

  function draw() {
    const bare = { showticklabels: false, zeroline: false };
    const layout = {
      xaxis: bare,
      yaxis: { ...bare, scaleanchor: "x" },
      margin: { t: 8, r: 8, b: 8, l: 8 },
      legend: { orientation: "h", x: 0, y: 0, yanchor: "top", itemsizing: "constant" },
      hovermode: "closest",
      uirevision: "kept",
    };
    return Plotly.react(map, [...cloud, ...marks], styled(layout), CONFIG);
  }

  function offer(message, points, scores = []) {
    status.textContent = message;
    const items = points.map((point, place) => {
      const [item, button, key, score] = ["li", "button", "span", "span"].map((tag) => document.createElement(tag));
      key.textContent = data.keys[point];
      score.textContent = scores[place] ?? "";
      button.append(key, score);
      button.onclick = () => {
        choose(point);
        (list.querySelector("button") ?? find).focus({ preventScroll: true });
      };
      item.append(button);
      return item;
    });
    list.replaceChildren(...items);
  }

  const ringed = (points) => dots(points, { size: 10, color: "#fff", line: { color: "#1d2733", width: 2 } });

  function choose(point) {
    const near = data.neighbours[point] ?? [];
    const spokes = at(near.flatMap((other) => [point, other]));
    marks = [
      { ...spokes, mode: "lines", line: { color: "#1d2733", width: 1 }, hoverinfo: "skip", showlegend: false },
      ringed(near),
      dots([point], { size: 14, color: "#1d2733", line: { color: "#fff", width: 2 } }),
    ];
    const name = "“" + data.keys[point] + "”";
    const outside = name + " is outside the sample, so its own neighbours are not in this page.";
    offer(near.length ? "Nearest to " + name + ", by " + data.measure + ":" : outside, near, data.scores[point]);
    draw();
  }

  function matches() {
    const wanted = find.value.trim().toLowerCase();
    const found = wanted ? folded.flatMap((key, point) => (key.includes(wanted) ? [point] : [])) : [];
    const rank = (p) =>
      data.keys[p] === find.value ? 0 : folded[p] === wanted ? 1 : (p < sample.length ? 2 : 4) + !folded[p].startsWith(wanted);
    return found.sort((a, b) => rank(a) - rank(b));
  }

  function search() {
    const found = matches();
    const counted = found.length + " of the " + data.keys.length + " keys in this page match.";
    offer(find.value.trim() ? counted : "Click a point, or find its key. Drag to zoom; double-click to go back.", found.slice(0, 10));
    marks = [ringed(found.slice(0, 100))];
    draw();
  }

  find.oninput = search;
  find.addEventListener("keydown", (event) => event.key === "Enter" && matches().slice(0, 1).forEach(choose));
  colour.onchange = paint;
  paint().then(() => {
    map.on("plotly_click", (event) => choose(event.points[0].customdata));
    search();
  });
}

const mapData = document.getElementById("map-data");
if (mapData) showMap(JSON.parse(mapData.textContent));
