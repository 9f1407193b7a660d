// The search page. Its whole state is in the address: the collection `c`, the query `q`, the `page`,
// and an `f` for each chosen facet. Documents' text only ever goes into text nodes.

const PAGE_HITS = 10;
const COUNTED_HITS = 100; // Facets count this many of the best hits.
const SHOWN_VALUES = 8; // A facet lists this many of its commonest values.
const SHOWN_FACETS = 6;
const LONGEST_VALUE = 120; // A longer text is content, and is no facet.
const CONTEXT_STEP = 2; // The context grows by this many passages at a time.
const PLACE_FIELDS = ["start", "heading", "page", "cell", "anchor", "line", "last_line"];

const byId = (id) => document.getElementById(id);
let stores = [];
let latest = 0; // the number of the last search, so that a slow answer cannot replace a newer one

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: body && JSON.stringify(body),
  }).catch(() => Promise.reject(new Error("The server does not answer. Is it still running?")));
  byId("signing").hidden = response.status !== 401;
  byId("asking").hidden = response.status === 401;
  if (response.status === 401) {
    byId("token").focus();
    throw new Error(token ? "That token is wrong." : "This server needs its token.");
  }
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function currentState() {
  const given = new URLSearchParams(location.search);
  const filters = given.getAll("f").flatMap((text) => {
    try {
      const [field, value] = JSON.parse(text);
      return [[String(field), value]];
    } catch {
      return [];
    }
  });
  const page = Math.max(1, Number.parseInt(given.get("page")) || 1);
  return { collection: given.get("c"), query: given.get("q") ?? "", page, filters };
}

function addressOf({ collection, query, page, filters }) {
  const given = new URLSearchParams();
  if (collection) given.set("c", collection);
  if (query) given.set("q", query);
  for (const filter of filters) given.append("f", JSON.stringify(filter));
  if (page > 1) given.set("page", page);
  return `${location.pathname}${String(given) && "?"}${given}`;
}

function go(state) {
  if (addressOf(state) !== location.pathname + location.search) history.pushState(null, "", addressOf(state));
  return show();
}

function link(state, properties, ...children) {
  const onclick = async (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    await go(state);
    byId("status").focus(); // The link is gone, so the keyboard starts again above the hits.
    scrollTo(0, 0);
  };
  return element("a", { href: addressOf(state), onclick, ...properties }, ...children);
}

function say(text, isFault = false) {
  Object.assign(byId("status"), { textContent: text, className: isFault ? "fault" : "" });
}

// Marks count Unicode characters, and JavaScript's strings count halves of some.
function marked({ text, marks }) {
  const characters = [...text];
  const edges = [0, ...marks.flat(), characters.length];
  return edges.slice(1).map((end, n) => {
    const piece = characters.slice(edges[n], end).join("");
    return n % 2 ? element("mark", {}, piece) : piece;
  });
}

function placeOf({ page, cell, line, last_line }) {
  if (page != null) return `page ${page}`;
  if (cell != null) return `cell ${cell}`;
  if (line == null) return "";
  return last_line > line ? `lines ${line}–${last_line}` : `line ${line}`;
}

const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// Passages overlap, so each of the others is shown without what its neighbour on the hit's side has.
function withoutOverlaps(records, own) {
  const spans = records.map(({ metadata }) => {
    const characters = [...String(metadata.text ?? "")];
    return { characters, start: metadata.start, end: metadata.start + characters.length };
  });
  return spans.map(({ characters, start }, n) => {
    if (n === own || !Number.isInteger(start)) return characters.join("");
    if (n < own) return characters.slice(0, spans[n + 1].start - start).join("").trim();
    return characters.slice(Math.max(0, spans[n - 1].end - start)).join("").trim();
  });
}

function contextOf(path, hit) {
  const body = element("div", { className: "context" });
  const isPassage = /#\d+$/.test(hit.key) && "text" in hit.metadata;
  async function read(count) {
    const { records } = await ask(`${path}/around`, { key: hit.key, count });
    const own = records.findIndex(({ key }) => key === hit.key);
    const texts = withoutOverlaps(records, own);
    body.replaceChildren(
      ...texts.map((text, n) => element("div", { className: n === own ? "own" : "", dir: "auto", tabIndex: -1 }, text)),
    );
    if (count < 50 && (own === count || records.length - 1 - own === count)) {
      const onclick = () => read(count + CONTEXT_STEP).then(() => body.querySelector("button, .own:last-child")?.focus(), fail);
      body.append(element("button", { onclick }, "Read more"));
    }
  }
  const fail = (error) => body.replaceChildren(error.message);
  const ontoggle = () => {
    if (body.hasChildNodes()) return;
    if (isPassage) return read(CONTEXT_STEP).catch(fail);
    const fields = Object.entries(hit.metadata);
    body.append(...fields.map(([name, value]) => element("div", {}, `${name}: ${asText(value)}`)));
  };
  return element("details", { ontoggle }, element("summary", {}, isPassage ? "In context" : "All fields"), body);
}

function hitItem(path, hit) {
  const { source, heading, title, anchor } = hit.metadata;
  const name = asText(source ?? hit.key);
  const headings = typeof heading === "string" ? heading.split(" > ") : [];
  const caption = headings.pop() ?? (typeof title === "string" ? title : name);
  const cited = [caption === name ? "" : name + (anchor ? `#${anchor}` : ""), placeOf(hit.metadata), headings.join(" › ")];
  return element(
    "li",
    {},
    element("h2", { dir: "auto" }, caption),
    element("p", { className: "place" }, cited.filter(Boolean).join(" · ")),
    element("p", { className: "snippet", dir: "auto" }, ...marked(hit.snippet)),
    contextOf(path, hit),
  );
}

