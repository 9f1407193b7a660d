// This draws the map. The data lists the drawn points first, then those reached only as neighbours.

function showMap(data) {
  const [map, find, colour, zoom, status, list, shown, back, reset] =
    ["map", "find", "colour", "zoom", "chosen", "listed", "shown", "back", "reset"].map((id) => document.getElementById(id));
  const sample = Array.from({ length: data.drawn }, (_, point) => point);
  const names = data.keys.map((key, point) => (data.captions?.[point] ? key + ": " + data.captions[point] : key));
  const folded = names.map((name) => name.toLowerCase());
  const labelOf = (point) => brief(data.keys[point]) + (data.captions?.[point] ? ": " + data.captions[point] : "");
  const at = (points) => ({ x: points.map((p) => data.x[p]), y: points.map((p) => data.y[p]) });
  const dots = (points, marker, more) => ({
    ...at(points),
    mode: "markers",
    marker,
    customdata: points,
    hovertext: points.map((p) => asText(brief(names[p]))),
    hoverinfo: "text",
    showlegend: false,
    ...more,
  });
  // Each step of the walk is a function that shows it again.
  let [cloud, marks, view, walk, showAgain, painted] = [[], [], null, [], () => {}, -1];

  function paint() {
    painted = colour.selectedIndex;
    cloud = coloured(sample, data.colours[painted], dots);
    showAgain();
    return draw();
  }

  async function draw() {
    const axis = (place) => ({
      ...(data.axes ? { title: { text: data.axes[place] } } : { showticklabels: false, zeroline: false, showgrid: false }),
      ...(view ? { range: [...view[place]] } : { autorange: true }),
    });
    const layout = {
      xaxis: axis(0),
      yaxis: { ...axis(1), scaleanchor: "x" },
      dragmode: zoom.checked && "zoom",
      margin: { t: 8, r: 8, b: 8, l: 8 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant", uirevision: "kept" },
      hovermode: "closest",
      annotations: map.layout?.annotations,
    };
    reset.disabled = !view;
    back.disabled = walk.length < 2;
    await Plotly.react(map, [...cloud, ...marks], styled(layout), { ...CONFIG, doubleClick: false });
    await nameRegions();
  }

  // The larger regions are named first, and a name that would cover another is left out.
  function nameRegions() {
    if (!data.regions.length) return;
    const [area, taken] = [areaOf(map), []];
    const size = area.width < 500 ? 10 : 12;
    const annotations = data.regions.flatMap(({ name, x, y }) => {
      const text = area.width < 500 ? name.split(", ").slice(0, 2).join(", ") : name;
      const box = boxOf(text, size, ...area.at([x, y]));
      const xshift = Math.max(box.across - box.x, 0) + Math.min(area.width - box.across - box.x, 0);
      box.x += Math.abs(xshift) <= box.across ? xshift : 0;
      if (!area.holds({ ...box, across: box.across - 1 }) || taken.some((other) => overlap(box, other))) return [];
      taken.push(box);
      const place = { xref: "x domain", yref: "y domain", x: box.x / area.width, y: box.y / area.height, xanchor: "center", yanchor: "middle" };
      return [{ ...place, text: asText(text), showarrow: false, font: { size }, bgcolor: "#ffffffc8", borderpad: 0 }];
    });
    return Plotly.relayout(map, { annotations });
  }

  function kindOf(point) {
    const [by, kind] = [data.colours[colour.selectedIndex], document.createElement("span")];
    kind.className = "kind";
    kind.textContent = (by?.classes ? by.classes[by.values[point]] : by?.values[point]) ?? "";
    if (by?.classes) kind.style.borderColor = colourOf(classOf(by, point));
    return kind;
  }

  function pictureOf(point) {
    if (!data.pictures?.[point]) return [];
    return [Object.assign(new Image(), { src: data.pictures[point], alt: "", className: "thumbnail" })];
  }

  function offer(message, points, scores = [], chosen) {
    showAgain = () => offer(message, points, scores, chosen);
    status.textContent = message;
    shown.replaceChildren(...(chosen === undefined ? [] : [...pictureOf(chosen), labelOf(chosen), kindOf(chosen)]));
    const items = points.map((point, place) => {
      const [item, button, key, score] = ["li", "button", "span", "span"].map((tag) => document.createElement(tag));
      key.textContent = labelOf(point);
      button.title = names[point];
      score.textContent = scores[place] ?? "";
      button.append(key, kindOf(point), score, ...pictureOf(point));
      button.onclick = () => {
        go(() => choose(point));
        (list.querySelector("button") ?? find).focus({ preventScroll: true });
      };
      item.append(button);
      return item;
    });
    list.replaceChildren(...items);
    list.parentElement.scrollTop = 0;
  }

  function go(step) {
    walk.push(step);
    return step();
  }

  const ringed = (points) => dots(points, { size: 10, color: "#fff", line: { color: "#1d2733", width: 2 } });

  function choose(point) {
    const near = data.neighbours[point];
    const spokes = at(near.flatMap((other) => [point, other]));
    marks = [
      { ...spokes, mode: "lines", line: { color: "#1d2733", width: 1 }, hoverinfo: "skip", showlegend: false },
      ringed(near),
      dots([point], { size: 14, color: "#1d2733", line: { color: "#fff", width: 2 } }),
    ];
    const place = [data.x[point], data.y[point]];
    if (view?.some(([low, high], i) => Math.abs(place[i] - (low + high) / 2) > 0.4 * (high - low))) {
      view = view.map(([low, high], i) => [place[i] - (high - low) / 2, place[i] + (high - low) / 2]);
    }
    const among = point < data.drawn || data.whole ? "" : " (of the rows in this page)";
    offer("Nearest to “" + brief(data.keys[point]) + "”, by " + data.measure + among + ":", near, data.scores[point], point);
    draw();
  }

  function exact() {
    const [typed, lower] = [find.value.trim(), find.value.trim().toLowerCase()];
    const found = [data.keys.indexOf(find.value), data.keys.indexOf(typed)].find((point) => point >= 0);
    return found ?? data.keys.findIndex((key) => key.toLowerCase() === lower);
  }

  function matches() {
    const wanted = find.value.trim().toLowerCase();
    const found = wanted ? folded.flatMap((key, point) => (key.includes(wanted) ? [point] : [])) : [];
    const best = exact();
    const rank = (p) => (p === best ? 0 : (folded[p].startsWith(wanted) ? 1e3 : 2e3) + Math.min(names[p].length, 999));
    return found.sort((a, b) => rank(a) - rank(b));
  }

  // After a typo, suggest the keys that share the most pairs of letters with what was typed.
  function spelledAlike() {
    const wanted = " " + find.value.trim().toLowerCase().slice(0, 80) + " ";
    const pairs = [...wanted].slice(1).map((_, place) => wanted.slice(place, place + 2));
    const shared = (key) => pairs.filter((pair) => key.includes(pair)).length / Math.max(pairs.length, key.length - 1);
    const scores = folded.map((key) => shared(" " + key + " "));
    return [...scores.keys()].filter((point) => scores[point] > 0.3).sort((a, b) => scores[b] - scores[a]);
  }

  function search() {
    const [found, typed] = [matches(), find.value.trim()];
    const counted = found.length + " of the " + data.keys.length + " keys in this page match.";
    const step = () => {
      offer(typed ? counted : "Choose a point, or find its key.", found.slice(0, 10));
      marks = [ringed(found.slice(0, 100))];
      return draw();
    };
    if (walk.at(-1)?.isSearch) walk.pop(); // Each letter that is typed replaces the last search.
    return go(Object.assign(step, { isSearch: true }));
  }

  function answer() {
    if (!find.value.trim()) return;
    const point = exact();
    if (point >= 0) return go(() => choose(point));
    const near = [...new Set([...matches().slice(0, 7), ...spelledAlike()])].slice(0, 10);
    const remedy = data.whole
      ? "It holds every row, so there is no such key."
      : "If it is a key, make the report again with --include (include=) to add it.";
    const absent = "“" + brief(find.value.trim()) + "” is not on this page. " + remedy;
    offer(absent + (near.length ? " Keys like it:" : ""), near);
  }

  for (const button of document.querySelectorAll("button[data-row]")) {
    button.onclick = () => {
      history.pushState(null, ""); // The browser's Back then returns to the card too.
      walk.push(() => {
        button.scrollIntoView({ block: "center" });
        button.focus({ preventScroll: true });
        draw();
      });
      go(() => choose(data.points[button.dataset.row]));
      find.closest(".controls").scrollIntoView();
      (list.querySelector("button") ?? find).focus({ preventScroll: true });
    };
  }

  // A finger that drags the map must scroll the page, until zooming is asked for.
  zoom.checked = !matchMedia("(any-pointer: coarse)").matches;
  zoom.onchange = draw;
  find.oninput = () => {
    if (status.getBoundingClientRect().top > 0.6 * innerHeight) find.closest(".controls").scrollIntoView();
    search();
  };
  find.addEventListener("keydown", (event) => event.key === "Enter" && answer());
  colour.onchange = paint;
  back.onclick = () => {
    walk.pop();
    if (walk.length < 2) find.focus({ preventScroll: true }); // The button is about to be disabled.
    walk.at(-1)();
  };
  reset.onclick = () => {
    view = null;
    zoom.focus({ preventScroll: true });
    draw();
  };
  onReturn(() => colour.selectedIndex === painted || paint());
  onNewWidth(map, draw);
  cloud = coloured(sample, data.colours[(painted = colour.selectedIndex)], dots);
  search().then(() => {
    map.on("plotly_click", (event) => {
      const point = event.points[0].customdata;
      go(() => choose(point));
    });
    map.on("plotly_relayout", (change) => {
      if (!("xaxis.range[0]" in change || "yaxis.range[0]" in change)) return;
      view = [[...map.layout.xaxis.range], [...map.layout.yaxis.range]];
      reset.disabled = false;
      nameRegions();
    });
  });
}

const mapData = document.getElementById("map-data");
if (mapData) showMap(JSON.parse(mapData.textContent));