// Returns the fields that divide the hits, each with its commonest values and their counts.
function facetsOf(hits, store) {
  const fields = new Map();
  for (const [field, held] of hits.flatMap((hit) => Object.entries(hit.metadata))) {
    if (["text", ...PLACE_FIELDS, ...store.keywords].includes(field)) continue;
    if (!fields.has(field)) fields.set(field, new Map());
    for (const value of new Set([held].flat())) {
      const isShort = typeof value === "string" && value && value.length <= LONGEST_VALUE;
      if (isShort || Number.isSafeInteger(value) || typeof value === "boolean") {
        fields.get(field).set(value, (fields.get(field).get(value) ?? 0) + 1);
      }
    }
  }
  return [...fields]
    .map(([field, counts]) => [field, [...counts].filter(([, n]) => n < hits.length).sort((a, b) => b[1] - a[1])])
    .filter(([field, values]) => values.length && (values[0][1] > 1 || field === "source" || values.length <= SHOWN_VALUES))
    .sort((a, b) => a[1].length - b[1].length)
    .slice(0, SHOWN_FACETS);
}

function showFacets(state, hits, store) {
  const facets = facetsOf(hits, store);
  byId("narrowing").hidden = !facets.length;
  byId("counted").textContent = `Among the best ${hits.length} hits`;
  byId("facets").replaceChildren(
    ...facets.flatMap(([field, values]) => [
      element("h2", {}, field),
      ...values.slice(0, SHOWN_VALUES).map(([value, count]) => {
        const narrowed = { ...state, page: 1, filters: [...state.filters, [field, value]] };
        return link(narrowed, {}, element("span", {}, String(value)), element("small", {}, count));
      }),
    ]),
  );
}

function showChosen(state) {
  byId("chosen").replaceChildren(
    ...state.filters.map(([field, value], n) => {
      const wider = { ...state, page: 1, filters: state.filters.filter((_, other) => other !== n) };
      const text = `${field}: ${asText(value)}`;
      return link(wider, { ariaLabel: `Remove the filter ${text}` }, `${text} ×`);
    }),
  );
}

async function search(state, store, turn) {
  const path = `collections/${encodeURIComponent(store.name)}`;
  const where = { $and: state.filters.map(([field, value]) => ({ [field]: value })) };
  const asked = { text: state.query, ...(state.filters.length && { where }) };
  const offset = (state.page - 1) * PAGE_HITS;
  const [{ hits }, counted] = await Promise.all([
    ask(`${path}/search`, { ...asked, k: PAGE_HITS, offset, snippets: true }),
    ask(`${path}/search`, { ...asked, k: COUNTED_HITS }),
  ]);
  if (turn !== latest) return;
  say(hits.length ? `Hits ${offset + 1} to ${offset + hits.length}` : offset ? "No more hits." : "No hits.");
  byId("hits").replaceChildren(...hits.map((hit) => hitItem(path, hit)));
  showFacets(state, counted.hits, store);
  const isLast = hits.length < PAGE_HITS || counted.hits.length === offset + hits.length && counted.hits.length < COUNTED_HITS;
  byId("pages").replaceChildren(
    state.page > 1 ? link({ ...state, page: state.page - 1 }, { rel: "prev" }, "Previous") : "",
    isLast ? "" : link({ ...state, page: state.page + 1 }, { rel: "next" }, "Next"),
  );
}

function clearHits() {
  for (const id of ["hits", "pages"]) byId(id).replaceChildren();
  byId("narrowing").hidden = true;
}

async function show() {
  const [state, turn] = [currentState(), ++latest];
  byId("query").value = state.query;
  showChosen(state);
  try {
    if (!stores.length || !state.query) stores = (await ask("collections")).collections;
    const store = state.collection ? stores.find(({ name }) => name === state.collection) : stores[0];
    byId("collection").replaceChildren(...stores.map(({ name }) => new Option(name, name, false, name === store?.name)));
    byId("collection").hidden = stores.length < 2;
    if (!store) throw new Error(`There is no collection ${state.collection}.`);
    byId("home").textContent = `Search ${store.name}`;
    document.title = `${state.query && `${state.query} – `}Search ${store.name}`;
    if (state.query.trim()) {
      say("Searching…");
      await search(state, store, turn);
    } else if (turn === latest) {
      clearHits();
      say(`${store.count.toLocaleString()} passages.${store.keywords.length ? " Put a phrase in “quotation marks” to find it exactly." : ""}`);
    }
  } catch (error) {
    if (turn !== latest) return;
    clearHits();
    say(error.message, true);
  }
}

byId("asking").onsubmit = (event) => {
  event.preventDefault();
  go({ ...currentState(), query: byId("query").value, page: 1 });
};
byId("signing").onsubmit = async (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.replace(/[^!-~]/g, ""));
  await show();
  byId("query").focus();
};
byId("collection").onchange = ({ target }) => go({ ...currentState(), collection: target.value, page: 1, filters: [] });
addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select")) {
    event.preventDefault();
    byId("query").select();
  }
});
addEventListener("popstate", show);
byId("narrowing").open = matchMedia("(min-width: 55rem)").matches;
show();
